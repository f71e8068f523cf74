"""Scaling cells to one depth, and taking logarithms."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from .._matrix.matrix import is_dask
from .._utils.compilation import kernel
from .entries import Entries


def result_dtype(source: Any) -> type:
    """Return the type of normalised values: single precision, as in scanpy, unless the data has double."""
    return np.float64 if source.dtype == np.float64 else np.float32


def log_normalised(source: Any, target_sum: float) -> Any:
    """Return log2(1 + counts scaled to `target_sum` per cell), as a new matrix. A Dask array stays lazy."""
    dtype = result_dtype(source)
    if is_dask(source):
        from dask.array.utils import meta_from_array

        whole_cells = source.rechunk({1: -1})
        return whole_cells.map_blocks(log_normalised, target_sum, meta=meta_from_array(source).astype(dtype))

    result = _canonical_copy(source, dtype)
    entries = Entries.of(result)
    _scale_cells(entries.values, entries.starts, entries.depths(), float(target_sum))
    np.log1p(entries.values, out=entries.values)
    np.divide(entries.values, math.log(2), out=entries.values)
    return type(source)(result) if sparse.issparse(source) else result


def _canonical_copy(source: Any, dtype: type) -> Any:
    """Return a copy with each cell's entries together: dense, or CSR without duplicate entries or stored zeros."""
    if not sparse.issparse(source):
        return np.array(source, dtype=dtype, order="C")
    result = sparse.csr_array(source, dtype=dtype, copy=True)
    result.sum_duplicates()
    if not result.data.all():
        result.eliminate_zeros()
    return result


@kernel
def _scale_cells(values: np.ndarray, starts: np.ndarray, depths: np.ndarray, target_sum: float) -> None:
    """Scale each cell to `target_sum`, in place. An empty cell stays zero."""
    for cell, depth in enumerate(depths):
        factor = target_sum / depth if depth > 0 else 0.0
        for entry in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            values[entry] *= factor
