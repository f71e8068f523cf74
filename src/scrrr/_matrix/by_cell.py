"""Kernels for a block in CSR form, which lists each cell's entries.

Positions are cast to unsigned integers, which spares numba's check for negative ones.
"""

import numpy as np

from .._utils.compilation import kernel


@kernel
def pair_products(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    cells: np.ndarray,
    D: np.ndarray,
    out: np.ndarray,
    square_second: bool,
) -> None:
    """Add Σ a x and Σ b x, or Σ b x², over `cells` to each gene's pair of entries in `out`. D has a and b as columns.

    For so few columns, a loop over them would cost more than the arithmetic.
    """
    for row, cell in enumerate(cells):
        a = D[row, 0]
        b = D[row, 1]
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            pair = np.uint64(2) * np.uint64(indices[entry])
            value = np.float64(data[entry])
            out[pair] += a * value
            out[pair + np.uint64(1)] += b * (value * value if square_second else value)


@kernel
def wide_sums(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    D: np.ndarray,
    squares: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add Σ w x² over `cells` to `squares`, and X[cells]ᵀ D to `out`, with vector instructions along the columns of D.

    The squares come free, while the processor waits for the rows of `out`.
    """
    for row, cell in enumerate(cells):
        weight = weights[row]
        g = indices[indptr[cell] : indptr[cell + 1]]
        x = data[indptr[cell] : indptr[cell + 1]]
        n_grouped = len(x) - len(x) % 4
        for e in range(0, n_grouped, 4):  # four entries at a time, so that their rows of `out` are fetched together
            g0, g1, g2, g3 = np.uint64(g[e]), np.uint64(g[e + 1]), np.uint64(g[e + 2]), np.uint64(g[e + 3])
            x0, x1, x2, x3 = np.float64(x[e]), np.float64(x[e + 1]), np.float64(x[e + 2]), np.float64(x[e + 3])
            squares[g0] += weight * x0 * x0
            squares[g1] += weight * x1 * x1
            squares[g2] += weight * x2 * x2
            squares[g3] += weight * x3 * x3
            for j in range(D.shape[1]):
                d = D[row, j]
                out[g0, j] += x0 * d
                out[g1, j] += x1 * d
                out[g2, j] += x2 * d
                out[g3, j] += x3 * d
        for e in range(n_grouped, len(x)):
            g0 = np.uint64(g[e])
            x0 = np.float64(x[e])
            squares[g0] += weight * x0 * x0
            for j in range(D.shape[1]):
                out[g0, j] += x0 * D[row, j]


@kernel
def pick(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, cells: np.ndarray, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the data, indices and indptr of some cells and genes. `slots` has each gene's new column, or -1."""
    n_entries = 0
    for cell in cells:
        n_entries += indptr[cell + 1] - indptr[cell]

    # Every entry is noted, and overwritten unless it is wanted. A branch here would be mispredicted.
    wanted = np.empty(n_entries + 1, np.uint32)
    starts = np.zeros(len(cells) + 1, np.int32)
    count = 0
    for row, cell in enumerate(cells):
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            wanted[np.uint64(count)] = entry
            count += slots[np.uint64(indices[entry])] >= 0
        starts[row + 1] = count

    values = np.empty(count)
    columns = np.empty(count, np.int32)
    for position in range(count):
        values[position] = data[wanted[position]]
        columns[position] = slots[indices[wanted[position]]]
    return values, columns, starts


@kernel
def gram(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, weights: np.ndarray, n_genes: int) -> np.ndarray:
    """Return Xᵀ diag(w) X."""
    out = np.zeros((n_genes, n_genes))
    for cell in range(len(weights)):
        stop = np.uint64(indptr[cell + 1])
        for first in range(np.uint64(indptr[cell]), stop):
            gene = np.uint64(indices[first])
            value = weights[cell] * data[first]
            for second in range(first, stop):
                out[gene, np.uint64(indices[second])] += value * data[second]

    # Each pair of entries was counted once, on either side of the diagonal.
    for a in range(n_genes):
        for b in range(a):
            out[a, b] += out[b, a]
            out[b, a] = out[a, b]
    return out


@kernel
def gram_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    chosen_indptr: np.ndarray,
    chosen_cells: np.ndarray,
    chosen_data: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add Sᵀ X to `out`, for a matrix S in CSC form."""
    for row in range(len(out)):
        for position in range(chosen_indptr[row], chosen_indptr[row + 1]):
            cell = chosen_cells[position]
            value = chosen_data[position]
            for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
                out[row, np.uint64(indices[entry])] += value * data[entry]
