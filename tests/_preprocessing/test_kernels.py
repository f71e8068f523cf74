"""The compiled passes over counts, against plain NumPy, for every way that counts are stored."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from scrrr._matrix.matrix import Matrix, dense
from scrrr._preprocessing.counts import checked_counts
from scrrr._preprocessing.normalisation import log_normalised
from scrrr._preprocessing.selection import DECAY, MIN_CELLS, MIN_DROPOUT, rank_by_dropout

FORMS = pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix])
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint16])


def counts(dtype):
    """From ones to tens of thousands, with an empty cell and, among floats, a quantifier's fractions."""
    rng = np.random.default_rng(0)
    X = np.ceil(np.exp(rng.uniform(0, 11, (60, 30)))) * (rng.random((60, 30)) < 0.6)
    X[:, :5] += 0.25 * (X[:, :5] > 0)
    X[[0, 31, -1]] = 0
    return X.astype(dtype)


@FORMS
@DTYPES
@pytest.mark.parametrize("threshold", [0, 0.5, 32])
def test_dropout_scores(form, dtype, threshold):
    weights = np.random.default_rng(1).integers(3, size=60)
    found = rank_by_dropout(Matrix(form(counts(dtype))), threshold, weights.astype(float))

    X = np.repeat(counts(dtype).astype(float), weights, axis=0)
    assert ((threshold < X).sum(axis=0) >= MIN_CELLS).all()
    mean_log = [np.log2(gene[gene > threshold]).mean() for gene in X.T]
    assert_allclose(found.score, mean_log + np.log((threshold >= X).mean(axis=0) - MIN_DROPOUT) / DECAY)
    assert_allclose(found.mean, X.mean(axis=0))


@FORMS
@DTYPES
def test_depths_and_normalised_values(form, dtype):
    source = form(counts(dtype))
    X = counts(dtype).astype(float)
    depth = X.sum(axis=1)
    assert_array_equal(checked_counts(range(30), source, "auto").depth, depth)
    expected = np.log2(1 + 1e4 * X / np.maximum(depth, 1)[:, None])
    assert_allclose(dense(log_normalised(source, 1e4)), expected, rtol=1e-6)
    assert_array_equal(dense(source), X)
