import anndata
import numpy as np
import pytest
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st

import scrrr as sr
from tests.data import every_matrix_type, read_paired
from tests.samples import as_mudata, snapshot


def reads(seed=0, n=60, p=80):
    rng = np.random.default_rng(seed)
    return rng.poisson(rng.gamma(0.5, rng.uniform(20, 900, p), (n, p)))


def by_threshold(X, n_top, threshold):
    """The published rule: shift the curve by bisection until `n_top` genes lie above it."""
    d, m = np.zeros(X.shape[1]), np.full(X.shape[1], np.nan)
    for j, gene in enumerate(X.T):
        if (gene > threshold).sum() >= 10:
            d[j], m[j] = np.mean(gene <= threshold), np.log2(gene[gene > threshold].astype(float)).mean()
    low, high = -30, 30
    for _ in range(60):
        b = (low + high) / 2
        passing = d > np.exp(-1.5 * (m - b)) + 0.02
        if passing.sum() == n_top:
            break
        low, high = (b, high) if passing.sum() > n_top else (low, b)
    return passing


def selected(X, **options):
    return sr.pp.select_genes(AnnData(X), copy=True, **options).var["highly_variable"].to_numpy()


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 1000), st.integers(1, 79), st.sampled_from([("reads", 32), ("umis", 0)]))
def test_follows_the_published_rule(seed, n_top, kind):
    X = reads(seed)
    np.testing.assert_array_equal(selected(X, n_top_genes=n_top, counts=kind[0]), by_threshold(X, n_top, kind[1]))


@pytest.mark.parametrize(("name", "threshold"), [("scala2020_phys_temp", 32), ("fuzik2016", 0)])
def test_real_counts(name, threshold):
    X = read_paired(name)["rna"].X[:, :6000]
    np.testing.assert_array_equal(selected(X, n_top_genes=300), by_threshold(X.toarray(), 300, threshold))


@every_matrix_type
@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
def test_every_matrix_type(as_type, dtype):
    X = reads()
    X[::2, 0] = 60_000
    np.testing.assert_array_equal(selected(as_type(X.astype(dtype)), n_top_genes=9), by_threshold(X, 9, 32))


def test_a_backed_file(tmp_path):
    AnnData(reads()).write_h5ad(tmp_path / "rna.h5ad")
    backed = anndata.read_h5ad(tmp_path / "rna.h5ad", backed="r")
    sr.pp.select_genes(backed, n_top_genes=9)
    backed.file.close()
    np.testing.assert_array_equal(backed.var["highly_variable"], by_threshold(reads(), 9, 32))


def test_constant_and_rare_genes_are_not_ranked():
    X = reads()
    X[:, :3] = 0, 5000, 0
    X[0, 2] = 60_000
    assert not selected(X, n_top_genes=79)[:3].any()
    assert selected(X, n_top_genes=80).all()


def test_minimum_mean():
    X = reads()
    high = X.mean(axis=0) > 200
    np.testing.assert_array_equal(selected(X, n_top_genes=None, min_mean=200), high)
    np.testing.assert_array_equal(selected(X, n_top_genes=5, min_mean=200), by_threshold(X * high, 5, 32))


def test_duplicate_gene_names():
    mdata = as_mudata(reads(), np.ones((60, 1)), genes=["a", "b"] * 40, responses=["a"])
    sr.pp.select_genes(mdata, n_top_genes=9)
    np.testing.assert_array_equal(mdata["rna"].var["highly_variable"], by_threshold(reads(), 9, 32))


def test_after_the_recipe_it_uses_its_counts_and_their_kind():
    adata = AnnData(reads())
    sr.pp.recipe_patchseq(adata, counts="umis")
    sr.pp.select_genes(adata, n_top_genes=9)
    np.testing.assert_array_equal(adata.var["highly_variable"], by_threshold(reads(), 9, 0))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"x": "RNA"}, KeyError, "Valid: 'rna', 'ephys'"),
        ({"layer": "raw"}, KeyError, "Unknown layer"),
        ({"counts": "umi"}, ValueError, "Valid: .*'umis'"),
        ({"n_top_genes": 0}, ValueError, "at least 1"),
        ({"min_mean": -1}, ValueError, "at least 0"),
        ({"min_mean": 1e9}, ValueError, "No gene passes"),
    ],
)
def test_errors_leave_the_data_as_it_was(options, error, message):
    mdata = as_mudata(reads(), np.ones((60, 1)))
    before = snapshot(mdata)
    with pytest.raises(error, match=message):
        sr.pp.select_genes(mdata, **options)
    assert snapshot(mdata) == before
