"""One block of cells, in the form that the kernels take.

Dense blocks are shifted by a typical value per gene, so that sums of squares do not cancel. Sparse
blocks are left as they are: a gene that is mostly zero has a mean below its standard deviation.

Methods take the positions of some `cells` of the block. `weights` and `D` have a row for each of those.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from . import by_cell, by_gene, by_strip
from .by_gene import ByGene
from .kernels import gather, vector_rows
from .matrix import Block

COLUMNS_FOR_BLAS = 200
"""From so many columns of D on, BLAS makes up for the shifted float64 copy that it needs of a dense block."""

COLUMNS_FOR_VECTORS = 5
"""From so many columns of D on, a sparse product gains from vector instructions."""

COST_OF_PICKING_BY_GENE = 8
"""How many entries can be passed over by cell in the time that it takes to pick one by gene."""


@dataclass(frozen=True, eq=False)
class DenseBlock:
    """`values − shift`."""

    values: np.ndarray
    shift: np.ndarray

    columns_at_once: ClassVar[int] = 128
    """The widest factor that is worth gathering for one product. Reading X is a small part of it by then."""

    def sums(self, cells: np.ndarray, weights: np.ndarray, D: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ w x² for each gene, and Dᵀ diag(w) X."""
        if D.shape[1] < COLUMNS_FOR_BLAS:
            return by_strip.sums(self.values, self.shift, cells, weights, D)
        X = self.pick(cells, np.arange(len(self.shift)))
        return np.einsum("i,ij,ij->j", weights, X, X), (D * weights[:, None]).T @ X

    def products(self, cells: np.ndarray, weights: np.ndarray, D: np.ndarray) -> np.ndarray:
        """Return Dᵀ diag(w) X."""
        return self.sums(cells, weights, D)[1]

    def squares(self, weights: np.ndarray) -> np.ndarray:
        """Return Σ w x² for each gene, in a row for each column of the weights of all cells."""
        shifted = self.values - self.shift
        return weights.T @ np.square(shifted, out=shifted)

    def gram_rows(self, cells: np.ndarray, weights: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Return X[:, genes]ᵀ diag(w) X."""
        return self.products(cells, weights, self.pick(cells, genes))

    def pick(self, cells: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Return some cells and genes as a new float64 array."""
        return gather(self.values, cells, genes, self.shift[genes])

    def among(self, genes: np.ndarray) -> Self:
        """Copy some genes."""
        return type(self)(self.values.take(genes, axis=1), self.shift[genes])

    def for_many_samples(self) -> Self:
        """Return the block, which needs no preparing."""
        return self


@dataclass(eq=False)
class SparseBlock:
    """A CSR matrix without duplicate entries."""

    values: Any
    reused: bool = False
    """Whether it serves so many samples that sorting its entries by gene pays off."""

    columns_at_once: ClassVar[int] = 48
    """The widest factor that is worth gathering for one product. The rows of a wider one drop out of the cache."""

    def sums(self, cells: np.ndarray, weights: np.ndarray, D: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ w x² for each gene, and Dᵀ diag(w) X."""
        if D.shape[1] > COLUMNS_FOR_VECTORS:
            return self._wide_sums(cells, weights, D * weights[:, None])
        first, squares = self._pair_products(cells, np.column_stack([D[:, 0] * weights, weights]), square_second=True)
        return squares, np.vstack([first, self.products(cells, weights, D[:, 1:])])

    def products(self, cells: np.ndarray, weights: np.ndarray, D: np.ndarray) -> np.ndarray:
        """Return Dᵀ diag(w) X."""
        n_cells, n_genes = self.values.shape
        n_columns = D.shape[1]
        weighted = D * weights[:, None]
        if n_columns < COLUMNS_FOR_VECTORS:
            out = np.empty((n_columns, n_genes))
            for first in range(0, n_columns, 2):
                pair = [first, min(first + 1, n_columns - 1)]  # an odd column is paired with itself
                out[pair] = self._pair_products(cells, weighted.take(pair, axis=1), square_second=False)
            return out

        if self.reused and 2 * len(cells) > n_cells:  # twice as fast, but it visits every cell
            return self._products_by_gene(cells, weighted, squared=False)
        return self._wide_sums(cells, weights, weighted)[1]

    def squares(self, weights: np.ndarray) -> np.ndarray:
        """Return Σ w x² for each gene, in a row for each column of the weights of all cells."""
        return self._products_by_gene(np.arange(len(weights)), weights, squared=True)

    def _wide_sums(self, cells: np.ndarray, weights: np.ndarray, weighted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n_genes = self.values.shape[1]
        n_columns = weighted.shape[1]
        padded = vector_rows(len(cells), n_columns)
        padded[:, :n_columns] = weighted
        squares = np.zeros(n_genes)
        products = vector_rows(n_genes, n_columns)
        by_cell.wide_sums(*self._csr, cells, weights, padded, squares, products)
        return squares, products[:, :n_columns].T

    def _products_by_gene(self, cells: np.ndarray, D: np.ndarray, *, squared: bool) -> np.ndarray:
        n_cells, n_genes = self.values.shape
        n_columns = D.shape[1]
        padded = vector_rows(n_cells, n_columns)
        padded[cells, :n_columns] = D
        out = vector_rows(n_genes, n_columns)
        by_gene.products(*self.sorted_by_gene, padded, out, squared)
        return out[:, :n_columns].T

    def gram_rows(self, cells: np.ndarray, weights: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Return X[:, genes]ᵀ diag(w) X."""
        chosen = self.pick(cells, genes).tocsc()
        out = np.zeros((len(genes), self.values.shape[1]))
        weighted = chosen.data * weights[chosen.indices]
        by_cell.gram_rows(*self._csr, chosen.indptr, cells[chosen.indices], weighted, out)
        return out

    def pick(self, cells: np.ndarray, genes: np.ndarray) -> Any:
        """Return some cells and genes as a new float64 CSR array."""
        n_cells, n_genes = self.values.shape
        if self.reused and COST_OF_PICKING_BY_GENE * len(genes) / n_genes < len(cells) / n_cells:
            rows = np.full(n_cells, len(cells), dtype=np.uint32)
            rows[cells] = np.arange(len(cells))
            parts = by_gene.pick(*self.sorted_by_gene, rows, len(cells), genes)
        else:
            slots = np.full(n_genes, -1, dtype=np.int32)
            slots[genes] = np.arange(len(genes))
            parts = by_cell.pick(*self._csr, cells, slots)
        return sparse.csr_array(parts, shape=(len(cells), len(genes)))

    def among(self, genes: np.ndarray) -> Self:
        """Copy some genes."""
        picked = self.pick(np.arange(self.values.shape[0]), genes)
        picked.data = picked.data.astype(self.values.dtype, copy=False)
        return type(self)(picked)

    def for_many_samples(self) -> Self:
        """Return a block that sorts its entries by gene as soon as that helps."""
        return self if self.reused else replace(self, reused=True)

    @cached_property
    def sorted_by_gene(self) -> ByGene:
        """The entries in the order of their genes."""
        return ByGene.of(self.values)

    def _pair_products(self, cells: np.ndarray, D: np.ndarray, *, square_second: bool) -> np.ndarray:
        out = np.zeros(2 * self.values.shape[1])
        by_cell.pair_products(*self._csr, cells, D, out, square_second)
        return out.reshape(-1, 2).T

    @property
    def _csr(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.values.indptr, self.values.indices, self.values.data


@dataclass(frozen=True, eq=False)
class KeptBlock:
    """A copy of a block's `genes`, which are in rising order. They go by their positions among all genes."""

    block: DenseBlock | SparseBlock
    genes: np.ndarray

    def pick(self, cells: np.ndarray, genes: np.ndarray) -> Any:
        """Return what the whole block would."""
        return self.block.pick(cells, np.searchsorted(self.genes, genes))

    def for_many_samples(self) -> Self:
        """Return the block, whose few genes need no sorting."""
        return self


def prepared(block: Block, shift: np.ndarray | None) -> DenseBlock | SparseBlock:
    """Bring a block into floating point: dense if there is a `shift`, and sparse if not."""
    dtype = block.dtype if block.dtype in (np.float32, np.float64) else np.float64
    if shift is not None:
        values = block.toarray() if sparse.issparse(block) else block
        return DenseBlock(np.ascontiguousarray(values, dtype=dtype), shift)

    if not sparse.issparse(block):  # the chunks of a Dask array can differ in their type
        block = sparse.csr_array(block)
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return SparseBlock(block.astype(dtype, copy=False))
