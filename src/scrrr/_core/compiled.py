"""What the compiled kernels share: their decorator, small products and a way to call LAPACK."""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

# Sums may be reordered, so that they vectorise. NaN and inf keep their meaning.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}

kernel = njit(cache=True, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
"""For functions that Python calls."""

inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
"""For functions that only kernels call. Every level of calls is optimised anew, so keep them shallow."""

for _name, _library in {"dgemm": "blas", "dpotrf": "lapack", "dpotrs": "lapack", "dsyevr": "lapack"}.items():
    binding.add_symbol(f"scrrr_{_name}", get_cython_function_address(f"scipy.linalg.cython_{_library}", _name))


@intrinsic(prefer_literal=True)
def lapack(_: Any, name: Any, arguments: Any) -> Any:
    """Call `lapack("dpotrf", (...))` in a kernel, and return its `info`. Give characters as `ord("L")`.

    numba's own `np.linalg` takes seconds to compile and cannot reuse a Cholesky factor.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        int32, pointers = ir.IntType(32), []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True):
            if isinstance(kind, types.Array):
                pointers.append(context.make_array(kind)(context, builder, value).data)
            else:
                scalar = builder.trunc(value, int32) if isinstance(kind, types.Integer) else value
                pointers.append(cgutils.alloca_once_value(builder, scalar))
        pointers.append(info := cgutils.alloca_once_value(builder, int32(0)))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, f"scrrr_{name.literal_value}")
        builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t) for pointer in pointers])
        return builder.load(info)

    return types.int32(name, arguments), generate


LOWER = ord("L")


@inner
def dots(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to A Bᵀ."""
    for i in range(A.shape[0]):
        for j in range(B.shape[0]):
            total = 0.0
            for k in range(A.shape[1]):
                total += A[i, k] * B[j, k]
            out[i, j] = total


@inner
def product(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to A B, at no cost for the zeros in A."""
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            out[i, j] = 0.0
    for k in range(A.shape[1]):
        for i in range(A.shape[0]):
            a = A[i, k]
            if a != 0.0:
                for j in range(B.shape[1]):
                    out[i, j] += a * B[k, j]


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
