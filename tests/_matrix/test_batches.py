"""Sharing passes among the fits of a batch, and keeping genes between passes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from scrrr._matrix import matrix, passes
from scrrr._matrix.batches import map_sharing_passes
from scrrr._matrix.matrix import Matrix
from scrrr._matrix.predictors import Predictors
from tests.samples import toy_arrays
from tests.storage import CountedFile

X, _ = toy_arrays(n=300, p=50, filled=0.2)
ONES = np.ones(len(X))


@pytest.fixture
def file(monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 1000)
    return CountedFile(sparse.csr_matrix(X))


def power_iteration(predictors, n_steps):
    """Each request depends on the answer before, which is also written to."""
    vector = np.ones((1, X.shape[1]))
    for _ in range(n_steps):
        vector = predictors.gram_times(ONES, np.arange(X.shape[1]), vector * n_steps)
        vector /= np.linalg.norm(vector)
    return vector[0]


def test_a_batch_takes_the_passes_of_its_most_demanding_member(file, monkeypatch):
    monkeypatch.setattr(passes, "can_spare", lambda n_bytes: False)
    steps = [2, 0, 4, 1, 3]
    for n_steps, found in zip(
        steps, map_sharing_passes(power_iteration, Predictors.of(Matrix(file)), steps), strict=True
    ):
        assert_allclose(found, power_iteration(Predictors.of(Matrix(X)), n_steps))
    assert file.passes == 4


def test_genes_that_were_asked_for_need_no_further_pass(file):
    predictors = Predictors.of(Matrix(file))
    predictors.gram(ONES, np.array([9, 2]))
    predictors.gram_rows(ONES, np.array([30]))
    genes = np.array([30, 2, 9])
    assert_allclose(predictors.values(ONES > 0, genes), X[:, genes])
    assert_allclose(predictors.gram(ONES, genes), X[:, genes].T @ X[:, genes])
    assert file.passes == 2


def test_a_fit_that_asks_something_else_each_time_still_ends_with_the_right_answer(file):
    rng = np.random.default_rng(0)

    def erratic(predictors, _):
        weights = rng.random(len(X))
        return weights, predictors.products(weights, ONES[:, None])[0]

    for weights, sums in map_sharing_passes(erratic, Predictors.of(Matrix(file)), range(3)):
        assert_allclose(sums, weights @ X)


def test_an_error_in_one_fit_ends_the_batch(file, monkeypatch):
    monkeypatch.setattr(passes, "can_spare", lambda n_bytes: False)

    def fragile(predictors, n_steps):
        power_iteration(predictors, n_steps)
        raise ArithmeticError(f"after {n_steps}")

    with pytest.raises(ArithmeticError, match="after 1"):
        map_sharing_passes(fragile, Predictors.of(Matrix(file)), [5, 1])
    assert file.passes == 1


def test_a_few_genes_of_a_file_are_loaded_at_once(file):
    predictors = Predictors.of(Matrix(file, columns=np.arange(X.shape[1]) < 10))
    for _ in range(3):
        assert_allclose(predictors.products(ONES, ONES[:, None])[0], X[:, :10].sum(axis=0))
    assert file.passes == 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("block_entries", [1000, 10**6])
def test_kept_genes_of_a_matrix_in_memory_change_no_answer(form, block_entries, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", block_entries)
    predictors = Predictors.of(Matrix(form(X)))
    predictors.keep(np.array([30, 2, 9]))
    shifted = X - predictors.shift
    for reader in predictors, predictors.for_many_samples():
        for genes in np.array([9, 30]), np.array([9, 31]):
            assert_allclose(reader.gram(ONES, genes), shifted[:, genes].T @ shifted[:, genes])
            assert_allclose(reader.gram_rows(ONES, genes), shifted[:, genes].T @ shifted, atol=1e-10)
