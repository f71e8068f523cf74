"""X as the solver needs it: weighted sums over cells."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._utils.memory import can_spare
from . import by_cell, matrix
from .checks import Checks
from .matrix import Matrix, dense, in_memory
from .passes import Reader
from .requests import Answer, Factor, Request
from .responses import Responses, residuals, sum_of_products

DENSE_FILL = 1 / 3
"""Sparse blocks that are this well filled are made dense, which takes about as much memory as CSR."""

DENSE_GRAM_FILL = 1 / 6
"""From this fill on, BLAS forms a Gram matrix sooner than a loop over the pairs of entries does."""

TALL = 10_000
"""With more cells than this, passes over X take most of a fit's time."""

MODEST_SHARE = 0.25
MODEST_BLOCKS = 8
"""A part of a matrix is copied if it is at most this share, as variable genes are, or fills so many blocks."""

MODEST_BLOCKS_OUT_OF_CORE = 2
"""For a file, the limit is what a pass holds anyway."""

LOADING_BYTES_PER_ENTRY = 16
"""A value and its index, in the blocks and in the matrix that they are joined to."""

INDEX_BYTES = 4
"""What an entry of a sparse copy takes beside its value."""

N_SHIFT_CELLS = 9
"""The shift is the median of so many cells. It only has to be a typical value."""


class Sums(NamedTuple):
    """Weighted sums over cells, with Y standardised in some one way."""

    squares: np.ndarray
    """Σ w x² for each gene."""
    ZX: np.ndarray
    YX: np.ndarray
    YZ: np.ndarray


