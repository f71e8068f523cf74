"""Time and peak memory of every public function, on a usual and a tenfold input, dense and sparse.

The peers of the fits are in `fits`, and those of projection pursuit in `pursuit`. `pl.explore` is in `files`.
"""

import io
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import scanpy as sc
from scipy import sparse
from sklearn.cross_decomposition import PLSRegression
from sklearn.preprocessing import quantile_transform

import scrrr as sr
from tests.benchmarks.timing import duration, header, peak_bytes, row, seconds, size

GENES = 5000
INPUTS = {
    "1,000 cells, sparse": (1000, sparse.csr_matrix),
    "10,000 cells, sparse": (10_000, sparse.csr_matrix),
    "10,000 cells, dense": (10_000, np.asarray),
}
RRR_OPTIONS = {
    'selection="forward"': {"selection": "forward"},
    'loss="huber"': {"loss": "huber"},
    "n_responses=6": {"n_responses": 6},
}
ONE = {"n_jobs": 1}
TOOLS = {
    "sparse_cca": {},
    "sparse_bottleneck": {},
    "cross_validate": ONE,
    "bootstrap": ONE,
    "permutation_test": ONE,
    "gene_significance": ONE,
    "evaluate": ONE,
    "projection_pursuit": {},
    "pursuit_density": {},
}


def simulated(n_cells, form):
    mdata = sr.datasets.simulate_patchseq(n_cells, GENES)
    counts = mdata["rna"].X.toarray()
    counts[:, ~mdata["rna"].var["true_gene"].to_numpy()] *= np.random.default_rng(0).random((n_cells, GENES - 20)) < 0.3
    mdata["rna"].X = form(counts)
    mdata["ephys"].obs["cell_type"] = mdata["rna"].obs["cell_type"]
    return mdata


def drawn(plot, *arguments, **options):
    def draw():
        plot(*arguments, show=False, **options)
        plt.savefig(io.BytesIO(), dpi=150)
        plt.close()

    return draw


def scanpy_recipe(adata):
    adata = adata.copy()
    sc.pp.normalize_total(adata, target_sum=1e6)
    sc.pp.log1p(adata, base=2)
    sc.pp.highly_variable_genes(adata, n_top_genes=1000)


def two_embeddings(mdata, show):
    for ax, adata in zip(plt.subplots(1, 2, figsize=(11, 5))[1], mdata.mod.values(), strict=True):
        sc.pl.embedding(adata, "srrr", color="cell_type", ax=ax, show=show)


def calls(raw):
    """Yield each name and call. Later calls read the results of earlier ones."""
    counts, table = raw["rna"], raw["rna"].to_df().T
    yield (
        "`pp.pair`",
        partial(sr.pp.pair, rna=counts if sparse.issparse(counts.X) else table, ephys=raw["ephys"].to_df()),
    )
    yield "`pp.select_genes`", partial(sr.pp.select_genes, counts)
    yield "`pp.recipe_patchseq`", partial(sr.pp.recipe_patchseq, counts, copy=True)
    yield "*peer: scanpy's three steps*", partial(scanpy_recipe, counts)
    yield "`pp.recipe_pursuit`", partial(sr.pp.recipe_pursuit, counts, copy=True)
    yield "`pp.quantile_normalize`", partial(sr.pp.quantile_normalize, counts, copy=True)
    yield "*peer: scikit-learn's `quantile_transform`*", partial(quantile_transform, counts.X, axis=1)
    mdata = sr.pp.recipe_patchseq(raw, copy=True)
    rna = mdata["rna"]
    for label, options in RRR_OPTIONS.items():
        yield f"`tl.sparse_rrr({label})`", partial(sr.tl.sparse_rrr, mdata, **options)
    yield "`tl.sparse_rrr(evaluate=False)`", partial(sr.tl.sparse_rrr, mdata, evaluate=False)
    yield "`tl.sparse_rrr`", partial(sr.tl.sparse_rrr, mdata)
    for name, options in TOOLS.items():
        yield f"`tl.{name}`", partial(getattr(sr.tl, name), mdata, **options)
    yield "*peer: `scanpy.pp.pca` alone*", partial(sc.pp.pca, rna, n_comps=30)
    yield "`tl.project`, from counts", partial(sr.tl.project, counts, mdata)
    yield "`get.prediction`, from counts", partial(sr.get.prediction, mdata, counts)
    yield "`get.prediction_interval`, from counts", partial(sr.get.prediction_interval, mdata, counts)
    for name in "genes", "responses", "coefficients", "performance", "model":
        yield f"`get.{name}`", partial(getattr(sr.get, name), mdata)
    X, Y = rna.X[:, rna.var["highly_variable"].to_numpy()], mdata["ephys"].X
    yield "`SparseRRR`, fit and predict", lambda: sr.SparseRRR().fit(X, Y).predict(X)
    X = X.toarray() if sparse.issparse(X) else X
    yield "*peer: `PLSRegression`*", lambda: PLSRegression(2).fit(X, Y).predict(X)
    yield "`pl.bibiplot`", drawn(sr.pl.bibiplot, mdata, color="cell_type")
    yield "*peer: two `scanpy.pl.embedding`*", drawn(two_embeddings, mdata)
    for name in sorted(set(sr.pl.__all__) - {"bibiplot", "explore"}):
        colored = {"color": "cell_type"} if name in ("biplot", "compare_projections", "prediction") else {}
        yield f"`pl.{name}`", drawn(getattr(sr.pl, name), mdata, **colored)


def measured(raw):
    """Peak memory goes first, so that the timed run finds everything loaded."""
    results = {}
    for name, call in calls(raw):
        peak = peak_bytes(call)
        results[name] = f"{duration(seconds(call, 0.3))}, {size(peak)}"
    return results


def main():
    plt.switch_backend("agg")
    for _, call in calls(simulated(200, sparse.csr_matrix)):
        call()
    columns = {name: measured(simulated(*shape)) for name, shape in INPUTS.items()}
    header("function", *columns)
    for name in next(iter(columns.values())):
        row(name, *(column[name] for column in columns.values()))
