"""What a fit asks of X, and how one block of cells answers many such requests."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .matrix import add

type Answer = tuple[Any, ...]
"""Arrays, which are added up over the blocks, and lists, which are joined."""

REQUESTS_FOR_SORTING = 4
"""From so many requests on, it pays to sort a sparse block by gene."""


class Factor(NamedTuple):
    """The dense side of a product Dᵀ diag(w) X, for the cells of a block that have any weight."""

    cells: np.ndarray
    weights: np.ndarray
    D: np.ndarray


class Request(NamedTuple):
    """The sum of `function(block, *arguments, *per_cell)` over the blocks, with `per_cell` cut to their cells."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    per_cell: tuple[np.ndarray, ...]
    genes: np.ndarray | None = None
    """The genes that the function picks from a block."""
    reads_others: bool = True
    """Whether it reads the other genes too."""
    is_product: bool = False
    """Whether the function returns a `Factor`, whose product with the block is the answer."""


class _Call(NamedTuple):
    """A request without its arrays over the cells, which it finds at their `positions` among those of all."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    positions: list[int]
    is_product: bool


def bundle(requests: Sequence[Request]) -> tuple[Callable[..., list[Answer]], list[np.ndarray]]:
    """Return `function` and `per_cell`, such that `function(block, *per_cell)` answers all requests on a block."""
    # An array that several requests share, as they do Y, is cut and sent to a cluster only once.
    arrays = {id(values): values for request in requests for values in request.per_cell}
    position = {key: number for number, key in enumerate(arrays)}
    calls = [
        _Call(function, arguments, [position[id(values)] for values in per_cell], is_product)
        for function, arguments, per_cell, *_, is_product in requests
    ]
    return partial(_answer_all, calls), list(arrays.values())


def add_each(first: list[Answer], second: list[Answer]) -> list[Answer]:
    """Add up the answers of two blocks."""
    return [add(a, b) for a, b in zip(first, second, strict=True)]


def _answer_all(calls: Sequence[_Call], block: Any, *arrays: np.ndarray) -> list[Answer]:
    if len(calls) >= REQUESTS_FOR_SORTING:
        block = block.for_many_samples()

    def evaluate(call: _Call) -> Any:
        return call.function(block, *call.arguments, *(arrays[position] for position in call.positions))

    products = _products(block, (evaluate(call) for call in calls if call.is_product))
    return [(next(products),) if call.is_product else evaluate(call) for call in calls]


def _products(block: Any, factors: Iterator[Factor]) -> Iterator[np.ndarray]:
    """Yield the product for each factor. Narrow ones are multiplied side by side, which reads the block only once."""
    group: list[Factor] = []
    width = 0
    for factor in factors:
        width += factor.D.shape[1]
        if group and width > block.columns_at_once:
            yield from _side_by_side(block, group)
            group = []
            width = factor.D.shape[1]
        group.append(factor)
    yield from _side_by_side(block, group)


def _side_by_side(block: Any, factors: Sequence[Factor]) -> list[np.ndarray]:
    if len(factors) == 1:
        return [block.products(*factors[0])]
    n_cells = block.values.shape[0]
    ends = np.cumsum([factor.D.shape[1] for factor in factors])
    columns = np.zeros((ends[-1], n_cells))
    for (cells, weights, D), end in zip(factors, ends, strict=True):
        columns[end - D.shape[1] : end, cells] = D.T * weights
    return np.split(block.products(np.arange(n_cells), np.ones(n_cells), columns.T), ends[:-1])
