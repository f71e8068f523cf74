"""A whole transcriptome, a tall matrix, more threads, and plots of many cells."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np

import scrrr as sr
from tests.atlas import atlas, planted
from tests.benchmarks.everything import RRR_OPTIONS, drawn, two_embeddings
from tests.benchmarks.fits import our_cv, their_rrr_cv
from tests.benchmarks.timing import (
    cost_header,
    cost_row,
    duration,
    header,
    peak_bytes,
    ratio_header,
    ratio_row,
    row,
    seconds,
    size,
)
from tests.samples import arrays, as_mudata, prepared, with_gaps

PRODUCT = "`X.T @ Y` in SciPy"
N_PERMUTATIONS = 20


def wide():
    mdata = prepared("scala2020_phys_temp")
    mdata["rna"].var["highly_variable"] = True
    X, Y = arrays(mdata)
    mdata = as_mudata(type(mdata["rna"].X)(X), Y)
    our_cv(mdata)()  # which compiles the kernels for this kind of matrix
    ours = seconds(our_cv(mdata))
    peak = peak_bytes(our_cv(mdata))
    grids = {(2, 0.5): mdata.uns["srrr_cv"]["summary"]["penalty"].unique()}
    ratio_header()
    ratio_row(f"cross-validation, all 30,749 genes; peak {size(peak)}", ours, *their_rrr_cv(X, Y, grids, 1))


def correlated(n_cells=30_000, n_genes=3000):
    """Dense genes that share ten factors, so that the first screened set seldom holds a whole path."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n_cells, 10))
    X = (0.3 * factors @ rng.normal(size=(10, n_genes)) + rng.normal(size=(n_cells, n_genes))).astype(np.float32)
    Y = X[:, :20] @ rng.normal(size=(20, 2)) @ rng.normal(size=(2, 20)) / 4 + rng.normal(size=(n_cells, 20))
    sr.tl.cross_validate(as_mudata(X[:500], Y[:500]))  # compiles
    ours = seconds(partial(sr.tl.cross_validate, as_mudata(X, Y), n_jobs=1))
    X = X.astype(np.float64)
    cost_header()
    cost_row(f"default cross-validation, {n_cells:,} × {n_genes:,}", ours, "`X.T @ X`", seconds(lambda: X.T @ X))


def resampling_tools(mdata):
    return {
        "default cross-validation": partial(sr.tl.cross_validate, mdata),
        "100 bootstrap replicates": partial(sr.tl.bootstrap, mdata, n_boot=100),
        f"{N_PERMUTATIONS} permutations": partial(sr.tl.permutation_test, mdata, n_perms=N_PERMUTATIONS),
    }


def compile_kernels():
    mdata = atlas(30_000, 16_000)  # the fewest entries that make two blocks, roughly
    for options in *RRR_OPTIONS.values(), {}:
        sr.tl.sparse_rrr(mdata, **options)
    sr.tl.sparse_rrr(as_mudata(mdata["rna"].X, with_gaps(mdata["ephys"].X)), evaluate=False)
    sr.tl.cross_validate(mdata, n_folds=3)
    sr.tl.bootstrap(mdata, n_boot=8)


def tall(mdata):
    """Return the times of the resampling tools on one thread."""
    X = mdata["rna"].X
    Y = mdata["ephys"].X
    product = seconds(lambda: X.T @ Y)
    fit = partial(sr.tl.sparse_rrr, mdata, evaluate=False)
    memory = f"peak {size(peak_bytes(fit))} beside the matrix's {size(X.data.nbytes + X.indices.nbytes)}"
    found = mdata["rna"].var["srrr_selected"].iloc[planted(X.shape[1])].sum()

    cost_header()
    cost_row(f"bare fit; {found} of 20 planted genes; {memory}", seconds(fit), PRODUCT, product)
    for label, options in RRR_OPTIONS.items():
        cost_row(f"the same with `{label}`", seconds(partial(fit, key_added="other", **options)), PRODUCT, product)
    gaps = partial(sr.tl.sparse_rrr, as_mudata(X, with_gaps(Y)), evaluate=False)
    cost_row("the same with 20% of responses missing", seconds(gaps), PRODUCT, product)
    times = {}
    for work, tool in resampling_tools(mdata).items():
        times[work] = seconds(partial(tool, n_jobs=1))
        cost_row(work, times[work], PRODUCT, product)
    cost_row("each of those permutations", times[work] / N_PERMUTATIONS, PRODUCT, product)

    for adata in mdata.mod.values():
        adata.obs["cell_type"] = np.digitize(Y[:, 0], [-2, 0, 2]).astype(str)
        adata.strings_to_categoricals()
    ours = seconds(drawn(sr.pl.bibiplot, mdata, color="cell_type"))
    cost_row("`pl.bibiplot`, saved as PNG", ours, "two `scanpy.pl.embedding`", seconds(drawn(two_embeddings, mdata)))
    return times


def threads_row(work, tool, one=None):
    one = one or seconds(partial(tool, n_jobs=1))
    two = seconds(partial(tool, n_jobs=2))
    eight = seconds(partial(tool, n_jobs=8))
    row(work, duration(one), duration(two), f"{one / two:.2f}x", duration(eight))


def threads(mdata, times):
    header("work", "`n_jobs=1`", "`n_jobs=2`", "gain", "`n_jobs=8`")
    for work, tool in resampling_tools(mdata).items():
        threads_row(f"tall, {work}", tool, times[work])
    m1 = sr.tl.sparse_rrr(prepared("scala2020"), evaluate=False, copy=True)
    threads_row("M1, cross-validation repeated 10 times", partial(sr.tl.cross_validate, m1, n_repeats=10))
    threads_row("M1, 500 bootstrap replicates", partial(sr.tl.bootstrap, m1, n_boot=500))
    threads_row("M1, 200 permutations", partial(sr.tl.permutation_test, m1, n_perms=200))


def main(n_cells=200_000):
    plt.switch_backend("agg")
    compile_kernels()
    wide()
    correlated()
    mdata = atlas(n_cells, 20_000)
    threads(mdata, tall(mdata))
