"""Whichever genes are screened first, the solutions are those among all genes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scrrr as sr
from scrrr._matrix import predictors
from scrrr._matrix.matrix import Matrix
from scrrr._matrix.moments import Moments, Problem
from scrrr._matrix.predictors import Predictors
from scrrr._models.rrr.elastic_net import ElasticNet
from scrrr._models.solver.screening import ScreenedSet, screen_for_paths
from tests.benchmarks import peers
from tests.benchmarks.timing import peak_bytes
from tests.samples import as_mudata, coefficients, toy_arrays, with_gaps

N_GENES = 1200


def moments_of(X, Y, weights=None):
    return Moments(Problem(Predictors.of(Matrix(X)), Y, np.ones((len(Y), 1)), scale=True), weights)


def coefficients_of(found):
    B = np.zeros((N_GENES, found.solution.V.shape[1]))
    B[found.genes] = found.solution.W.T @ found.solution.V
    return B


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("first", ["weakest", "usual", "tall"])
def test_paths_do_not_depend_on_the_first_genes(first, gaps, monkeypatch):
    X, Y = toy_arrays(n=200, p=N_GENES)
    moments = moments_of(X, with_gaps(Y) if gaps else Y)
    net = ElasticNet(2, 0.5)
    penalties = np.geomspace(0.8, 0.3, 8).tolist()
    expected = net.path(ScreenedSet(moments, np.arange(N_GENES)), penalties)

    if first == "tall":
        monkeypatch.setattr(predictors, "TALL", 100)
    weakest = np.argsort(np.linalg.norm(moments.C, axis=0))[:10]
    screened = ScreenedSet(moments, weakest) if first == "weakest" else screen_for_paths(moments)
    assert not screened.complete
    for ours, theirs in zip(net.path(screened, penalties), expected, strict=True):
        assert_allclose(coefficients_of(ours), coefficients_of(theirs), atol=1e-3)
    assert [len(found.solution.genes) for found in net.count_path(screened, [3, 30])] == [3, 30]


@pytest.mark.parametrize("seed", range(3))
def test_a_replicate_by_count_is_the_fit_at_its_penalty(seed):
    X, Y = toy_arrays(n=200, p=N_GENES)
    net = ElasticNet(2, 0.5)
    sample = moments_of(X, Y, np.bincount(np.random.default_rng(seed).integers(200, size=200), minlength=200))
    found = net.replicator(moments_of(X, Y), None, 20)(sample)
    assert len(found.solution.genes) == 20
    assert_allclose(coefficients_of(found), coefficients_of(net.at_penalty(sample, found.penalty)), atol=1e-3)


@pytest.mark.parametrize("sparsity", ["row", "element"])
def test_many_responses_never_make_a_square_matrix(sparsity):
    X, Y = toy_arrays(n=60, p=200, q=3000)
    mdata = as_mudata(X, Y)

    def fit():
        sr.tl.sparse_rrr(mdata, n_genes=8, sparsity=sparsity, relax=True, refit_penalty="paper", evaluate=False)

    fit()
    assert peak_bytes(fit) < 8 * 3000**2 / 2
    if sparsity == "row":
        W, V = peers.fit(X, Y, 2, mdata.uns["srrr"]["params"]["penalty"], 0.5, peers.cold_step)
        assert_allclose(coefficients(mdata), W @ V.T, atol=1e-8)
