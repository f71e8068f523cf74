"""A whole transcriptome, a tall matrix, and plots of many cells."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np

import scrrr as sr
from tests.atlas import atlas, planted
from tests.benchmarks import peers
from tests.benchmarks.everything import drawn, two_embeddings
from tests.benchmarks.fits import WARM, default_grid, ours_cv, ten_folds
from tests.benchmarks.timing import limit_header, limit_row, peak_bytes, ratio_header, ratio_row, seconds, size
from tests.samples import arrays, as_mudata, prepared


def wide():
    mdata = prepared("scala2020_phys_temp")
    mdata["rna"].var["highly_variable"] = True
    X, Y = arrays(mdata)
    mdata = as_mudata(type(mdata["rna"].X)(X), Y)
    grid, peak = default_grid(mdata), peak_bytes(ours_cv(mdata))
    theirs = seconds(partial(peers.cross_validate, X, Y, ten_folds(X), grid, peers.warm_step))
    ratio_header()
    ratio_row(f"cross-validation, all 30,749 genes; peak {size(peak)}", seconds(ours_cv(mdata)), WARM, theirs, 20)


def tall():
    mdata = atlas(200_000, 20_000)
    X, Y, fit = mdata["rna"].X, mdata["ephys"].X, partial(sr.tl.sparse_rrr, mdata)
    peak, own, one = peak_bytes(fit), X.data.nbytes + X.indices.nbytes, seconds(fit, 5)
    found = mdata["rna"].var["srrr_selected"].iloc[planted(20_000)].sum()
    work = f"fit; {found} of 20 planted genes; peak {size(peak)} beside the matrix's {size(own)}"
    limit_header()
    limit_row(work, one, "`X.T @ Y` in SciPy", seconds(lambda: X.T @ Y), 10)
    for threads, n_jobs in ("one thread", 1), ("the default two threads", None):
        ours = seconds(partial(sr.tl.cross_validate, mdata, n_jobs=n_jobs), 15)
        limit_row(f"cross-validation, {threads}", ours, "one fit", one, 5)
    for adata in mdata.mod.values():
        adata.obs["cell_type"] = np.digitize(Y[:, 0], [-2, 0, 2]).astype(str)
        adata.strings_to_categoricals()
    ours, theirs = seconds(drawn(sr.pl.bibiplot, mdata, color="cell_type")), seconds(drawn(two_embeddings, mdata))
    limit_row("`pl.bibiplot`, saved as PNG", ours, "two `scanpy.pl.embedding`", theirs, 1)


def main():
    plt.switch_backend("agg")
    wide()
    tall()
