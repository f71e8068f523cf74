import logging
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import MultiTaskElasticNet

import scrrr as sr
from tests.benchmarks import peers
from tests.benchmarks.peers import standardise
from tests.samples import PAIRED_SETS, arrays, as_mudata, coefficients, loadings, prepared, toy, toy_arrays, with_gaps

PUBLISHED_GENES = """Arpp21 Bcan Bdnf Cacna1e Cacna2d1 Coro6 Erbb4 Gabrd Gad1 Galnt14 Htr3a Kcnip2 Kcnv1 Lamp5 Mybpc1
Npas1 Nxph1 Plch2 Ptk2b Pvalb Slc6a1 Sst Synpr Tac1"""  # Kobak et al. 2021, M1 at penalty 0.4


def assert_stationary(X, residuals, W, V, penalty, l1_ratio, elementwise=False):
    """The optimality conditions in W, and in V on the orthonormal matrices."""
    pull = X.T @ residuals @ V / len(X) - penalty * (1 - l1_ratio) * W
    sizes = np.abs(W) if elementwise else np.linalg.norm(W, axis=1, keepdims=True) * np.ones_like(W)
    inside, l1 = sizes > 0, penalty * l1_ratio
    assert_allclose(pull[inside], l1 * W[inside] / sizes[inside], atol=1e-6)
    assert (np.abs(pull) if elementwise else np.linalg.norm(pull, axis=1)).max() <= l1 + 1e-6
    assert_allclose(V.T @ V, np.eye(V.shape[1]), atol=1e-9)
    gradient = residuals.T @ X @ W / len(X)
    assert_allclose(gradient, V @ (V.T @ gradient + gradient.T @ V) / 2, atol=1e-6)


def top_penalty(X, Y, l1_ratio):
    return np.linalg.norm(X.T @ Y, axis=1).max() / len(X) / l1_ratio


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(8, 60),
    st.integers(4, 250),
    st.integers(1, 7),
    st.integers(1, 4),
    st.sampled_from([0.1, 0.5, 1.0]),
    st.floats(0.05, 0.6),
    st.sampled_from(["row", "element"]),
    st.integers(0, 999),
)
def test_optimality_conditions_hold(n, p, q, rank, l1_ratio, share, sparsity, seed):
    mdata = toy(n=n, p=p, q=q, seed=seed)
    X, Y = map(standardise, arrays(mdata))
    penalty = share * top_penalty(X, Y, l1_ratio) / (2 if sparsity == "element" else 1)
    sr.tl.sparse_rrr(mdata, rank=min(rank, q), penalty=penalty, l1_ratio=l1_ratio, relax=False, sparsity=sparsity)
    W, V = loadings(mdata)
    assert_stationary(X, Y - X @ W @ V.T, W, V, penalty, l1_ratio, sparsity == "element")


@pytest.mark.parametrize("l1_ratio", [0.3, 1])
def test_full_rank_is_the_multi_task_elastic_net(l1_ratio):
    mdata = toy()
    sr.tl.sparse_rrr(mdata, rank=6, penalty=0.3, l1_ratio=l1_ratio, relax=False)
    net = MultiTaskElasticNet(alpha=0.3, l1_ratio=l1_ratio, tol=1e-13, max_iter=10**5)
    assert_allclose(coefficients(mdata), net.fit(*map(standardise, arrays(mdata))).coef_.T, atol=1e-7)


@pytest.mark.parametrize(("p", "penalty"), [(30, 0), (30, 0.7), (160, 0.7)])
def test_closed_forms(p, penalty):
    mdata = toy(p=p)
    sr.tl.sparse_rrr(mdata, penalty=penalty, l1_ratio=0)
    W, V = peers.ridge(*map(standardise, arrays(mdata)), 2, penalty)
    assert_allclose(coefficients(mdata), W @ V.T, atol=1e-9)


def test_no_penalty_on_wide_data_gives_the_least_norm_fit():
    mdata = toy()
    sr.tl.sparse_rrr(mdata, penalty=0, rank=6)
    X, Y = map(standardise, arrays(mdata))
    assert_allclose(coefficients(mdata), np.linalg.pinv(X, 1e-8) @ Y, atol=1e-8)


