"""The kernel for a dense block, which it works through in strips that stay in the nearest cache."""

import numpy as np

from .._utils.compilation import kernel
from .kernels import vector_rows

STRIP_GENES = 512
STRIP_CELLS = 64
"""The part of a block whose sums stay in the cache."""

GROUP = 8
"""The cells that are multiplied at once, so that the sums are written less often. They still fit in registers."""


def sums(
    X: np.ndarray, shift: np.ndarray, cells: np.ndarray, weights: np.ndarray, D: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return Σ w x² and Dᵀ diag(w) x, for x = X[cells] − shift."""
    n_genes = X.shape[1]
    n_columns = D.shape[1]
    # Cells of no weight fill up the last group, and a row of zeros the last pair.
    padded_weights = np.zeros(len(cells) + GROUP)
    padded_weights[: len(cells)] = weights
    weighted = np.zeros((n_columns + n_columns % 2, len(padded_weights)))
    np.multiply(D.T, weights, out=weighted[:n_columns, : len(cells)])

    squares = np.zeros(n_genes)
    products = vector_rows(len(weighted), n_genes)
    _add_sums(X, shift, cells, padded_weights, weighted, vector_rows(GROUP, STRIP_GENES), squares, products)
    return squares, products[:n_columns, :n_genes]


@kernel
def _add_sums(
    X: np.ndarray,
    shift: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    weighted: np.ndarray,
    x: np.ndarray,
    squares: np.ndarray,
    products: np.ndarray,
) -> None:
    """`x` is room for one group of cells in one strip."""
    for first_row in range(0, len(cells), STRIP_CELLS):
        for first_gene in range(0, len(shift), STRIP_GENES):
            strip = slice(first_gene, first_gene + STRIP_GENES)
            strip_shift = shift[strip]
            strip_squares = squares[strip]
            width = len(strip_shift)
            for group in range(first_row, min(first_row + STRIP_CELLS, len(cells)), GROUP):
                for a in range(GROUP):
                    values = X[cells[min(group + a, len(cells) - 1)], strip]
                    weight = weights[group + a]
                    for j in range(width):
                        value = values[j] - strip_shift[j]
                        x[a, j] = value
                        strip_squares[j] += weight * value * value

                for row in range(0, len(weighted), 2):
                    a0, a1, a2, a3, a4, a5, a6, a7 = weighted[row, group : group + GROUP]
                    b0, b1, b2, b3, b4, b5, b6, b7 = weighted[row + 1, group : group + GROUP]
                    first = products[row, strip]
                    second = products[row + 1, strip]
                    for j in range(len(first)):
                        x0, x1, x2, x3 = x[0, j], x[1, j], x[2, j], x[3, j]
                        x4, x5, x6, x7 = x[4, j], x[5, j], x[6, j], x[7, j]
                        first[j] += a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3 + a4 * x4 + a5 * x5 + a6 * x6 + a7 * x7
                        second[j] += b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3 + b4 * x4 + b5 * x5 + b6 * x6 + b7 * x7
