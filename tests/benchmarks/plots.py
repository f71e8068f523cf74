"""Time each plot, from the call to a saved PNG, beside scanpy's two scatter plots of the same cells."""

import io
from functools import partial

import matplotlib.pyplot as plt
import scanpy as sc

import scrrr as sr
from tests.benchmarks.timing import duration, header, row, seconds
from tests.results import paired


def save(plot, *arguments, **options):
    plot(*arguments, **options)
    plt.savefig(io.BytesIO(), dpi=150)
    plt.close()


def two_embeddings(mdata, color):
    _, axes = plt.subplots(1, 2, figsize=(11, 5))
    for ax, adata in zip(axes, mdata.mod.values(), strict=True):
        sc.pl.embedding(adata, "srrr", color=color, ax=ax, show=False)


def times(n_cells):
    mdata = paired(n_cells, 100, responses=[f"feature {j}" for j in range(16)])
    for adata in mdata.mod.values():
        adata.obs["kind"] = mdata["rna"].obs["kind"].astype("category")
        adata.obs["level"] = mdata["rna"].X[:, 0]
    sr.tl.sparse_rrr(mdata, n_genes=12)
    sr.tl.bootstrap(mdata, n_boot=10)
    sr.tl.cross_validate(mdata, n_folds=3)
    plots = {}
    for color, by in ("kind", "a category"), ("level", "a number"):
        plots[f"`pl.bibiplot`, by {by}"] = partial(sr.pl.bibiplot, mdata, color=color, show=False)
        plots[f"two `sc.pl.embedding`, by {by}"] = partial(two_embeddings, mdata, color)
    plots["`pl.biplot`, of an `obsm` key"] = partial(sr.pl.biplot, mdata["rna"], "srrr", show=False)
    for name in "cross_validation", "path", "stability", "loadings", "coefficients", "prediction":
        plots[f"`pl.{name}`"] = partial(getattr(sr.pl, name), mdata, show=False)
    return {name: seconds(partial(save, plot), budget=0.5) for name, plot in plots.items()}


def main():
    plt.switch_backend("agg")
    columns = {f"{n:,} cells": times(n) for n in (2_000, 20_000, 200_000)}
    header("plot", *columns)
    for name in next(iter(columns.values())):
        row(name, *(duration(column[name]) for column in columns.values()))


if __name__ == "__main__":
    main()