def test_naive_ridge_minimises_the_objective():
    mdata = toy()
    sr.tl.sparse_rrr(mdata, penalty=2, l1_ratio=0, relax=False)
    (X, Y), (W, V) = map(standardise, arrays(mdata)), loadings(mdata)
    assert_stationary(X, Y - X @ W @ V.T, W, V, 2, 0)
    assert peers.objective(X, Y, W, V, 2, 0) <= peers.objective(X, Y, *peers.ridge(X, Y, 2, 2), 2, 0)


def test_relaxed_is_ridge_on_the_selected_genes():
    mdata = toy()
    naive = sr.tl.sparse_rrr(mdata, penalty=0.5, relax=False, copy=True)
    sr.tl.sparse_rrr(mdata, penalty=0.5, refit_penalty="paper")
    W, V = peers.relax(*map(standardise, arrays(mdata)), loadings(naive)[0], 0.5)
    assert_allclose(coefficients(mdata), W @ V.T, atol=1e-10)


def test_relaxed_element_wise_fit_keeps_each_support():
    mdata = toy()
    naive = loadings(sr.tl.sparse_rrr(mdata, penalty=0.4, sparsity="element", relax=False, copy=True))[0] != 0
    sr.tl.sparse_rrr(mdata, penalty=0.4, sparsity="element", refit_penalty="paper")
    (X, Y), (W, V) = map(standardise, arrays(mdata)), loadings(mdata)
    assert (naive[:, 0] != naive[:, 1]).any()
    assert sorted(map(tuple, naive.T)) == sorted(map(tuple, W.T != 0))
    assert_allclose((X.T @ (Y @ V - X @ W) / len(X) - 0.4 * W)[W != 0], 0, atol=1e-8)
    left, _, right = np.linalg.svd(Y.T @ X @ W, full_matrices=False)
    assert_allclose(V, left @ right, atol=1e-7)


@pytest.mark.parametrize("relax", [False, True])
def test_stored_results_follow_from_the_loadings(relax):
    mdata = toy(rank=3)
    sr.tl.sparse_rrr(mdata, rank=3, n_genes=12, relax=relax)
    (X, Y), (W, V), result = map(standardise, arrays(mdata)), loadings(mdata), mdata.uns["srrr"]
    XW, YV, selected = X @ W, Y @ V, mdata["rna"].var["srrr_selected"].to_numpy()
    assert_allclose(mdata["rna"].obsm["X_srrr"], XW, atol=1e-10)
    assert_allclose(mdata["ephys"].obsm["X_srrr"], YV, atol=1e-10)
    assert_allclose(np.corrcoef(XW.T), np.eye(3), atol=1e-9)
    assert (V[np.abs(V).argmax(0), range(3)] > 0).all()
    assert (selected == W.any(1)).all()
    alone = [1 - ((Y - np.outer(XW[:, k], V[:, k])) ** 2).mean() for k in range(3)]
    assert alone == sorted(alone, reverse=True)
    assert_allclose(result["components"]["r2"], alone)
    assert_allclose(result["r2"], sum(alone))
    assert_allclose(result["responses"]["r2"], 1 - ((Y - XW @ V.T) ** 2).mean(0))
    assert_allclose(result["components"]["corr"], np.corrcoef(XW.T, YV.T).diagonal(3))
    assert_allclose(result["genes"].filter(like="corr"), np.corrcoef(XW.T, X[:, selected].T)[3:, :3])
    assert_allclose(result["responses"].filter(like="corr"), np.corrcoef(YV.T, Y.T)[3:, :3])
    if not relax:
        assert_allclose(result["objective"], peers.objective(X, Y, W, V, result["params"]["penalty"], 0.5))


def test_without_scaling_the_data_is_only_centred():
    mdata = toy()
    sr.tl.sparse_rrr(mdata, penalty=3, scale=False, relax=False)
    (X, Y), (W, V) = (A - A.mean(0) for A in arrays(mdata)), loadings(mdata)
    assert_stationary(X, Y - X @ W @ V.T, W, V, 3, 0.5)


@pytest.mark.parametrize("seed", range(3))
def test_true_genes_are_recovered(seed):
    mdata = sr.datasets.simulate_patchseq(rng=seed)
    sr.pp.recipe_patchseq(mdata)
    sr.tl.sparse_rrr(mdata)
    var = mdata["rna"].var
    assert var["srrr_selected"].sum() == 20
    assert var["true_gene"][var["srrr_selected"]].sum() >= 18


