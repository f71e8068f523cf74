import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import scrrr as sr
from tests.benchmarks import peers
from tests.benchmarks.peers import standardise
from tests.samples import arrays, as_mudata, coefficients, loadings, prepared, toy, toy_arrays, with_gaps

seeded = settings(max_examples=20, deadline=None, derandomize=True)


@seeded
@given(st.floats(0.12, 1), st.sampled_from([None, 0.5, 0.7]), st.integers(0, 99))
def test_witten_meets_its_bounds_and_equals_a_plain_version(penalty, y_penalty, seed):
    mdata = toy(seed=seed)
    sr.tl.sparse_cca(mdata, n_comps=3, penalty=penalty, y_penalty=y_penalty)
    U, V = loadings(mdata, "scca")
    assert_allclose(np.linalg.norm([*U.T], axis=1), 1)
    assert_allclose(np.linalg.norm(V, axis=0), 1)
    assert np.abs(U).sum(0).max() <= penalty * np.sqrt(160) + 1e-8
    assert np.abs(V).sum(0).max() <= (y_penalty or 1) * np.sqrt(6) + 1e-8
    U_plain, V_plain = peers.witten(*map(standardise, arrays(mdata)), 3, penalty, y_penalty or 1, 1e-8)
    assert_allclose(coefficients(mdata, "scca"), U_plain @ V_plain.T, atol=1e-5)


@seeded
@given(st.floats(0.03, 0.12), st.integers(0, 99))
def test_suo_is_uncorrelated_and_optimal(penalty, seed):
    mdata = toy(seed=seed)
    sr.tl.sparse_cca(mdata, method="suo", n_comps=3, penalty=penalty)
    (X, Y), (U, V) = map(standardise, arrays(mdata)), loadings(mdata, "scca")
    XU, YV = X @ U, Y @ V
    assert_allclose(XU.T @ XU / 90, np.eye(3), atol=1e-6)
    assert_allclose(YV.T @ YV / 90, np.eye(3), atol=1e-8)
    for k, inside in enumerate(U.T != 0):
        # On its support, the pull is the penalty's gradient plus multiples of the constraints' gradients.
        pull, normals = X.T @ YV[:, k] / 90, X.T @ XU[:, : k + 1] / 90
        multipliers = np.linalg.lstsq(normals[inside], pull[inside] - penalty * np.sign(U[inside, k]))[0]
        assert_allclose((pull - normals @ multipliers)[inside], penalty * np.sign(U[inside, k]), atol=1e-6)
        assert np.abs(pull - normals @ multipliers).max() <= penalty + 1e-6
        best = Y @ np.linalg.lstsq(Y, XU[:, k])[0] - YV[:, :k] @ YV[:, :k].T @ XU[:, k] / 90
        assert_allclose(best / best.std(), YV[:, k], atol=1e-5)


def test_suo_without_a_penalty_is_classical_cca():
    mdata = prepared("yeast")
    sr.tl.sparse_cca(mdata, method="suo", n_comps=3, penalty=0)
    Qx, Qy = (np.linalg.qr(A - A.mean(0))[0] for A in arrays(mdata))
    left, canonical, _ = np.linalg.svd(Qx.T @ Qy)
    assert_allclose(mdata.uns["scca"]["components"]["corr"], canonical[:3], atol=1e-7)
    assert_allclose(np.abs(mdata["rna"].obsm["X_scca"]), np.abs(Qx @ left[:, :3]) * np.sqrt(len(Qx)), atol=1e-3)


@pytest.mark.parametrize("method", ["witten", "suo"])
@pytest.mark.parametrize("n_genes", [[1, 4], [12, 30]], ids=str)
def test_each_component_has_its_count_and_its_penalty_gives_the_same_fit(method, n_genes):
    mdata = toy()
    sr.tl.sparse_cca(mdata, method=method, n_genes=n_genes)
    assert (loadings(mdata, "scca")[0] != 0).sum(0).tolist() == n_genes
    again = sr.tl.sparse_cca(mdata, method=method, penalty=mdata.uns["scca"]["params"]["penalty"], copy=True)
    assert_allclose(coefficients(again, "scca"), coefficients(mdata, "scca"), atol=1e-6)


@pytest.mark.parametrize("method", ["witten", "suo"])
def test_predictions_regress_the_observed_responses_on_the_scores(method):
    X, Y = toy_arrays()
    mdata = as_mudata(X, Y := with_gaps(Y))
    sr.tl.sparse_cca(mdata, method=method, n_genes=8)
    scores, predicted = np.c_[np.ones(90), mdata["rna"].obsm["X_scca"]], sr.get.prediction(mdata, key="scca")
    for y, ours in zip(Y.T, predicted.to_numpy().T, strict=True):
        assert_allclose(ours, scores @ np.linalg.lstsq(scores[np.isfinite(y)], y[np.isfinite(y)])[0], atol=1e-5)


@pytest.mark.parametrize("method", ["witten", "suo"])
def test_cross_validation_scores_the_same_fits_and_its_best_can_be_fitted(method):
    (X, Y), train, test = toy_arrays(), np.arange(60), np.arange(60, 90)
    mdata = as_mudata(X, Y)
    sr.tl.cross_validate(mdata, method=method, cv=[(train, test)])
    result = mdata.uns["scca_cv"]
    assert result["summary"]["n_genes_1"].min() <= 6 < 35 < result["summary"]["n_genes_1"].max()
    alone = as_mudata(standardise(X, train), standardise(Y))
    sr.tl.sparse_cca(alone, mask_obs=np.arange(90) < 60, scale=False, **result["best"])
    expected = np.corrcoef(*(alone[name].obsm["X_scca"][test].T for name in ("rna", "ephys"))).diagonal(2)
    row = result["scores"][result["scores"]["penalty"] == result["best"]["penalty"]]
    assert_allclose(row[["corr_1", "corr_2"]].to_numpy()[0], expected, atol=1e-5)


def test_suo_converges_on_m1s_default_grid():
    mdata = prepared("scala2020")
    sr.tl.cross_validate(mdata, method="suo")  # a warning would fail the test
    assert mdata.uns["scca_cv"]["summary"]["corr_2"].max() > 0.7
