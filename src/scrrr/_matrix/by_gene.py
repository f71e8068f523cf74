"""A sparse block's entries sorted by gene, for blocks that serve many samples.

Sorting costs about as much as one wide product. It then halves the time of each such product, since a gene's
sums stay in the nearest cache, and it finds a few genes' entries without looking at the others.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from .._utils.compilation import kernel

CELLS_PER_TILE = 1536
"""Cells that are sorted together. Their rows of a dense factor with 32 columns fit in a second cache of 512 KiB."""


class ByGene(NamedTuple):
    """One CSC matrix for each tile of cells."""

    starts: np.ndarray
    """Tiles x (genes + 1): where each gene's entries begin."""
    cells: np.ndarray
    """Each entry's cell, counted from the start of its tile."""
    values: np.ndarray

    @classmethod
    def of(cls, block: Any) -> Self:
        """Sort a CSR block."""
        n_tiles = -(-block.shape[0] // CELLS_PER_TILE)
        starts = np.zeros((n_tiles, block.shape[1] + 1), dtype=np.uint32)
        by_gene = cls(starts, np.empty(block.nnz, dtype=np.uint16), np.empty(block.nnz, dtype=block.dtype))
        _sort(block.indptr, block.indices, block.data, *by_gene)
        return by_gene


@kernel
def _sort(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, starts: np.ndarray, cells: np.ndarray, values: np.ndarray
) -> None:
    """Sort each tile by counting."""
    for tile in range(len(starts)):
        first = tile * CELLS_PER_TILE
        last = min(first + CELLS_PER_TILE, len(indptr) - 1)
        starts[tile, 0] = indptr[first]
        for entry in range(np.uint64(indptr[first]), np.uint64(indptr[last])):
            starts[tile, np.uint64(indices[entry] + 1)] += 1
        for gene in range(1, starts.shape[1]):
            starts[tile, gene] += starts[tile, gene - 1]

        free = starts[tile].copy()
        for cell in range(first, last):
            for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
                column = np.uint64(indices[entry])
                cells[free[column]] = cell - first
                values[free[column]] = data[entry]
                free[column] += 1


@kernel
def products(
    starts: np.ndarray, cells: np.ndarray, values: np.ndarray, D: np.ndarray, out: np.ndarray, squared: bool
) -> None:
    """Add Xᵀ D to `out`, or the same for the squares of X's entries."""
    for tile in range(len(starts)):
        rows = D[tile * CELLS_PER_TILE :]
        for gene in range(len(out)):
            i = cells[starts[tile, gene] : starts[tile, gene + 1]]
            x = values[starts[tile, gene] : starts[tile, gene + 1]]
            n_grouped = len(x) - len(x) % 4
            for e in range(0, n_grouped, 4):  # four entries at a time, to write to `out` less often
                i0, i1, i2, i3 = i[e], i[e + 1], i[e + 2], i[e + 3]
                x0, x1, x2, x3 = np.float64(x[e]), np.float64(x[e + 1]), np.float64(x[e + 2]), np.float64(x[e + 3])
                if squared:
                    x0, x1, x2, x3 = x0 * x0, x1 * x1, x2 * x2, x3 * x3
                for j in range(D.shape[1]):
                    out[gene, j] += x0 * rows[i0, j] + x1 * rows[i1, j] + x2 * rows[i2, j] + x3 * rows[i3, j]
            for e in range(n_grouped, len(x)):
                i0 = i[e]
                x0 = np.float64(x[e])
                if squared:
                    x0 *= x0
                for j in range(D.shape[1]):
                    out[gene, j] += x0 * rows[i0, j]


@kernel
def pick(
    starts: np.ndarray, cells: np.ndarray, values: np.ndarray, rows: np.ndarray, n_rows: int, genes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the data, indices and indptr of some cells and genes in CSR form.

    `rows` has each cell's new row, or `n_rows` to leave it out.
    """
    # Cells that are left out share a last row, which is cut off. A branch would be mispredicted.
    indptr = np.zeros(n_rows + 2, np.int32)
    for tile in range(len(starts)):
        rows_in_tile = rows[tile * CELLS_PER_TILE :]
        for gene in genes:
            for entry in range(starts[tile, gene], starts[tile, gene + 1]):
                indptr[rows_in_tile[cells[entry]] + 1] += 1
    for row in range(n_rows + 1):
        indptr[row + 1] += indptr[row]

    data = np.empty(indptr[-1])
    indices = np.empty(indptr[-1], np.int32)
    free = indptr.copy()
    for tile in range(len(starts)):
        rows_in_tile = rows[tile * CELLS_PER_TILE :]
        for column, gene in enumerate(genes):
            for entry in range(starts[tile, gene], starts[tile, gene + 1]):
                row = rows_in_tile[cells[entry]]
                data[free[row]] = values[entry]
                indices[free[row]] = column
                free[row] += 1
    return data[: indptr[n_rows]], indices[: indptr[n_rows]], indptr[:-1]
