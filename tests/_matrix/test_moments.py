"""Every route to a sample's moments, against the data written out and standardised in the obvious way."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from scrrr._matrix import matrix, responses, totals
from scrrr._matrix.matrix import Matrix
from scrrr._matrix.moments import Moments, Problem
from scrrr._matrix.predictors import Predictors
from tests.samples import toy_arrays, with_gaps
from tests.storage import CountedFile

N_CELLS = 600
N_GENES = 120

FORMS = {
    "dense": np.asarray,
    "sparse": sparse.csr_array,
    "dense file": CountedFile,
    "sparse file": lambda X: CountedFile(sparse.csr_matrix(X)),
}


def standardised(values, Z, weights):
    """Regress Z out of each column on the cells that have it, and scale it to unit variance. Gaps become zero."""
    result = np.zeros(values.shape)
    for j, column in enumerate(values.T):
        seen = ~np.isnan(column)
        root = np.sqrt(weights[seen])
        residuals = column[seen] - Z[seen] @ np.linalg.lstsq(Z[seen] * root[:, None], column[seen] * root)[0]
        sd = np.sqrt(np.average(residuals**2, weights=weights[seen]))
        result[seen, j] = residuals / sd if sd > 1e-9 else 0
    return result


def draw(kind, rng):
    """Return the weights of a sample, and the order of its responses."""
    weights = {
        "fold": rng.random(N_CELLS) < 0.9,
        "small part": rng.random(N_CELLS) < 0.4,
        "replicate": rng.poisson(size=N_CELLS),
    }.get(kind, np.ones(N_CELLS))
    return weights.astype(float), rng.permutation(N_CELLS) if kind == "permutation" else None


@pytest.mark.parametrize("kind", ["all", "fold", "small part", "replicate", "permutation"])
@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("whole_gram", [False, True])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_moments_are_those_of_the_standardised_sample(form, whole_gram, gaps, kind, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 30_000 if form is np.asarray else 1500)
    monkeypatch.setattr(totals, "FEW_GENES", N_GENES if whole_gram else 0)
    monkeypatch.setattr(responses, "CHUNK_ENTRIES", 1)
    monkeypatch.setattr(responses, "FEW_RESPONSES", 6 * whole_gram)
    rng = np.random.default_rng(0)
    X, Y = toy_arrays(n=N_CELLS, p=N_GENES, filled=0.1)
    X[:, 3] = 0
    Y = with_gaps(Y, gaps)
    Z = np.c_[np.ones(N_CELLS), rng.normal(size=N_CELLS)]
    whole = Moments(Problem(Predictors.of(Matrix(form(X))), Y, Z, scale=True))
    whole.keep_gram(10)
    whole.leading_rows()
    weights, order = draw(kind, rng)
    Y = Y if order is None else Y[order]
    sample = Moments(replace(whole.problem, X=whole.problem.X.for_many_samples(), Y=Y), weights, totals=whole.sums)

    X = standardised(X, Z, weights)
    Y = standardised(Y, Z, weights)
    share = weights / weights.sum()
    G = (X.T * share) @ X
    C = (Y.T * share) @ X
    genes = np.array([90, 3, 1, 17, 60])
    W = rng.normal(size=(9, len(genes)))
    V = rng.normal(size=(9, Y.shape[1]))
    offset = rng.normal(size=(N_CELLS, 9))
    with_offset = W @ G[genes] - (offset.T * share) @ X

    def check(found, expected):
        assert_allclose(found, expected, atol=1e-10)

    check(sample.cross(genes), C[:, genes])
    check(sample.residual_covariances(genes, W, V), V @ C - W @ G[genes])
    check(sample.residual_covariances(genes, W, V, offset), V @ C - with_offset)
    check(sample.gram(genes), G[np.ix_(genes, genes)])
    check(sample.gram_rows(genes), G[genes])
    check(sample.gram_times(genes, W[:2]), W[:2] @ G[genes])
    check(sample.covariances_with(offset), (offset.T * share) @ X)
    check(sample.variance_along(V), (share @ (Y @ V.T) ** 2).sum())
    check(sample.standardised(weights > 0, genes), X[weights > 0][:, genes])
    check(sample.C, C)
    check(sample.Y, Y)
    leaders, rows = sample.leading_rows()
    check(rows, G[leaders])
    check(sample.gram_times(leaders[[4, 0]], W[:, :2]), W[:, :2] @ G[leaders[[4, 0]]])
    assert np.flatnonzero(~sample.usable).tolist() == [3]
    fewer = sample.among_responses(np.array([1, 4]))
    check(fewer.C, C[[1, 4]])
    check(fewer.Y, Y[:, [1, 4]])


def test_a_fold_without_a_huge_outlier_loses_no_digits_to_it(monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 5000)
    X, Y = toy_arrays()
    X[0, 0] = 1e9
    Z = np.ones((len(X), 1))
    whole = Moments(Problem(Predictors.of(Matrix(X)), Y, Z, scale=True))
    whole.keep_gram(10)
    weights = 1.0 * (np.arange(len(X)) >= 9)
    fold = Moments(whole.problem, weights, totals=whole.sums)
    expected = np.corrcoef(X[9:].T, Y[9:].T)
    assert_allclose(fold.gram(np.arange(5)), expected[:5, :5], atol=1e-10)
    assert_allclose(fold.C[:, 0], expected[X.shape[1] :, 0], atol=1e-10)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("n_left_out", [3, 2], ids=["every cell once", "not every cell"])
def test_folds_that_share_their_products_with_the_whole_get_their_own_gram(form, n_left_out):
    X, Y = toy_arrays(n=300, p=40, filled=0.2)
    left_out = [1.0 * (np.arange(len(X)) % 3 == fold) for fold in range(3)]
    whole = Moments(Problem(Predictors.of(Matrix(form(X))), Y, np.ones((len(X), 1)), scale=True))
    whole.keep_gram(10, left_out=left_out[:n_left_out])

    assert_allclose(whole.gram(np.arange(40)), np.corrcoef(X.T), atol=1e-12)
    for cells in [*left_out, 1.0 * (np.arange(len(X)) < 100)]:
        fold = Moments(whole.problem, 1 - cells, totals=whole.sums)
        for genes in np.arange(40), np.array([7, 2, 30]), np.arange(40):
            assert_allclose(fold.gram(genes), np.corrcoef(X[cells == 0][:, genes].T), atol=1e-12)
