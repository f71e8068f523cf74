"""Fit a file that is larger than the memory which the process may take: backed, and through Dask. Linux only.

Arguments: a folder for the file, and `small` for the size that the tests use.
"""

import os
import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import dask
import h5py
import mudata
import numpy as np
import psutil
from scipy import sparse

import scrrr as sr
from tests.atlas import atlas, atlas_arrays, planted
from tests.benchmarks.timing import duration, header, row, size
from tests.samples import as_mudata

GENES, BATCH = 20_000, 1250


def write(path, n_batches):
    """Write cells batch by batch, so that they are never all in memory."""
    n = n_batches * BATCH
    as_mudata(sparse.csr_matrix((n, GENES), dtype=np.float32), np.zeros((n, 10))).write(path)
    with h5py.File(path, "r+") as file:
        stored, count = file["mod/rna/X"], BATCH * GENES // 10
        for name in list(stored):
            del stored[name]
        stored["indptr"] = np.arange(n + 1) * (count // BATCH)
        data, indices = (
            stored.create_dataset(*part)
            for part in [("data", count * n_batches, "f4"), ("indices", count * n_batches, "i4")]
        )
        for seed in range(n_batches):
            X, Y = atlas_arrays(BATCH, GENES, q=10, filled=0.1, seed=seed)
            entries = slice(seed * count, (seed + 1) * count)
            data[entries], indices[entries] = X.data, X.indices
            file["mod/ephys/X"][seed * BATCH : (seed + 1) * BATCH] = Y


def through_dask(path):
    file = h5py.File(path)
    X = anndata.experimental.read_elem_lazy(file["mod/rna/X"], chunks=(BATCH, GENES))
    return as_mudata(X, file["mod/ephys/X"][:])


def run(path, allowance, name, *tools):
    sr.tl.cross_validate(warm_up := atlas(500, 2000, q=10), n_folds=2)  # loads the compiled code
    sr.tl.sparse_rrr(warm_up)
    mdata = mudata.read_h5mu(path, backed=True) if name == "backed" else through_dask(path)
    limit = psutil.Process().memory_info().data + int(allowance)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    times = [time.perf_counter()]
    for tool in tools:
        getattr(sr.tl, tool)(mdata)
        times.append(time.perf_counter())
    found = mdata["rna"].var["srrr_selected"].iloc[planted(GENES)].sum()
    row(name, *map(duration, np.diff(times)), f"{found} of 20")


def main(folder=None, scale="large", names=("backed", "Dask")):
    n_batches, allowance = (32, 500 * 2**20) if scale == "small" else (160, 2 * 2**30)
    tools = ["sparse_rrr"] if scale == "small" else ["sparse_rrr", "cross_validate"]
    with TemporaryDirectory(dir=folder) as scratch, warnings.catch_warnings(action="ignore"):
        write(path := Path(scratch, "atlas.h5mu"), n_batches)
        assert path.stat().st_size > allowance
        sizes = f"{size(path.stat().st_size)} file; {size(allowance)} allowed beyond the interpreter"
        header(sizes, *tools, "planted genes found")
        for name in names:
            command = [sys.executable, "-W", "ignore", "-m", __spec__.name, "--limited", path, str(allowance), name]
            subprocess.run([*command, *tools], check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})


if __name__ == "__main__":
    if sys.argv[1:2] == ["--limited"]:
        with dask.config.set(num_workers=2):
            run(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
