"""Real data for tests and benchmarks, and the matrix types that every function must take."""

import os
import warnings
from pathlib import Path

import anndata
import dask.array as da
import mudata
import numpy as np
import pytest
from scipy import sparse


def data_path(*parts):
    """A path below the folder in `SCRRR_TEST_DATA`. Without that variable, skip the test."""
    if not os.environ.get("SCRRR_TEST_DATA"):
        pytest.skip("SCRRR_TEST_DATA is not set")
    return Path(os.environ["SCRRR_TEST_DATA"]).resolve().joinpath(*parts)


def expected_path(name):
    """A table of published results, which lie beside the data."""
    return data_path().parent / "expected" / name


def read_paired(name):
    with warnings.catch_warnings(action="ignore"):  # some sets have duplicate gene names
        return mudata.read_h5mu(data_path("paired", f"{name}.h5mu"))


def read_pbmc(name):
    with warnings.catch_warnings(action="ignore"):
        return anndata.read_h5ad(data_path("pbmc", f"{name}.h5ad"))


def _dask_dense(X):
    return da.from_array(np.asarray(X), chunks=(len(X) // 3 + 1, X.shape[1] // 2 + 1))


def _dask_sparse(X):
    return da.from_array(np.asarray(X), chunks=(len(X) // 3 + 1, -1)).map_blocks(sparse.csr_matrix)


IN_MEMORY = {"dense": np.asarray, "csr": sparse.csr_matrix, "csc": sparse.csc_array}
MATRIX_TYPES = IN_MEMORY | {"dask_dense": _dask_dense, "dask_sparse": _dask_sparse}
every_matrix_type = pytest.mark.parametrize("as_type", MATRIX_TYPES.values(), ids=MATRIX_TYPES)
