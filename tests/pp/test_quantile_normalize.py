import logging

import numpy as np
import pytest
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

import scrrr as sr
from tests.data import every_matrix_type
from tests.samples import as_mudata, snapshot


def slow(X):
    reference = np.sort(X, axis=1).mean(axis=0)
    return np.array([[reference[np.sort(cell) == value].mean() for value in cell] for cell in X])


def counts(n=40, seed=0):
    return np.random.default_rng(seed).poisson(np.geomspace(0.03, 9, 30), (n, 30)).astype(np.int32)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(arrays(float, st.tuples(st.integers(1, 6), st.integers(1, 8)), elements=st.integers(-2, 3)))
def test_equals_a_slow_loop_with_ties_and_negative_values(X):
    assert_allclose(sr.pp.quantile_normalize(AnnData(X), copy=True).X, slow(X), atol=1e-12)


@every_matrix_type
def test_the_recipe_filters_and_then_normalises(as_type):
    X = counts()
    X[:, 0], X[:, 1] = np.arange(40) < 8, np.arange(40) < 7
    mdata, kept = as_mudata(as_type(X), np.ones((40, 2))), (X == 0).sum(axis=0) <= 32
    sr.pp.recipe_pursuit(mdata)
    assert list(mdata["rna"].var_names) == [f"gene{j}" for j in np.flatnonzero(kept)]
    assert mdata.n_vars == kept.sum() + 2
    assert_allclose(np.asarray(mdata["rna"].X), slow(X[:, kept]), rtol=1e-6)
    assert mdata["rna"].layers["counts"].shape == mdata["rna"].shape


def test_a_cell_without_counts_is_named(caplog):
    adata = AnnData(counts() * (np.arange(40) != 3)[:, None])
    with caplog.at_level(logging.WARNING, "scrrr"):
        sr.pp.recipe_pursuit(adata)
    assert "'3'" in caplog.text
    assert np.isfinite(adata.X).all()


@pytest.mark.parametrize(
    ("tool", "X", "match"),
    [
        (sr.pp.quantile_normalize, np.where(np.arange(30) == 4, np.nan, counts()), "NaN or infinite values in '4'"),
        (sr.pp.recipe_pursuit, np.log1p(counts()), "already normalised"),
        (sr.pp.recipe_pursuit, np.eye(20), "Raise `max_zeros`"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(tool, X, match):
    before = snapshot(adata := AnnData(X))
    with pytest.raises(ValueError, match=match):
        tool(adata)
    assert snapshot(adata) == before


def test_a_query_gets_the_references_quantiles():
    adata = AnnData(counts(300))
    query = adata[5:8, ::-1].copy()
    sr.pp.recipe_pursuit(adata)
    sr.tl.projection_pursuit(adata, index="holes")
    for X in query.X, np.log1p(query.X):
        projected = sr.tl.project(AnnData(X, var=query.var), adata, copy=True)
        assert_allclose(projected.obsm["X_pursuit"], adata.obsm["X_pursuit"][5:8], atol=1e-5)
    with pytest.raises(KeyError, match=r"lacks '29'\. Pass its counts"):
        sr.tl.project(query[:, 1:].copy(), adata)


@pytest.mark.filterwarnings("ignore:.*(not unique|Duplicated|Cannot join)")
def test_variable_names_that_repeat():
    shared, twice = (
        as_mudata(counts(), np.ones((40, 1)), [*names, *map(str, range(28))], ["0"]) for names in ("ab", "aa")
    )
    sr.pp.recipe_pursuit(shared)
    assert shared.n_vars == shared["rna"].n_vars + 1 < 31
    with pytest.raises(ValueError, match="var_names_make_unique"):
        sr.pp.recipe_pursuit(twice)
    assert twice["rna"].n_vars == 30
