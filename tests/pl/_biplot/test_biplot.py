import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from scipy import sparse

import scrrr as sr
from tests.data import every_matrix_type
from tests.results import analysed, dots, paired, quietly, reloaded, texts, tips


def embedded():
    adata = paired(p=20)["rna"]
    adata.obsm["X_mine"] = adata.X[:, :6] @ np.random.default_rng(0).normal(size=(6, 3))
    return adata


def assert_correlations(ax, X, adata, scores):
    """pandas correlates each pair in the cells that have both."""
    table = pd.DataFrame(X, columns=adata.var_names)[texts(ax.texts)].astype(float)
    expected = np.column_stack([table.corrwith(pd.Series(column)) for column in scores.T])
    np.testing.assert_allclose(tips(ax), 3 * expected, atol=1e-6)


@every_matrix_type
def test_any_embedding_with_gaps_in_the_data(as_type):
    adata = embedded()
    X = np.where(adata.X < 3, 0, adata.X)
    X[:20, 1] = X[5, 2] = adata.obsm["X_mine"][7] = np.nan
    adata.X = as_type(X)
    ax = sr.pl.biplot(adata, "mine", components=(1, 3), color="Gene1", show=False)
    assert_correlations(ax, X, adata, adata.obsm["X_mine"][:, [0, 2]])
    np.testing.assert_allclose(dots(ax)[0].std(axis=0), 1)


@pytest.mark.parametrize("as_type", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("dtype", "mean"), [(np.float32, 1e4), (np.int32, 6e4)])
def test_large_means_and_constant_columns(dtype, mean, as_type):
    adata = embedded()
    X = (adata.X + mean).astype(dtype)
    X[:, 18], X[:, 19] = 0, -65.3
    adata.X = as_type(X)
    assert_correlations(sr.pl.biplot(adata, "X_mine", variables=18, show=False), X, adata, adata.obsm["X_mine"][:, :2])
    assert not tips(sr.pl.biplot(adata, "mine", variables=["Gene18", "Gene19"], show=False)).any()


def test_pca_uses_its_own_genes_and_layer_also_when_backed(tmp_path):
    mdata = paired()
    rna = mdata["rna"]
    rna.layers["squares"] = rna.X**2
    rna.var["highly_variable"] = np.arange(60) % 2 == 0
    quietly(sc.pp.pca, rna, n_comps=3, layer="squares")  # scanpy prefers `use=`, and records the same
    for data in rna, reloaded(mdata, tmp_path / "a.h5mu", backed=True):
        ax = sr.pl.biplot(data, show=False)
        assert set(texts(ax.texts)) == set(rna.var_names[::2])
        assert_correlations(ax, rna.layers["squares"], rna, rna.obsm["X_pca"][:, :2].astype(float))
        assert ax.get_xlabel() == "PC 1"


def test_the_bibiplot_is_two_biplots():
    mdata = analysed()
    for mod, half in zip(mdata.mod, sr.pl.bibiplot(mdata, show=False), strict=True):
        for ax in (sr.pl.biplot(mdata, "srrr", mod=mod, show=False), sr.pl.biplot(mdata[mod], "srrr", show=False)):
            assert texts(ax.texts) == texts(half.texts)
            np.testing.assert_allclose(tips(ax), tips(half), atol=1e-6)
            np.testing.assert_allclose(dots(ax)[0], dots(half)[0], atol=1e-6)


def test_bad_input_is_refused():
    with pytest.raises(KeyError, match="Valid: 'mine', 'X_mine'"):
        sr.pl.biplot(embedded())
    with pytest.raises(KeyError, match="Valid: 'rna', 'ephys'"):
        sr.pl.biplot(analysed(), "srrr", mod="RNA")
    adata = embedded()
    adata.X[50, 4] = np.inf
    with pytest.raises(ValueError, match="'Gene4' are not finite"):
        sr.pl.biplot(adata, "mine")
    wide = paired(p=200)["rna"]
    wide.obsm["X_mine"] = wide.X[:, :2]
    with pytest.raises(ValueError, match="0 to 150 variables, not 200"):
        sr.pl.biplot(wide, "mine", variables=200)


def test_default_labels_reach_a_direction_that_has_few_and_weaker_variables():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(300, 2))
    many = scores[:, :1] + 0.3 * rng.normal(size=(300, 60))
    few = scores[:, 1:] + rng.normal(size=(300, 3))
    adata = AnnData(np.hstack([many, few, rng.normal(size=(300, 200))]), obsm={"X_mine": scores})
    assert {"60", "61", "62"} <= set(texts(sr.pl.biplot(adata, "mine", show=False).texts))


def test_pairs_of_an_embedding():
    adata = embedded()
    axes = sr.pl.biplot(adata, "mine", components=[(3, 1), (2, 3)], show=False)
    for ax, pair in zip(axes, [[2, 0], [1, 2]], strict=True):
        assert_correlations(ax, adata.X, adata, adata.obsm["X_mine"][:, pair])
    adata.obsm["X_wide"] = adata.X
    with pytest.raises(ValueError, match="up to 15 pairs of components, not 190"):
        sr.pl.biplot(adata, "wide", components="all")