@pytest.mark.parametrize("sparsity", ["row", "element"])
@pytest.mark.parametrize("n_genes", [1, 2, 7, 20, 55, 110])
def test_n_genes_is_met_and_its_penalty_gives_the_same_fit(n_genes, sparsity):
    mdata = toy()
    sr.tl.sparse_rrr(mdata, n_genes=n_genes, sparsity=sparsity)
    again = sr.tl.sparse_rrr(mdata, penalty=mdata.uns["srrr"]["params"]["penalty"], sparsity=sparsity, copy=True)
    assert mdata["rna"].var["srrr_selected"].sum() == n_genes
    np.testing.assert_array_equal(loadings(again)[0], loadings(mdata)[0])


def test_a_count_that_no_penalty_gives_warns_at_the_callers_line():
    X, Y = toy_arrays(p=20)
    mdata = as_mudata(np.repeat(X, 2, axis=1), Y)  # twins enter together
    with pytest.warns(UserWarning, match="exactly 5 genes.*nearest count, [46]") as caught:
        sr.tl.sparse_rrr(mdata, n_genes=5)
    assert caught[0].filename == __file__


def test_non_convergence_warns(monkeypatch):
    monkeypatch.setattr("scrrr._models.rrr.refit.MAX_SWEEPS", 2)
    mdata = toy()
    with pytest.warns(UserWarning, match="did not converge"):
        sr.tl.sparse_rrr(mdata, penalty=0.2)
    assert not mdata.uns["srrr"]["converged"]


@pytest.mark.parametrize("name", PAIRED_SETS)
def test_objective_is_never_above_the_papers(name):
    mdata = prepared(name)
    if name == "citeseq_pbmc":
        mdata = as_mudata(*(A[:700] for A in arrays(mdata)))  # the peer takes minutes on all cells
    X, Y = map(standardise, arrays(mdata))
    for rank, l1_ratio in (1, 0.5), (2, 0.5), (2, 1), (3, 0.25), (5, 1):
        for penalty in top_penalty(X, Y, l1_ratio) * np.array([0.75, 0.5, 0.35, 0.2]):
            sr.tl.sparse_rrr(mdata, rank=rank, penalty=penalty, l1_ratio=l1_ratio, relax=False, missing="drop")
            with warnings.catch_warnings(action="ignore"):
                theirs = peers.objective(X, Y, *peers.alternate(X, Y, rank, penalty, l1_ratio), penalty, l1_ratio)
            assert peers.objective(X, Y, *loadings(mdata), penalty, l1_ratio) <= theirs * (1 + 1e-6)


def test_m1_gives_the_published_genes_and_separates_the_families():
    from sklearn.model_selection import cross_val_predict
    from sklearn.neighbors import KNeighborsClassifier

    mdata = prepared("scala2020")
    sr.tl.sparse_rrr(mdata, penalty=0.4, l1_ratio=1, refit_penalty="paper")
    assert len(set(PUBLISHED_GENES.split()) & set(mdata.uns["srrr"]["genes"].index)) >= 23
    family = mdata["rna"].obs["family"].astype(str).replace(dict.fromkeys(["IT", "ET", "CT", "NP"], "excitatory"))
    found = cross_val_predict(KNeighborsClassifier(15), mdata["rna"].obsm["X_srrr"], family.to_numpy(dtype=str), cv=3)
    for name in ("Pvalb", "Sst", "Vip", "Lamp5", "excitatory"):
        assert (found[family == name] == name).mean() > 0.6


