"""Small compiled products and selections."""

import numpy as np

from .._utils.compilation import inner, kernel

VECTOR_LENGTH = 8
"""The float64 values in the widest vector register, and in a cache line."""


def vector_rows(n_rows: int, n_columns: int) -> np.ndarray:
    """Return zeros whose rows are padded to whole vectors, and each start a cache line."""
    width = -(-n_columns // VECTOR_LENGTH) * VECTOR_LENGTH
    buffer = np.zeros(n_rows * width + VECTOR_LENGTH)
    start = (-buffer.ctypes.data // buffer.itemsize) % VECTOR_LENGTH
    return buffer[start : start + n_rows * width].reshape(n_rows, width)


@inner
def dots(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to A Bᵀ. Four rows of B go at a time, since short loops spend most of it starting and ending."""
    last = len(B) - 1
    for j0 in range(0, len(B), 4):
        j1, j2, j3 = min(j0 + 1, last), min(j0 + 2, last), min(j0 + 3, last)  # the last row fills up its group
        for i in range(len(A)):
            total0 = total1 = total2 = total3 = 0.0
            for k in range(A.shape[1]):
                total0 += A[i, k] * B[j0, k]
                total1 += A[i, k] * B[j1, k]
                total2 += A[i, k] * B[j2, k]
                total3 += A[i, k] * B[j3, k]
            out[i, j0], out[i, j1], out[i, j2], out[i, j3] = total0, total1, total2, total3


@inner
def product(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to A B, at no cost for the columns of A that are zero. Four rows of B go at a time, as in `dots`."""
    for i in range(len(A)):
        for j in range(B.shape[1]):
            out[i, j] = 0.0
    used = nonzero_columns(A)
    n_grouped = len(used) - len(used) % 4
    for first in range(0, n_grouped, 4):
        k0, k1, k2, k3 = used[first], used[first + 1], used[first + 2], used[first + 3]
        for i in range(len(A)):
            a0, a1, a2, a3 = A[i, k0], A[i, k1], A[i, k2], A[i, k3]
            for j in range(B.shape[1]):
                out[i, j] += a0 * B[k0, j] + a1 * B[k1, j] + a2 * B[k2, j] + a3 * B[k3, j]
    for k in used[n_grouped:]:
        for i in range(len(A)):
            a = A[i, k]
            for j in range(B.shape[1]):
                out[i, j] += a * B[k, j]


@kernel
def nonzero_columns(A: np.ndarray) -> np.ndarray:
    """Return the positions of the columns that have any entry. For loadings, those are the selected genes."""
    columns = np.empty(A.shape[1], np.int64)
    for column in range(len(columns)):
        columns[column] = 0
    for i in range(len(A)):
        for column in range(len(columns)):
            columns[column] |= A[i, column] != 0.0

    # Each position is noted, and overwritten unless it is wanted. A branch here would be mispredicted.
    count = np.uint64(0)
    for column in range(len(columns)):
        is_wanted = np.uint64(columns[column])
        columns[count] = column
        count += is_wanted
    return columns[:count]


@inner
def assign(out: np.ndarray, A: np.ndarray) -> None:
    """Set `out` to A. Slice assignment does the same, but compiles and runs more slowly."""
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            out[i, j] = A[i, j]


@kernel
def gather(A: np.ndarray, rows: np.ndarray, columns: np.ndarray, less: np.ndarray) -> np.ndarray:
    """Return `A[rows][:, columns] − less`, several times faster than NumPy."""
    out = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        row = A[np.uint64(rows[i])]
        for j in range(len(columns)):
            out[i, j] = row[np.uint64(columns[j])] - less[j]
    return out


def square(G: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return `G[index][:, index]`."""
    return gather(G, index, index, np.zeros(len(index)))


def take(A: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return `A[:, columns]`."""
    return gather(A, np.arange(len(A)), columns, np.zeros(len(columns)))


@kernel
def sparse_product(W: np.ndarray, G: np.ndarray) -> np.ndarray:
    """Return W G for a W that is mostly zero."""
    out = np.empty((len(W), G.shape[1]))
    product(W, G, out)
    return out
