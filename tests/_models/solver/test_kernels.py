"""The solver's compiled kernels, each against a slow and obvious version."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from scrrr._matrix.kernels import nonzero_columns
from scrrr._models.solver.descent import HISTORY, SolverOptions, descend, extrapolate, objective, sweep
from scrrr._models.solver.directions import leading_directions
from scrrr._models.solver.optimality import dual_norms, gradient_norms, is_rank_deficient
from scrrr._models.solver.penalties import ElementPenalty, RowPenalty
from scrrr._models.solver.procrustes import v_step
from scrrr._models.solver.working_sets import NEWCOMERS, descend_on_working_sets, next_working_set
from tests.moments import random_problem

every_penalty = pytest.mark.parametrize("penalty", [RowPenalty(0.15, 0.1), ElementPenalty(0.1, 0.1)], ids=repr)
seeds = pytest.mark.parametrize("seed", range(3))


def sizes(W, penalty):
    return np.linalg.norm(W, axis=0, keepdims=True) if isinstance(penalty, RowPenalty) else np.abs(W)


def proximal_gradient(G, C, V, penalty):
    """The W step, which is convex, by 3,000 plain steps."""
    step = 1 / (np.linalg.eigvalsh(G)[-1] + penalty.l2)
    W = np.zeros((len(V), len(G)))
    for _ in range(3000):
        W = W - step * (W @ G - V @ C + penalty.l2 * W)
        W = W * np.maximum(1 - step * penalty.l1 / np.maximum(sizes(W, penalty), 1e-300), 0)
    return W


def polar_factor(M):
    left, _, right = np.linalg.svd(M, full_matrices=False)
    return left @ right


@every_penalty
@seeds
def test_objective_is_the_penalised_squared_error(penalty, seed):
    X, Y, G, C, W, V = random_problem(seed)
    error = (((Y - X @ W.T @ V) ** 2).sum() - (Y**2).sum()) / (2 * len(X))
    expected = error + penalty.l1 * sizes(W, penalty).sum() + penalty.l2 * (W**2).sum() / 2
    assert objective(V @ C, W, W @ G, penalty) == pytest.approx(expected)


@every_penalty
@pytest.mark.parametrize("z", [[0.05, -0.02], [0.05, 0.9], [-2.0, 0.4]])
def test_prox_minimises_its_problem(penalty, z):
    z = np.array(z)
    best = minimize(lambda w: 0.35 * w @ w - z @ w + penalty.value(w[:, None]), z, method="Powell", tol=1e-12).x
    penalty.prox(z, 0.7)
    assert_allclose(z, best, atol=1e-5)


@every_penalty
def test_a_gene_stays_out_exactly_while_its_dual_norm_is_within_l1(penalty):
    gradient = np.random.default_rng(0).normal(scale=0.1, size=(3, 200))
    loadings = gradient.T.copy()
    for z in loadings:
        penalty.prox(z, 1.0)
    assert_array_equal(dual_norms(gradient, penalty) > penalty.l1, loadings.any(axis=1))


@every_penalty
def test_a_sweep_keeps_gw_in_step_and_lowers_the_objective(penalty):
    _, _, G, C, W, V = random_problem(0)
    GW = W @ G
    before = objective(V @ C, W, GW, penalty)
    violation = sweep.py_func(G, V @ C, W, GW, penalty, np.empty(len(W)))
    assert_allclose(GW, W @ G, atol=1e-12)
    assert violation > 0
    assert objective(V @ C, W, GW, penalty) < before


def test_extrapolation_finds_the_limit_of_a_linear_iteration(monkeypatch):
    monkeypatch.setattr("scrrr._models.solver.descent.dots", lambda A, B, out: np.matmul(A, B.T, out=out))
    limit = np.array([[1.0, -2.0], [0.5, 3.0]])
    past = np.array([limit + np.array([[0.9, 0.5], [-0.7, 0.2]]) ** step for step in range(HISTORY + 1)])
    W = past[-1].copy()
    GW = 2 * W
    assert extrapolate.py_func(past, 2 * past, W, GW)
    assert_allclose([W, GW / 2], [limit, limit], atol=1e-4)


@every_penalty
@seeds
def test_descent_with_v_fixed_equals_proximal_gradient(penalty, seed):
    _, _, G, C, W, V = random_problem(seed)
    descend(G, C, W, V, SolverOptions(penalty, 1e-12, update_v=False))
    assert_allclose(W, proximal_gradient(G, C, V, penalty), atol=1e-9)


@pytest.mark.parametrize("kind", [RowPenalty, ElementPenalty])
def test_a_gene_that_is_constant_in_a_replicate_leaves_a_lasso(kind):
    _, _, G, C, W, V = random_problem(0)
    G[0] = G[:, 0] = C[:, 0] = 0
    descend(G, C, W, V, SolverOptions(kind(0.1, 0.0), 1e-9))
    assert np.isfinite(W).all()
    assert not W[:, 0].any()


@every_penalty
@seeds
def test_working_sets_end_where_both_steps_stand_still(penalty, seed):
    _, _, G, C, W, V = random_problem(seed, n_genes=70)
    W[:] = 0
    options = SolverOptions(penalty, 1e-12)
    _, norms = descend_on_working_sets(G, C, W, V, gradient_norms(G, C, W, V, options), options)
    assert 2 < len(nonzero_columns(W)) < 70
    assert_allclose(W, proximal_gradient(G, C, V, penalty), atol=1e-9)
    assert_allclose(V, polar_factor(W @ C.T), atol=1e-9)
    assert_allclose(norms, sizes(W @ G - V @ C, penalty).max(axis=0), atol=1e-12)


def test_a_spare_component_sees_every_direction_of_the_responses():
    _, _, G, C, W, V = random_problem(0)
    W[:] = 0
    W[0, 3] = 0.5
    options = SolverOptions(RowPenalty(0.1, 0.0), 1e-9)
    assert nonzero_columns(W).tolist() == [3]
    assert is_rank_deficient(W, options)
    assert not is_rank_deficient(W, options._replace(update_v=False))
    assert_allclose(gradient_norms(G, C, W, V, options), np.linalg.norm(C - V.T @ W @ G, axis=0))


def test_a_working_set_has_the_selected_genes_and_the_strongest_violators():
    W = np.zeros((1, 300))
    W[0, :4] = 1.0
    norms = np.linspace(0, 3, 300)
    options = SolverOptions(RowPenalty(1.0, 0.0), 1e-9)
    genes = next_working_set(W, norms, options, True)
    newcomers = len(genes) - 4
    assert 0 < newcomers <= 2 + NEWCOMERS
    assert genes.tolist() == [0, 1, 2, 3, *range(300 - newcomers, 300)]
    assert next_working_set(W, norms / 4, options, False).tolist() == [0, 1, 2, 3]
    assert not len(next_working_set(W, norms / 4, options, True))


@pytest.mark.parametrize("rank", [1, 2, 3, 6])
def test_v_step_is_the_polar_factor(rank):
    _, _, _, C, W, V = random_problem(0, rank=rank)
    assert_allclose(v_step(C, W, V), polar_factor(W @ C.T), atol=1e-8)


def test_v_step_keeps_a_row_that_w_leaves_free():
    _, _, _, C, W, V = random_problem(0)
    W[1] = 0
    new = v_step(C, W, V)
    rest = V[1] - V[1] @ new[0] * new[0]
    assert_allclose(new[1], rest / np.linalg.norm(rest), atol=1e-4)
    assert_array_equal(v_step(C, 0 * W, V), V)


@pytest.mark.parametrize("shape", [(8, 30), (200, 20), (200, 180)], ids=str)
@pytest.mark.parametrize("true_rank", [0, 1, 8])
def test_leading_directions_are_singular_vectors(shape, true_rank):
    rng = np.random.default_rng(0)
    C = rng.normal(size=(shape[0], true_rank)) @ rng.normal(size=(true_rank, shape[1]))
    V = leading_directions(C, 3)
    assert_allclose(V @ V.T, np.eye(3), atol=1e-10)
    assert_allclose(np.linalg.norm(V @ C, axis=1), np.linalg.svd(C, compute_uv=False)[:3], atol=1e-6)