@pytest.mark.parametrize("covariates", [None, "age"])
def test_missing_responses_are_fitted_on_the_observed_entries(covariates, caplog):
    X, Y = toy_arrays()
    Y, age = with_gaps(Y), X[:, 0] + np.arange(len(X)) / 30
    Y[X[:, 1] > 1, 0] = np.nan  # not at random
    mdata = as_mudata(X, Y, age=age)
    with caplog.at_level(logging.WARNING, "scrrr"):
        sr.tl.sparse_rrr(mdata, penalty=0.25, relax=False, covariates=covariates)
    assert "'feature0'" in caplog.text
    assert "observed entries" in caplog.text

    Z, (W, V) = np.vander(age, 2 if covariates else 1), loadings(mdata)
    X = standardise(X - Z @ np.linalg.lstsq(Z, X)[0])
    residuals, scale = np.zeros(Y.shape), mdata.uns["srrr"]["responses"]["scale"].to_numpy()
    for j, seen in enumerate(np.isfinite(Y).T):  # each response has its own intercept, on its own cells
        error = (Y[:, j] / scale[j] - X @ W @ V[j])[seen]
        residuals[seen, j] = error - Z[seen] @ np.linalg.lstsq(Z[seen], error)[0]
    assert_stationary(X, residuals, W, V, 0.25, 0.5)
    assert_allclose(np.nan_to_num(Y - sr.get.prediction(mdata)) / scale, residuals, atol=1e-8)
    assert_allclose(mdata.uns["srrr"]["r2"], 1 - (residuals**2).sum() / np.isfinite(Y).sum())


def test_dropping_incomplete_cells():
    X, Y = toy_arrays()
    Y = with_gaps(Y, 0.05)
    complete = np.isfinite(Y).all(1)
    fits = sr.tl.sparse_rrr(as_mudata(X, Y), missing="drop", copy=True), as_mudata(X[complete], Y[complete])
    sr.tl.sparse_rrr(fits[1])
    assert_allclose(*map(coefficients, fits), atol=1e-8)
    assert np.isfinite(fits[0]["ephys"].obsm["X_srrr"]).all()


def test_a_gene_that_tracks_batch_is_selected_only_without_the_covariate():
    X, Y = toy_arrays(n=150)
    batch = np.arange(150) % 3
    X[:, 50] += 3 * batch
    mdata = as_mudata(X, Y + 1.5 * batch[:, None] * Y.std(0), batch=np.array(["a", "b", "c"])[batch])
    assert sr.tl.sparse_rrr(mdata, n_genes=6, copy=True)["rna"].var["srrr_selected"].iloc[50]
    sr.tl.sparse_rrr(mdata, n_genes=6, covariates="batch")
    assert not mdata["rna"].var["srrr_selected"].iloc[50]

    within = as_mudata(*(A - np.array([A[batch == b].mean(0) for b in range(3)])[batch] for A in arrays(mdata)))
    sr.tl.sparse_rrr(within, n_genes=6)
    assert_allclose(coefficients(mdata), coefficients(within), atol=1e-7)
    assert_allclose(mdata["rna"].obsm["X_srrr"], within["rna"].obsm["X_srrr"], atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"rank": 1}, {"l1_ratio": 1}, {"sparsity": "element"}])
def test_glmnet_agrees(options):
    pytest.importorskip("glmnet")
    native, glmnet = (
        sr.tl.sparse_rrr(toy(), penalty=0.4, relax=False, solver=solver, copy=True, **options)
        for solver in ("native", "glmnet")
    )
    assert_allclose(glmnet.uns["srrr"]["objective"], native.uns["srrr"]["objective"], rtol=1e-5)
    assert_allclose(coefficients(glmnet), coefficients(native), atol=3e-3)


def test_without_the_extra_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "glmnet", None)
    with pytest.raises(ImportError, match="pip install glmstar"):
        sr.tl.sparse_rrr(toy(), penalty=0.4, solver="glmnet")


@pytest.mark.parametrize("options", [{}, {"relax": False}, {"selection": "forward"}, {"sparsity": "element"}])
@pytest.mark.parametrize(("observed", "first"), [(0.4, 0), (0.05, 1)])
def test_components_are_ordered_by_what_they_explain_of_the_observed_responses(observed, first, options):
    """Gene 0 drives twelve responses that only some cells have, and gene 1 two that all have."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 30))
    Y = X[:, [0] * 12 + [1] * 2] + 0.3 * rng.normal(size=(600, 14))
    Y[int(600 * observed) :, :12] = np.nan
    mdata = as_mudata(X, Y)
    sr.tl.sparse_rrr(mdata, n_genes=2, **options)

    assert np.abs(mdata["rna"].varm["srrr"]).argmax(axis=0).tolist() == [first, 1 - first]
    assert mdata.uns["srrr"]["components"]["r2"].is_monotonic_decreasing
