"""Prepared data for the tests of the tools, and ways to compare their results."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

import scrrr as sr
from tests.data import read_paired

PAIRED_SETS = ["scala2020", "scala2020_phys_temp", "fuzik2016", "citeseq_pbmc", "nutrimouse", "yeast"]


def as_mudata(X, Y, genes=None, responses=None, **obs):
    cells = pd.Index([f"cell{i:04}" for i in range(X.shape[0])])
    genes = [f"gene{j}" for j in range(X.shape[1])] if genes is None else genes
    responses = [f"feature{j}" for j in range(Y.shape[1])] if responses is None else responses
    with warnings.catch_warnings(action="ignore"):  # of duplicate names, which some tests want
        rna = AnnData(X, pd.DataFrame(obs, index=cells), pd.DataFrame(index=genes))
        return MuData({"rna": rna, "ephys": AnnData(Y, pd.DataFrame(index=cells), pd.DataFrame(index=responses))})


def toy_arrays(n=90, p=160, q=6, rank=2, seed=0, filled=0.6):
    """Correlated genes with many zeros, of which the first eight drive the responses."""
    rng = np.random.default_rng(seed)
    X = np.abs(2 + rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))) * (rng.random((n, p)) < filled)
    X = X.astype(np.float32).astype(np.float64)
    B = rng.normal(size=(min(p, 8), rank)) @ rng.normal(size=(rank, q)) / 3
    return X, (X[:, :8] @ B + rng.normal(size=(n, q))) * rng.uniform(0.5, 20, q) + rng.normal(0, 30, q)


def toy(**options):
    return as_mudata(*toy_arrays(**options))


def with_gaps(Y, share=0.2, seed=1):
    return np.where(np.random.default_rng(seed).random(Y.shape) < share, np.nan, Y)


@cache
def _prepared(name):
    mdata = read_paired(name)
    x, y = mdata.mod
    if name == "yeast":
        x, y = "chip", "rna"
    elif name != "nutrimouse":
        marked = mdata["rna"].var.get("highly_variable")
        sr.pp.recipe_patchseq(mdata)
        if marked is not None:
            mdata["rna"].var["highly_variable"] = marked
    if name == "citeseq_pbmc":
        mdata[y].X = np.log1p(mdata[y].X)
    return mdata[x], mdata[y]


def prepared(name):
    """A real set, preprocessed, with its two modalities named "rna" and "ephys"."""
    with warnings.catch_warnings(action="ignore"):
        return MuData(dict(zip(["rna", "ephys"], (adata.copy() for adata in _prepared(name)), strict=True)))


def arrays(mdata):
    """Dense X and Y of the complete cells and the variable genes."""
    rna, ephys = mdata["rna"], mdata["ephys"]
    cells = rna.obs_names.intersection(ephys.obs_names[np.isfinite(ephys.X).all(1)], sort=False)
    X = rna.X[rna.obs_names.get_indexer(cells)][:, np.flatnonzero(rna.var.get("highly_variable", np.ones(rna.n_vars)))]
    return (X.toarray() if sparse.issparse(X) else X).astype(float), ephys.X[ephys.obs_names.get_indexer(cells)].astype(
        float
    )


def loadings(mdata, key="srrr"):
    """W among the candidate genes, and V."""
    rna = mdata["rna"]
    return rna.varm[key][np.flatnonzero(rna.var.get("highly_variable", np.ones(rna.n_vars)))], mdata["ephys"].varm[key]


def coefficients(mdata, key="srrr"):
    W, V = loadings(mdata, key)
    return W @ V.T


def snapshot(value):
    """A comparable picture of everything in a MuData, or in part of one."""
    if isinstance(value, MuData):
        return snapshot({"uns": dict(value.uns), "obs": value.obs, "mod": dict(value.mod)})
    if isinstance(value, AnnData):
        slots = {name: dict(getattr(value, name)) for name in ("uns", "obsm", "varm", "layers")}
        return snapshot(slots | {"X": value.X, "obs": value.obs, "var": value.var})
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, pd.DataFrame):
        return snapshot({"index": value.index.to_numpy()} | {name: v.to_numpy() for name, v in value.items()})
    values = np.asarray(value.toarray() if sparse.issparse(value) else value)
    return repr(values.tolist()) if values.size < 5000 or values.dtype.kind not in "fiu" else values.tobytes()