@dataclass(frozen=True, eq=False)
class Predictors:
    """A cells x genes matrix, less a `shift` per gene. Each method is at most one pass over it."""

    matrix: Matrix
    shift: np.ndarray
    reader: Any
    """A `Reader`, or one fit's view of one."""
    checks: Checks | None = None
    """Those of the one fit that reads X through this, if it is part of a batch."""

    @classmethod
    def of(cls, X: Matrix) -> Self:
        """Choose the form of the blocks and the shift, and copy the chosen cells and genes if they are few."""
        head = X.head()
        n_cells, n_genes = X.shape
        fill = matrix.n_stored(head) / max(head.shape[0] * n_genes, 1)
        if X.n_blocks == 1:
            X = Matrix(head)
        elif _is_modest(X, max(fill, matrix.LEAST_FILL)):
            X = Matrix(X.loaded())

        value_bytes = max(head.dtype.itemsize, np.dtype(np.float32).itemsize)
        if not sparse.issparse(head) or fill >= DENSE_FILL:
            cells = np.linspace(0, head.shape[0] - 1, N_SHIFT_CELLS).astype(int)
            shift = np.sort(dense(head[cells]), axis=0)[N_SHIFT_CELLS // 2]
            return cls(X, shift, Reader(X, shift, np.full(n_genes, n_cells * value_bytes)))

        # Only a matrix out of core is copied gene by gene, so only there does it matter which genes fill it.
        gene_fill = np.full(n_genes, fill)
        if not in_memory(X.source):
            gene_fill = np.bincount(head.indices, minlength=n_genes).clip(min=1) / head.shape[0]
        return cls(X, np.zeros(n_genes), Reader(X, None, n_cells * gene_fill * (value_bytes + INDEX_BYTES)))

    @property
    def small(self) -> bool:
        """Whether a pass is cheap."""
        return self.matrix.n_blocks == 1 and in_memory(self.matrix.source)

    @property
    def tall(self) -> bool:
        """Whether there are so many cells that it pays to save passes. Unlike `small`, it ignores how X is stored."""
        return self.matrix.shape[0] > TALL

    def for_many_samples(self) -> Self:
        """Spend some memory on making many passes quicker."""
        return replace(self, reader=self.reader.for_many_samples())

    def keep(self, genes: np.ndarray) -> None:
        """Make it quicker to ask for a few genes, as many samples are about to."""
        self.reader.keep(genes)

    def sums(self, weights: np.ndarray, responses: Responses) -> Sums:
        """Return the sums that standardise X, and its products with the responses."""
        scaling = (responses.scaling.effect, responses.factor)
        return Sums(*self.reader.answer(Request(_sums, scaling, (weights, responses.Z, responses.Y))))

    def gene_sums(self, weights: np.ndarray, Z: np.ndarray) -> list[Sums]:
        """Return only the sums that standardise X, for each column of `weights`, as one batched product."""
        squares, ZX = self.reader.answer(Request(_gene_sums, (), (weights, Z)))
        n_genes = squares.shape[1]
        n_covariates = Z.shape[1]
        no_responses = (np.zeros((0, n_genes)), np.zeros((0, n_covariates)))
        ZX = ZX.reshape(len(squares), n_covariates, n_genes)
        return [
            Sums(np.copy(a, order="C"), np.copy(b, order="C"), *no_responses) for a, b in zip(squares, ZX, strict=True)
        ]

    def response_products(self, weights: np.ndarray, responses: Responses) -> tuple[np.ndarray, np.ndarray]:
        """Return Yᵀ diag(w) X and Yᵀ diag(w) Z, for the standardised responses."""
        scaling = (responses.scaling.effect, responses.factor)
        return self.reader.answer(Request(_response_products, scaling, (weights, responses.Z, responses.Y)))

    def response_products_among(
        self, weights: np.ndarray, responses: Responses, genes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `response_products` of some genes."""
        arguments = (genes, responses.scaling.effect, responses.factor)
        per_cell = (weights, responses.Z, responses.Y)
        return self.reader.answer(Request(_response_products_among, arguments, per_cell, genes, reads_others=False))

    def products(self, weights: np.ndarray, D: np.ndarray) -> np.ndarray:
        """Return Dᵀ diag(w) X."""
        return self.reader.answer(Request(_products, (), (weights, D), is_product=True))[0]

    def gram(self, weights: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Return Xᵀ diag(w) X among some genes."""
        return self.reader.answer(Request(_gram, (genes,), (weights,), genes, reads_others=False))[0]

    def gram_times(
        self, weights: np.ndarray, genes: np.ndarray, B: np.ndarray, offset: np.ndarray | None = None
    ) -> np.ndarray:
        """Return (X[:, genes] Bᵀ − offset)ᵀ diag(w) X, without forming any part of XᵀX."""
        per_cell = (weights,) if offset is None else (weights, offset)
        return self.reader.answer(Request(_gram_times, (genes, B), per_cell, genes, is_product=True))[0]

    def gram_rows(self, weights: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Return X[:, genes]ᵀ diag(w) X."""
        return self.reader.answer(Request(_gram_rows, (genes,), (weights,), genes))[0]

    def announce_gram_rows(self, weights: np.ndarray, genes: np.ndarray) -> None:
        """Let a later call of `gram_rows` share the next pass."""
        self.reader.announce(Request(_gram_rows, (genes,), (weights,), genes))

    def values(self, cells: np.ndarray, genes: np.ndarray, B: np.ndarray | None = None) -> np.ndarray:
        """Return X[cells][:, genes] for a mask of cells, or its product with Bᵀ."""
        (parts,) = self.reader.answer(Request(_values, (genes, B), (cells,), genes, reads_others=False))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _is_modest(X: Matrix, fill: float) -> bool:
    """Tell whether to copy the chosen part of a matrix, which saves reading it or cutting it out in every pass."""
    if in_memory(X.source):
        return X.share < 1 and X.share <= max(MODEST_SHARE, MODEST_BLOCKS / X.n_blocks)
    n_entries = fill * X.shape[0] * X.shape[1]
    if n_entries <= MODEST_BLOCKS_OUT_OF_CORE * matrix.BLOCK_ENTRIES:
        return True
    return X.share <= MODEST_SHARE and can_spare(LOADING_BYTES_PER_ENTRY * n_entries)


# What each request computes on one block. Cells without weight are never touched.


def _sums(
    block: Any, effect: np.ndarray, factor: np.ndarray, weights: np.ndarray, Z: np.ndarray, Y: np.ndarray
) -> Answer:
    cells = np.flatnonzero(weights > 0)
    weights = weights[cells]
    Y = residuals(Y, Z, effect, factor, cells)
    Z = Z[cells]
    squares, products = block.sums(cells, weights, np.hstack([Z, Y]))
    return squares, products[: Z.shape[1]], products[Z.shape[1] :], sum_of_products(Y, Z * weights[:, None])


def _gene_sums(block: Any, weights: np.ndarray, Z: np.ndarray) -> Answer:
    if weights.shape[1] == 1:
        cells = np.flatnonzero(weights > 0)
        squares, ZX = block.sums(cells, weights[cells, 0], Z[cells])
        return squares[None], ZX
    block = block.for_many_samples()
    weighted_Z = (weights[:, :, None] * Z[:, None, :]).reshape(len(Z), -1)
    return block.squares(weights), block.products(np.arange(len(Z)), np.ones(len(Z)), weighted_Z)


def _response_products(
    block: Any, effect: np.ndarray, factor: np.ndarray, weights: np.ndarray, Z: np.ndarray, Y: np.ndarray
) -> Answer:
    cells = np.flatnonzero(weights > 0)
    weights = weights[cells]
    Y = residuals(Y, Z, effect, factor, cells)
    return block.products(cells, weights, Y), sum_of_products(Y, Z[cells] * weights[:, None])


def _response_products_among(
    block: Any,
    genes: np.ndarray,
    effect: np.ndarray,
    factor: np.ndarray,
    weights: np.ndarray,
    Z: np.ndarray,
    Y: np.ndarray,
) -> Answer:
    cells = np.flatnonzero(weights > 0)
    weighted = residuals(Y, Z, effect, factor, cells)
    weighted *= weights[cells, None]
    return (block.pick(cells, genes).T @ weighted).T, sum_of_products(weighted, Z[cells])


def _products(block: Any, weights: np.ndarray, D: np.ndarray) -> Factor:
    cells = np.flatnonzero(weights > 0)
    return Factor(cells, weights[cells], D[cells])


def _gram(block: Any, genes: np.ndarray, weights: np.ndarray) -> Answer:
    cells = np.flatnonzero(weights > 0)
    X = block.pick(cells, genes)
    weights = weights[cells]
    size = len(cells) * len(genes)
    if sparse.issparse(X) and X.nnz < DENSE_GRAM_FILL * size:
        return (by_cell.gram(X.indptr, X.indices, X.data, weights, len(genes)),)
    if not sparse.issparse(X) or size <= matrix.BLOCK_ENTRIES:
        return (_dense_gram(X, weights),)
    pieces = np.array_split(np.arange(len(cells)), size // matrix.BLOCK_ENTRIES + 1)
    return (sum(_dense_gram(X[rows], weights[rows]) for rows in pieces),)


def _dense_gram(X: Any, weights: np.ndarray) -> np.ndarray:
    """Return Xᵀ diag(w) X. A dense X is overwritten."""
    X = dense(X)
    X *= np.sqrt(weights)[:, None]
    return X.T @ X


def _gram_times(
    block: Any, genes: np.ndarray, B: np.ndarray, weights: np.ndarray, offset: np.ndarray | None = None
) -> Factor:
    cells = np.flatnonzero(weights > 0)
    scores = block.pick(cells, genes) @ B.T
    if offset is not None:
        scores -= offset[cells]
    return Factor(cells, weights[cells], scores)


def _gram_rows(block: Any, genes: np.ndarray, weights: np.ndarray) -> Answer:
    cells = np.flatnonzero(weights > 0)
    return (block.gram_rows(cells, weights[cells], genes),)


def _values(block: Any, genes: np.ndarray, B: np.ndarray | None, mask: np.ndarray) -> Answer:
    X = block.pick(np.flatnonzero(mask), genes)
    return ([dense(X) if B is None else X @ B.T],)
