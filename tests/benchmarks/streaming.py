"""Files that are larger than the memory which the process may take. Linux only.

As a script: `streaming.py FOLDER small` runs the size that the tests use.
"""

import io
import resource
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import h5py
import matplotlib.pyplot as plt
import mudata
import numpy as np
import psutil
from scipy import sparse

import scrrr as sr
from tests.atlas import atlas, atlas_arrays, planted
from tests.benchmarks.timing import duration, header, row, size
from tests.samples import as_mudata

GENES = 20_000
RESPONSES = 10
BATCH = 1250
"""Cells that are drawn and written at once."""


def write(path, n_cells, filled, *, counts=False):
    """Write cells batch by batch, so that they are never all in memory."""
    per_cell = int(GENES * filled)
    as_mudata(sparse.csr_matrix((n_cells, GENES), dtype=np.float32), np.zeros((n_cells, RESPONSES))).write(path)
    with h5py.File(path, "r+") as file:
        stored = file["mod/rna/X"]
        for name in list(stored):
            del stored[name]
        stored["indptr"] = np.arange(n_cells + 1) * per_cell
        data = stored.create_dataset("data", n_cells * per_cell, "f4")
        indices = stored.create_dataset("indices", n_cells * per_cell, "i4")
        for first in range(0, n_cells, BATCH):
            X, Y = atlas_arrays(BATCH, GENES, q=RESPONSES, filled=filled, seed=first)
            entries = slice(first * per_cell, (first + BATCH) * per_cell)
            data[entries] = as_counts(X) if counts else X.data
            indices[entries] = X.indices
            file["mod/ephys/X"][first : first + BATCH] = Y


def as_counts(X):
    """Round the values. Where the planted genes are detected they are high, which makes them variable genes."""
    level = np.full(GENES, 40, dtype=np.float32)
    level[planted(GENES)] = 200
    return np.ceil(X.data * level[X.indices])


def opened(path, how):
    if how == "backed":
        return mudata.read_h5mu(path, backed=True)
    file = h5py.File(path)
    X = anndata.experimental.read_elem_lazy(file["mod/rna/X"], chunks=(4 * BATCH, GENES))
    return as_mudata(X, file["mod/ephys/X"][:])


def measured(path, step):
    """Run a step. Describe its time, and how many times the file's size it read."""
    process = psutil.Process()
    start = time.perf_counter()
    read_before = process.io_counters().read_chars
    step()
    passes = (process.io_counters().read_chars - read_before) / Path(path).stat().st_size
    return f"{duration(time.perf_counter() - start)}, {passes:.1f} passes"


def load_compiled_code():
    mdata = atlas(500, 2000, q=RESPONSES)
    sr.tl.cross_validate(mdata, n_folds=2)
    sr.tl.sparse_rrr(mdata)


def cap_memory(n_bytes):
    resource.setrlimit(resource.RLIMIT_DATA, (n_bytes, n_bytes))


def peak_resident_bytes():
    """That of this process alone. `ru_maxrss` would start from the peak of its parent."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def planted_found(mdata):
    return f"{mdata['rna'].var['srrr_selected'].iloc[planted(GENES)].sum()} of 20"


def all_genes(path, allowance, how, scale):
    """Fit normalised values of all genes, with an allowance beyond what the interpreter holds."""
    load_compiled_code()
    mdata = opened(path, how)
    cap_memory(psutil.Process().memory_info().data + int(allowance))
    steps = [partial(sr.tl.sparse_rrr, mdata, evaluate=False), partial(sr.tl.cross_validate, mdata)]
    results = [measured(path, step) for step in steps[: 1 if scale == "small" else None]]
    row(how, *results, planted_found(mdata))


def counts_to_bibiplot(path, cap):
    """Do a whole analysis with default arguments, under a cap on all that the process holds."""
    cap_memory(int(cap))
    plt.switch_backend("agg")
    load_compiled_code()
    data = [opened(path, "backed")]

    def preprocess():
        data[0] = sr.pp.recipe_patchseq(data[0], copy=True)

    def draw():
        sr.pl.bibiplot(data[0], show=False)
        plt.savefig(io.BytesIO())

    steps = [preprocess, lambda: sr.tl.sparse_rrr(data[0]), lambda: sr.tl.cross_validate(data[0]), draw]
    results = [measured(path, step) for step in steps]
    row(*results, size(peak_resident_bytes()), planted_found(data[0]))


def in_new_process(function, *arguments):
    subprocess.run(
        [sys.executable, "-W", "ignore", "-m", __spec__.name, function.__name__, *map(str, arguments)], check=True
    )


def whole_transcriptome(path, scale):
    n_cells, allowance = (40_000, 500 * 2**20) if scale == "small" else (150_000, 2 * 2**30)
    write(path, n_cells, filled=0.1)
    assert path.stat().st_size > allowance
    tools = ["`tl.sparse_rrr`"] if scale == "small" else ["`tl.sparse_rrr`", "`tl.cross_validate`"]
    title = f"{n_cells:,} cells, {size(path.stat().st_size)}; {size(allowance)} allowed beyond the interpreter"
    header(title, *tools, "planted genes found")
    for how in "backed", "Dask":
        in_new_process(all_genes, path, allowance, how, scale)


def million_cells(path, n_cells=1_000_000, filled=0.028):
    write(path, n_cells, filled, counts=True)
    print(f"\n{n_cells:,} cells of counts in a backed file of {size(path.stat().st_size)}, under a cap of 4 GiB:")
    header("`pp.recipe_patchseq`", "`tl.sparse_rrr`", "`tl.cross_validate`", "`pl.bibiplot`", "peak", "planted genes")
    in_new_process(counts_to_bibiplot, path, 4 * 2**30)


def main(folder=None, scale="large"):
    with TemporaryDirectory(dir=folder) as scratch, warnings.catch_warnings(action="ignore"):
        path = Path(scratch, "atlas.h5mu")
        whole_transcriptome(path, scale)
        if scale != "small":
            million_cells(path)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (all_genes, counts_to_bibiplot)}
    if sys.argv[1:] and sys.argv[1] in parts:
        parts[sys.argv[1]](*sys.argv[2:])
    else:
        main(*sys.argv[1:])
