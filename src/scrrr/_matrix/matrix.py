"""One way to read a cells x genes matrix, wherever it lives: in blocks of rows."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.memory import how_many_fit
from .._utils.threads import threaded_map
from .lazy import compute, is_dask, reduce_chunks

type Block = Any
"""Some rows of a matrix in their stored dtype: an ndarray or a CSR matrix. Never write to one."""

BLOCK_ENTRIES = 2**23
"""Stored entries per block, for matrices that bring no chunks of their own."""

WORKING_BYTES_PER_ENTRY = 32
"""What a thread holds for each entry of its block: the values as they were read, and a few copies."""

N_PROBES = 8
ROWS_PER_PROBE = 8
"""How many stretches of a file are read to tell how well it is filled, and their length."""

LEAST_FILL = 0.01
"""What is assumed of a file whose probes are nearly empty, so that they cannot make its blocks huge."""


def in_memory(source: object) -> bool:
    """Tell arrays in memory from backed and lazy ones."""
    return isinstance(source, np.ndarray) or sparse.issparse(source)


class Matrix:
    """Chosen rows and columns of a dense, sparse, backed or Dask matrix.

    A pass applies `function(block, *per_cell)` to every block, where each array in `per_cell` has
    one entry per chosen row and arrives cut to the block's rows. Blocks are handled on several
    threads, or wherever Dask's active scheduler puts them, so the function must not change shared state.

    Parameters
    ----------
    source
        An ndarray, a SciPy sparse matrix, a Dask array, or anything that returns one of the first
        two for a slice of rows.
    rows, columns
        Boolean masks. `None` keeps all.
    """

    def __init__(self, source: Any, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> None:
        self.source = source.tocsr() if sparse.issparse(source) else source
        self.rows = None if rows is None or rows.all() else rows
        self.columns = None if columns is None or columns.all() else np.flatnonzero(columns)
        self.shape: tuple[int, int] = (
            source.shape[0] if self.rows is None else int(self.rows.sum()),
            source.shape[1] if self.columns is None else len(self.columns),
        )

    @cached_property
    def edges(self) -> np.ndarray:
        """The first row of each block in the source, and the row after the last."""
        if is_dask(self.source):
            return np.cumsum([0, *self.source.chunks[0]])
        n_rows = self.source.shape[0]
        n_blocks = min(n_rows, _stored_entries(self.source) // BLOCK_ENTRIES + 1)
        return np.linspace(0, n_rows, n_blocks + 1).astype(int)

    @property
    def n_blocks(self) -> int:
        """How many blocks the source has."""
        return len(self.edges) - 1

    @property
    def share(self) -> float:
        """How much of the source is chosen."""
        return self.shape[0] / self.source.shape[0] * self.shape[1] / self.source.shape[1]

    def loaded(self) -> Block:
        """Return all chosen rows and columns, in one new block."""
        parts = self.parts(_as_it_is)
        return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)

    def head(self) -> Block:
        """Return the first block."""
        span = next(self._spans())
        block = _read(self.source, span.in_source)
        if is_dask(block):
            (block,) = compute([block])
        return _apply(_as_it_is, block, span.mask, self.columns)

    def sum(self, function: Callable[..., tuple[Any, ...]], *per_cell: np.ndarray) -> tuple[Any, ...]:
        """Add up, entry by entry, the tuples that `function` returns for the blocks."""
        return self.reduce(function, add, *per_cell)

    def stack(self, function: Callable[..., np.ndarray], *per_cell: np.ndarray) -> np.ndarray:
        """Concatenate the arrays that `function` returns for the blocks."""
        return np.concatenate(self.parts(function, *per_cell))

    def parts(self, function: Callable[..., Any], *per_cell: np.ndarray) -> list[Any]:
        """List what `function` returns for the blocks."""
        return self.reduce(partial(_in_list, function), operator.add, *per_cell)

    def reduce(self, function: Callable[..., Any], combine: Callable[[Any, Any], Any], *per_cell: Any) -> Any:
        """Fold the results for the blocks, in row order, with an associative `combine`."""
        spans = list(self._spans())
        if is_dask(self.source):
            arguments = {span.number: (span.mask, self.columns, *span.cut(per_cell)) for span in spans}
            return reduce_chunks(partial(_apply, function), combine, self.source, arguments)

        def result_for(span: _Span) -> Any:
            return _apply(function, _read(self.source, span.in_source), span.mask, self.columns, *span.cut(per_cell))

        return functools.reduce(combine, map_blocks(result_for, spans)) if spans else None

    def _spans(self) -> Iterator[_Span]:
        """Locate each block that has chosen rows."""
        done = 0
        for number, (start, stop) in enumerate(pairwise(self.edges.tolist())):
            mask = None if self.rows is None or self.rows[start:stop].all() else self.rows[start:stop]
            size = stop - start if mask is None else int(mask.sum())
            if size:
                yield _Span(number, slice(start, stop), mask, slice(done, done + size))
            done += size


class _Span(NamedTuple):
    """Where a block lies."""

    number: int
    in_source: slice
    mask: np.ndarray | None
    """Its chosen rows, unless that is all of them."""
    among_chosen: slice

    def cut(self, per_cell: tuple[Any, ...]) -> list[Any]:
        """Return the block's part of arrays that have an entry per chosen row."""
        return [values[self.among_chosen] for values in per_cell]


