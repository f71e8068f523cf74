"""The ridge refits and the orientation, against NumPy's own decompositions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from scrrr._models.rrr.orientation import orient
from scrrr._models.rrr.ridge import ridge_by_component, ridge_rrr
from scrrr._models.solver.gram import GramProblem
from tests.moments import random_problem


@pytest.mark.parametrize(("n_genes", "n_responses"), [(20, 6), (5, 60), (1, 60), (1, 3)])
@pytest.mark.parametrize("relaxed", [True, False])
def test_ridge_rrr_projects_the_ridge_solution(n_genes, n_responses, relaxed):
    X, _, G, C, W, V = random_problem(0, n_genes=n_genes, n_responses=n_responses)
    ridge_rrr(GramProblem(G, C), W, V, 0.3, 1e-9, relaxed=relaxed)

    B = np.linalg.solve(G + 0.3 * np.eye(n_genes), C.T)
    fitted = X @ B if relaxed else np.vstack([X @ B, np.sqrt(0.3 * len(X)) * B])
    directions = np.linalg.svd(fitted)[2][:2]
    assert_allclose(W.T @ V, B @ directions.T @ directions, atol=1e-10)
    assert_allclose(V @ V.T, np.eye(2), atol=1e-10)


@pytest.mark.parametrize("n_responses", [6, 60])
def test_ridge_rrr_without_a_penalty_copes_with_twin_genes(n_responses):
    X, Y, *_, V = random_problem(0, n_genes=3, rank=6, n_responses=n_responses)
    X = np.repeat(X, 2, axis=1)
    W = np.zeros((6, 6))
    ridge_rrr(GramProblem(X.T @ X / len(X), Y.T @ X / len(X)), W, V, 0.0, 1e-9, relaxed=True)
    assert_allclose(X @ W.T @ V, X @ np.linalg.lstsq(X, Y)[0], atol=1e-6)


@pytest.mark.parametrize("weakest", [1e-2, 1e-5, 0])
def test_reducing_many_responses_keeps_a_weak_component(weakest):
    _, _, G, C, W, V = random_problem(0, n_genes=8, n_responses=200, rank=3)
    left, _, right = np.linalg.svd(C, full_matrices=False)
    C = left[:, :3] * [1, 0.1, weakest] @ right[:3]
    ridge_rrr(GramProblem(G, C), W, V, 0.3, 1e-9, relaxed=True)
    assert_allclose(W.T @ V, np.linalg.solve(G + 0.3 * np.eye(8), C.T), atol=1e-10)
    assert_allclose(V @ V.T, np.eye(3), atol=1e-12)


def test_ridge_by_component_equals_a_plain_alternation():
    _, _, G, C, W, V = random_problem(0)
    W[0, 8:] = W[1, :3] = 0
    slow_W = W.copy()
    slow_V = V.copy()
    ridge_by_component(GramProblem(G, C), W, V, 0.3, 1e-9)

    for _ in range(2000):
        for c, genes in enumerate(slow_W != 0):
            slow_W[c, genes] = np.linalg.solve(G[genes][:, genes] + 0.3 * np.eye(genes.sum()), slow_V[c] @ C[:, genes])
        left, _, right = np.linalg.svd(slow_W @ C.T, full_matrices=False)
        slow_V = left @ right
    assert_allclose(W, slow_W, atol=1e-6)
    assert_allclose(V, slow_V, atol=1e-6)


def test_a_component_without_genes_stays_empty():
    _, _, G, C, W, V = random_problem(0)
    W[1] = 0
    ridge_by_component(GramProblem(G, C), W, V, 0.3, 1e-9)
    assert_allclose(W, [np.linalg.solve(G + 0.3 * np.eye(20), V[0] @ C), np.zeros(20)])


@pytest.mark.parametrize("rotate", [True, False])
@pytest.mark.parametrize("rank", [1, 2, 5])
def test_orienting_keeps_the_model_and_orders_its_components(rotate, rank):
    X, Y, G, C, W, V = random_problem(1, rank=rank)
    before = W.copy(), V.copy()
    GW = orient(G, C, W, V, rotate)

    assert_allclose(GW, W @ G, atol=1e-12)
    assert_allclose(W.T @ V, before[0].T @ before[1], atol=1e-12)
    errors = [((Y - np.outer(X @ w, v)) ** 2).sum() for w, v in zip(W, V, strict=True)]
    assert errors == sorted(errors)
    assert (V.max(axis=1) > -V.min(axis=1)).all()
    if rotate:
        covariance = W @ G @ W.T
        assert_allclose(covariance, np.diag(covariance.diagonal()), atol=1e-10)
    else:
        assert_allclose(np.sort(np.abs(W), axis=0), np.sort(np.abs(before[0]), axis=0))


@pytest.mark.parametrize("seed", range(5))
def test_components_beyond_the_number_of_genes_are_empty_and_last(seed):
    _, _, G, C, W, V = random_problem(seed, n_genes=2, rank=5)
    orient(G, C, W, V, True)
    assert W.any(axis=1).tolist() == [True, True, False, False, False]
    assert_allclose(V @ V.T, np.eye(5), atol=1e-12)
