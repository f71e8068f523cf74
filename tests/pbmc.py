"""Labelled blood cells under both preprocessings, and the accuracy of a view of them."""

import warnings
from functools import cache

import numpy as np
import scanpy as sc
from anndata import AnnData
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import scrrr as sr
from tests.data import read_pbmc

SETS = ["ding2019_celseq2", "ding2019_dropseq", "pbmc3k", "pbmc68k_reduced"]
PREPROCESSINGS = ["log", "quantile"]


def counts(name):
    if name != "pbmc68k_reduced":
        return read_pbmc(name)
    adata = sc.datasets.pbmc68k_reduced()  # its `raw` holds log(1 + counts per 10,000)
    depth = adata.obs[["n_counts"]].to_numpy()
    obs = adata.obs[["bulk_labels"]].set_axis(["cell_type"], axis=1)
    return AnnData(np.round(np.expm1(adata.raw.X.toarray()) * depth / 1e4), obs, adata.var[[]])


@cache
def _preprocessed(name, how):
    with warnings.catch_warnings(action="ignore"):
        adata = counts(name)
        if how == "quantile":
            return sr.pp.recipe_pursuit(adata, copy=True)
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
        if adata.n_vars > 2000:
            sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
        return adata


def preprocessed(name, how):
    return _preprocessed(name, how).copy()


def principal_components(adata, count):
    return sc.pp.pca(adata.X.astype(float), n_comps=count, dtype="float64")


def accuracy(scores, adata):
    """15 nearest neighbours, in 5 folds."""
    with warnings.catch_warnings(action="ignore"):
        return cross_val_score(KNeighborsClassifier(15), scores, adata.obs["cell_type"].astype(str), cv=5).mean()