def map_blocks(function: Callable[[Any], Any], blocks: Sequence[Any]) -> Iterator[Any]:
    """Yield the results for some blocks in their order, from as many threads as memory allows."""
    most = min(len(blocks), how_many_fit(WORKING_BYTES_PER_ENTRY * BLOCK_ENTRIES)) if len(blocks) > 1 else 1
    return threaded_map(function, blocks, most=most)


def add(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    """Add two tuples entry by entry."""
    return tuple(map(operator.add, a, b, strict=True))


def dense(block: Block) -> np.ndarray:
    """Return a block as a float64 ndarray, which may be the block itself."""
    return np.asarray(block.toarray() if sparse.issparse(block) else block, dtype=np.float64)


def n_stored(block: Block) -> int:
    """Count the entries that a block holds in memory."""
    return int(block.nnz if sparse.issparse(block) else block.size)


def _stored_entries(source: Any) -> int:
    """Count the entries of a matrix in memory, or estimate those of one on disk from a few rows."""
    if in_memory(source):
        return n_stored(source)
    n_rows, n_columns = source.shape
    if n_rows * n_columns < BLOCK_ENTRIES:
        return n_rows * n_columns
    starts = np.linspace(0, n_rows, N_PROBES, endpoint=False).astype(int).tolist()
    probes = [source[start : start + ROWS_PER_PROBE] for start in starts]
    per_row = sum(map(n_stored, probes)) / sum(probe.shape[0] for probe in probes)
    return int(n_rows * max(per_row, LEAST_FILL * n_columns))


def _read(source: Any, span: slice) -> Block:
    if not sparse.issparse(source):
        return source[span]
    # SciPy's own slicing would copy the entries, and so would its constructor.
    indptr = source.indptr[span.start : span.stop + 1]
    block = sparse.csr_array((len(indptr) - 1, source.shape[1]), dtype=source.dtype)
    entries = slice(indptr[0], indptr[-1])
    block.data = source.data[entries]
    block.indices = source.indices[entries]
    block.indptr = indptr - indptr[0]
    block.has_canonical_format = source.has_canonical_format  # which SciPy works out only once
    return block


def _apply(
    function: Callable[..., Any], block: Block, rows: np.ndarray | None, columns: np.ndarray | None, *cut: Any
) -> Any:
    """Call a function on the chosen rows and columns of a block."""
    if not sparse.issparse(block):
        block = np.asarray(block)
    elif block.format != "csr":
        block = sparse.csr_array(block)
    if rows is not None:
        block = block[rows]
    if columns is not None:
        block = block[:, columns] if sparse.issparse(block) else block.take(columns, axis=1)  # which keeps rows whole
    return function(block, *cut)


def _in_list(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    return [function(*arguments)]


def _as_it_is(block: Block) -> Block:
    return block
