import logging
import warnings

import anndata
import dask.array as da
import mudata
import numpy as np
import pytest
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import scrrr as sr
from tests.data import every_matrix_type, read_paired, read_pbmc
from tests.samples import as_mudata, snapshot

UMIS = np.random.default_rng(0).poisson(np.linspace(0.2, 3, 30), (40, 30))
READS = UMIS * 70


def slow(X, target=None):
    X = X.astype(float)
    target = target or np.median([cell.sum() for cell in X if cell.any()])
    return np.array([np.log2(1 + cell / cell.sum() * target) if cell.any() else cell for cell in X])


def dense(X):
    X = X.compute() if isinstance(X, da.Array) else X
    return X.toarray() if sparse.issparse(X) else X


def sample(X=READS, **options):
    return as_mudata(X.copy(), np.ones((40, 1)), **options)


@every_matrix_type
@pytest.mark.parametrize(("X", "target", "dtype"), [(READS, 1e6, np.int32), (UMIS, None, np.float64)])
def test_every_matrix_type(as_type, X, target, dtype, caplog):
    X = X.astype(dtype)
    X[3] = 0
    source = as_type(X.copy())
    mdata = as_mudata(source, np.ones((40, 1)))
    sr.pp.recipe_patchseq(mdata, n_top_genes=5)
    rna = mdata["rna"]
    np.testing.assert_allclose(dense(rna.X), slow(X, target), rtol=1e-6)
    for counts in source, rna.layers["counts"]:
        np.testing.assert_array_equal(dense(counts), X)
    assert (sparse.issparse(rna.X), isinstance(rna.X, da.Array)) == (
        sparse.issparse(source),
        isinstance(source, da.Array),
    )
    expected = sr.pp.select_genes(AnnData(X), n_top_genes=5, copy=True).var["highly_variable"]
    assert list(rna.var["highly_variable"]) == list(expected)
    assert "no counts, and stay zero: 'cell0003'" in caplog.text


@pytest.mark.parametrize("chunk_type", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_lazy_chunks_with_empty_cells(chunk_type):
    X = READS * (np.arange(40) % 2)[:, None]
    X[:10] = 0
    adata = AnnData(da.from_array(X, chunks=(10, 20)).map_blocks(chunk_type))
    sr.pp.recipe_patchseq(adata)
    np.testing.assert_allclose(dense(adata.X), slow(X, 1e6), rtol=1e-6)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(arrays(np.uint16, (4, 5)).filter(np.any), st.sampled_from([("reads", 1e6), ("umis", None)]))
def test_any_counts(X, kind):
    result = sr.pp.recipe_patchseq(AnnData(X), counts=kind[0], copy=True)
    np.testing.assert_allclose(result.X, slow(X, kind[1]), rtol=1e-5)
    assert result.var["highly_variable"].all()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("scala2020", "reads"),
        ("scala2020_phys_temp", "reads"),
        ("fuzik2016", "umis"),
        ("citeseq_pbmc", "umis"),
        ("ding2019_celseq2", "umis"),
    ],
)
def test_real_counts(name, kind, caplog):
    caplog.set_level(logging.INFO, "scrrr")
    X = (read_pbmc(name) if name.startswith("ding") else read_paired(name)["rna"]).X[:200]
    result = sr.pp.recipe_patchseq(AnnData(X), copy=True)
    assert result.uns["recipe_patchseq"]["counts"] == kind
    assert f"Took the counts for {kind}" in caplog.text
    expected = slow(dense(X), 1e6 if kind == "reads" else None)
    np.testing.assert_allclose(dense(result.X[:20]), expected[:20], rtol=1e-5)


def test_a_copy_and_a_view_spare_the_original():
    mdata = sample(genes=["a", "b"] * 15)
    before = snapshot(mdata)
    with warnings.catch_warnings(action="ignore"):  # of the duplicate names
        copy, view = sr.pp.recipe_patchseq(mdata, copy=True), mdata["rna"][:20]
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        sr.pp.recipe_patchseq(view)
    assert "Received a view" in str(caught[0].message)
    np.testing.assert_allclose(view.X, copy["rna"].X[:20])
    assert snapshot(mdata) == before


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "NaN.*'gene2'"), (np.inf, "infinite.*'gene2'"), (-1, "negative"), (0.5, "already normalised")],
)
def test_refuses_what_is_no_count(value, message):
    mdata = sample(READS.astype(float))
    mdata["rna"].X[-1, 2] = value
    before = snapshot(mdata)
    with pytest.raises(ValueError, match=message):
        sr.pp.recipe_patchseq(mdata)
    assert snapshot(mdata) == before


def test_refuses_its_own_result_and_zeros():
    with pytest.raises(ValueError, match="already normalised"):
        sr.pp.recipe_patchseq(sr.pp.recipe_patchseq(sample(), copy=True))
    with pytest.raises(ValueError, match="all zero"):
        sr.pp.recipe_patchseq(sample(0 * READS))


def test_refuses_a_backed_file(tmp_path):
    AnnData(READS).write_h5ad(tmp_path / "rna.h5ad")
    backed = anndata.read_h5ad(tmp_path / "rna.h5ad", backed="r")
    with pytest.raises(ValueError, match="backed"):
        sr.pp.recipe_patchseq(backed)
    backed.file.close()


@pytest.mark.parametrize("kind", ["h5mu", "zarr"])
def test_survives_saving(kind, tmp_path):
    mdata = sr.pp.recipe_patchseq(sample(), n_top_genes=None, copy=True)
    with warnings.catch_warnings(action="ignore"):  # zarr's notices about its format
        getattr(mdata, f"write_{kind}")(tmp_path / f"result.{kind}")
        loaded = getattr(mudata, f"read_{kind}")(tmp_path / f"result.{kind}")
    assert loaded["rna"].uns["recipe_patchseq"] == mdata["rna"].uns["recipe_patchseq"]
