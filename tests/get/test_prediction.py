import warnings

import mudata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from numpy.testing import assert_allclose

import scrrr as sr
from tests.benchmarks import peers
from tests.data import every_matrix_type, read_paired
from tests.samples import as_mudata, snapshot, toy_arrays


@pytest.fixture(scope="module")
def simulated():
    """A fit to 250 cells, and the counts of 50 more."""
    mdata = sr.datasets.simulate_patchseq(n_genes=400)
    new, mdata = mdata["rna"][250:].copy(), mdata[:250].copy()
    sr.pp.recipe_patchseq(mdata)
    sr.tl.sparse_rrr(mdata)
    return mdata, new


def per_million(counts):
    X = counts.X.toarray()
    return X / X.sum(axis=1, keepdims=True) * 1e6


@every_matrix_type
def test_equals_the_papers_algorithm_in_original_units(as_type):
    X, Y = toy_arrays()
    mdata = sr.tl.sparse_rrr(as_mudata(X[:60], Y[:60]), penalty=0.5, copy=True)
    W, V = peers.fit(X[:60], Y[:60], 2, 0.5, 0.5, peers.cold_step)
    expected = peers.standardise(X, slice(60)) @ W @ V.T * Y[:60].std(0) + Y[:60].mean(0)
    query = as_mudata(as_type(X), Y)["rna"]
    predicted = sr.get.prediction(mdata, query)
    assert predicted.index.equals(query.obs_names)
    assert predicted.columns.equals(mdata["ephys"].var_names)
    assert_allclose(predicted, expected, atol=1e-6)
    assert_allclose(sr.get.prediction(mdata), expected[:60], atol=1e-6)


def test_one_cell_alone_in_any_gene_order_from_a_reloaded_file(simulated, tmp_path):
    simulated[0].write(tmp_path / "fit.h5mu")
    mdata = mudata.read_h5mu(tmp_path / "fit.h5mu")
    rna, selected = mdata["rna"], mdata["rna"].var["srrr_selected"].to_numpy()
    for cell in range(0, 250, 10):
        for genes in np.arange(400)[::-1], selected:
            part = rna[:, genes].copy()[[cell]].copy()
            for query in part, AnnData(part.X, var=part.var[[]]):
                sr.tl.project(query, mdata)
                assert_allclose(query.obsm["X_srrr"], rna.obsm["X_srrr"][[cell]], atol=1e-5)


def test_raw_counts_are_normalised_like_the_fitted_cells(simulated):
    mdata, new = simulated
    before, expected = (
        snapshot(new),
        sr.get.prediction(mdata, AnnData(np.log2(1 + per_million(new)), new.obs, new.var)),
    )
    assert_allclose(sr.get.prediction(mdata, new), expected, rtol=1e-4)
    assert snapshot(new) == before


TRANSFORMS = {
    "natural log": np.log1p,
    "log10": lambda X: np.log10(1 + X),
    "no log": lambda X: X,
    "per 10,000": lambda X: np.log2(1 + X / 100),
    "scaled": lambda X: peers.standardise(np.log2(1 + X)),
}


@pytest.mark.parametrize("cells", [1, 50])
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_other_preprocessing_is_refused(simulated, transform, cells):
    mdata, new = simulated
    query = AnnData(transform(per_million(new)), var=new.var)[:cells].copy()
    for tool in lambda: sr.get.prediction(mdata, query), lambda: sr.tl.project(query, mdata):
        with pytest.raises(ValueError, match="not preprocessed like"):
            tool()
    assert not query.obsm
    assert sr.get.prediction(mdata, query, check=False).shape == (cells, 12)


def test_raw_counts_are_refused_where_the_preprocessing_is_unknown():
    mdata = sr.datasets.simulate_patchseq(n_genes=100)
    query = mdata["rna"].copy()
    sc.pp.log1p(mdata["rna"])
    sr.tl.sparse_rrr(mdata)
    with pytest.raises(ValueError, match="raw counts"):
        sr.get.prediction(mdata, query)


def test_missing_and_broken_genes_are_named(simulated):
    mdata, new = simulated
    gene = sr.get.genes(mdata).index[0]
    with pytest.raises(KeyError, match=f"lacks 1 of the 20 .*'{gene}'"):
        sr.get.prediction(mdata, new[:, new.var_names != gene])
    broken = AnnData(np.where(new.var_names == gene, np.nan, np.log2(1 + per_million(new))), var=new.var)
    with pytest.raises(ValueError, match=f"NaN or infinite values in '{gene}'"):
        sr.get.prediction(mdata, broken)


def test_covariates_of_the_query_are_taken_into_account():
    (X, Y), batch = toy_arrays(), np.arange(90) % 2
    mdata = as_mudata(X + batch[:, None], Y + 40 * batch[:, None], batch=pd.Categorical(batch))
    sr.tl.sparse_rrr(mdata, covariates="batch")
    predicted = sr.get.prediction(mdata, mdata["rna"][::-1])
    assert_allclose(predicted[::-1], sr.get.prediction(mdata))
    assert_allclose(predicted[::-1][batch == 1].mean(), mdata["ephys"].X[batch == 1].mean(0))


def test_m1_predicts_the_order_of_spike_widths_at_body_temperature():
    m1, warm = read_paired("scala2020"), read_paired("scala2020_phys_temp")
    sr.pp.recipe_patchseq(m1)
    sr.tl.sparse_rrr(m1, mask_var=m1["rna"].var_names.isin(warm["rna"].var_names))
    predicted, observed = sr.get.prediction(m1, warm["rna"]), warm["ephys"].to_df()
    with warnings.catch_warnings(action="ignore"):
        width = [table.filter(like="AP width").iloc[:, 0] for table in (predicted, observed)]
    assert width[0].corr(width[1], method="spearman") > 0.6
    sr.pp.recipe_patchseq(warm)  # over 30 times the genes, so its own depths would mislead
    assert_allclose(sr.get.prediction(m1, warm), predicted, rtol=1e-5)
    del warm["rna"].layers["counts"]
    with pytest.raises(ValueError, match="not preprocessed like"):
        sr.get.prediction(m1, warm)
