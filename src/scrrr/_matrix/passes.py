"""Passes over the blocks of X. One pass answers any number of requests, and keeps the genes that they name."""

import functools
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._utils.memory import can_spare
from .._utils.positions import mask_of
from .blocks import KeptBlock, SparseBlock, prepared
from .matrix import Block, Matrix, in_memory, map_blocks
from .requests import Answer, Request, add_each, bundle

FEW_OF_THE_GENES = 0.25
"""A copy of a larger share of a matrix in memory would hardly be quicker to read than the matrix."""


@dataclass(frozen=True, eq=False)
class _Held:
    """Prepared blocks in memory."""

    blocks: Sequence[Any]
    sizes: Sequence[int]
    has_gene: np.ndarray | None = None
    """A mask of the genes that they have, if that is not all."""

    @classmethod
    def of(cls, blocks: Sequence[Any]) -> Self:
        """Hold blocks that have all genes."""
        return cls(blocks, [block.values.shape[0] for block in blocks])

    def can_answer(self, request: Request) -> bool:
        if self.has_gene is None:
            return True
        return not request.reads_others and request.genes is not None and bool(self.has_gene[request.genes].all())

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        answer_all, per_cell = bundle(requests)
        if len(self.blocks) == 1:
            return answer_all(self.blocks[0], *per_cell)

        def answers_for(located: tuple[Any, tuple[int, int]]) -> list[Answer]:
            block, (start, stop) = located
            return answer_all(block, *(values[start:stop] for values in per_cell))

        spans = pairwise(accumulate(self.sizes, initial=0))
        return functools.reduce(add_each, map_blocks(answers_for, list(zip(self.blocks, spans, strict=True))))


class Reader:
    """Answers requests from what it holds in memory, or else in a pass over the matrix. The answer is the same.

    Parameters
    ----------
    matrix
        The cells and genes.
    shift
        What to subtract from each gene of a dense block. `None` keeps the blocks sparse.
    gene_bytes
        About how much memory a copy of each gene takes.
    """

    def __init__(self, matrix: Matrix, shift: np.ndarray | None, gene_bytes: np.ndarray) -> None:
        self.matrix = matrix
        self._shift = shift
        self._gene_bytes = gene_bytes
        self._sorted = False
        self._all_genes: _Held | None = None
        self._some_genes: _Held | None = None
        if in_memory(matrix.source) and matrix.n_blocks == 1:
            self._all_genes = _Held.of([prepared(matrix.head(), shift)])
        elif sparse.issparse(matrix.source) and shift is not None and can_spare(gene_bytes.sum()):
            self._all_genes = _Held.of(matrix.parts(partial(prepared, shift=shift)))  # made dense once, for all passes

    def for_many_samples(self) -> Reader:
        """Return a reader that sorts sparse blocks in memory by gene, if there is room for that."""
        if self._shift is not None or self._sorted or not in_memory(self.matrix.source):
            return self
        if not can_spare(self._gene_bytes.sum()):
            return self
        reader = copy(self)
        reader._all_genes = _Held.of(self.matrix.parts(_sorted_by_gene))
        reader._sorted = True
        return reader

    def needs_pass(self, request: Request) -> bool:
        """Tell whether a request must go through all of the matrix, so that it had better share that with others."""
        return request.is_product or self._held_for([request]) is None

    def keep(self, genes: np.ndarray) -> None:
        """Copy a few genes that many samples will ask for. Out of core, each pass does that by itself."""
        genes = np.unique(genes)
        is_few = len(genes) <= FEW_OF_THE_GENES * self.matrix.shape[1]
        if is_few and in_memory(self.matrix.source) and can_spare(self._gene_bytes[genes].sum()):
            self._hold(genes, *self.answer(Request(_keep, (genes,), ())))

    def announce(self, request: Request) -> None:
        """Take note that a request will follow. Only a reader that shares its passes has a use for that."""

    def answer(self, request: Request) -> Answer:
        """Answer one request."""
        return self.answer_in_one_pass([request])[0]

    def answer_in_one_pass(self, requests: Sequence[Request]) -> list[Answer]:
        """Read the matrix once at most."""
        held = self._held_for(requests)
        if held is not None:
            return held.answer(requests)
        genes = self._genes_to_keep(requests)
        if genes is None:
            return self._pass(requests)
        *answers, (blocks, sizes) = self._pass([*requests, Request(_keep, (genes,), ())])
        self._hold(genes, blocks, sizes)
        return answers

    def _held_for(self, requests: Sequence[Request]) -> _Held | None:
        """Return the smallest copy that can answer all requests, if there is any."""
        held = self._some_genes
        return held if held is not None and all(map(held.can_answer, requests)) else self._all_genes

    def _hold(self, genes: np.ndarray, blocks: Sequence[Any], sizes: Sequence[int]) -> None:
        n_genes = self.matrix.shape[1]
        if len(genes) < n_genes:
            self._some_genes = _Held(blocks, sizes, mask_of(genes, n_genes))
        else:
            self._all_genes = _Held(blocks, sizes)
            self._some_genes = None

    def _pass(self, requests: Sequence[Request]) -> list[Answer]:
        answer_all, per_cell = bundle(requests)
        return self.matrix.reduce(partial(_prepare_and_answer, self._shift, answer_all), add_each, *per_cell)

    def _genes_to_keep(self, requests: Sequence[Request]) -> np.ndarray | None:
        """Choose the genes of a matrix out of core that are likely to be asked for again, unless those are held."""
        named = [request.genes for request in requests if request.genes is not None]
        if in_memory(self.matrix.source) or not named:
            return None
        asked = np.unique(np.concatenate(named))
        held = self._some_genes
        earlier = np.zeros(0, dtype=int) if held is None or held.has_gene is None else np.flatnonzero(held.has_gene)
        if np.isin(asked, earlier).all():
            return None
        choices = (np.union1d(earlier, asked), asked)
        return next((genes for genes in choices if can_spare(self._gene_bytes[genes].sum())), None)


def _sorted_by_gene(stored: Block) -> SparseBlock:
    block = SparseBlock(prepared(stored, None).values, reused=True)
    _ = block.sorted_by_gene  # now, while the blocks are spread over the threads
    return block


def _prepare_and_answer(
    shift: np.ndarray | None, answer_all: Callable[..., list[Answer]], stored: Block, *per_cell: np.ndarray
) -> list[Answer]:
    return answer_all(prepared(stored, shift), *per_cell)


def _keep(block: Any, genes: np.ndarray) -> Answer:
    n_cells, n_genes = block.values.shape
    part = block.among(genes)
    return [part if len(genes) == n_genes else KeptBlock(part, genes)], [n_cells]
