"""Checks against all genes that wait for one shared product, and fits that are made again when theirs fails."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import scrrr as sr
from scrrr._matrix import matrix, totals
from scrrr._matrix.blocks import DenseBlock, SparseBlock
from scrrr._matrix.matrix import Matrix
from scrrr._matrix.predictors import Predictors
from scrrr._models.rrr import elastic_net
from scrrr._resampling import postponing
from scrrr._resampling.postponing import map_postponing_checks
from scrrr._utils.threads import using_jobs
from tests.samples import as_mudata, toy_arrays, with_gaps

X, Y = toy_arrays(n=150, p=400, filled=0.2)
FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


class Guesser:
    """Guesses the column sums under an item's weights, wrongly for some items, and mends a guess that fails."""

    def __init__(self, wrong):
        self.wrong = wrong
        self.calls = []

    def __call__(self, predictors, item):
        self.calls.append(item)
        weights = np.random.default_rng(item).poisson(size=len(X)).astype(float)
        guess = weights @ (X - predictors.shift) + (item in self.wrong)

        def passes(predictors):
            return np.allclose(predictors.products(weights, np.ones((len(X), 1))), guess)

        if predictors.checks.postpone:
            predictors.checks.owed.append(passes)
        elif not passes(predictors):
            predictors.checks.failed = True
            return item, "mended"
        return item, "guessed"


def run(guesser, form=np.asarray):
    with using_jobs(1):
        return list(map_postponing_checks(guesser, Predictors.of(Matrix(form(X))), [range(10), range(10, 20)]))


@FORMS
def test_only_the_fits_that_fail_are_made_again(form):
    guesser = Guesser(wrong={4, 17})
    assert run(guesser, form) == [(item, "mended" if item in guesser.wrong else "guessed") for item in range(20)]
    assert sorted(guesser.calls) == sorted([*range(20), 4, 17])


def test_nothing_is_postponed_while_many_checks_fail():
    guesser = Guesser(wrong=set(range(0, 20, 2)))
    run(guesser)
    assert guesser.calls == list(range(20))


@pytest.mark.parametrize(("form", "block"), [(np.asarray, DenseBlock), (sparse.csr_array, SparseBlock)])
def test_a_batch_shares_one_product(form, block, monkeypatch):
    widths = []
    products = block.products
    monkeypatch.setattr(block, "products", lambda *args: widths.append(args[-1].shape[1]) or products(*args))
    run(Guesser(wrong=()), form)
    assert widths == [1, 9, 10]


@FORMS
@pytest.mark.parametrize("responses", [Y, with_gaps(Y)], ids=["complete", "gaps"])
def test_postponing_changes_no_result(form, responses, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 5000)
    monkeypatch.setattr(totals, "FEW_GENES", 0)
    monkeypatch.setattr(elastic_net, "SPARE_GENES", 0)  # so that checks fail too

    def results(most_failures):
        monkeypatch.setattr(postponing, "MOST_FAILURES", most_failures)
        mdata = sr.tl.sparse_rrr(as_mudata(form(X), responses), n_genes=15, evaluate=False, copy=True)
        sr.tl.bootstrap(mdata, n_boot=12)
        sr.tl.permutation_test(mdata, n_perms=20)
        sr.tl.cross_validate(mdata, n_folds=5, n_genes=[5, 40])
        return mdata["rna"].var["srrr_stability"], mdata.uns["srrr_permutation"], mdata.uns["srrr_cv"]["summary"]

    (stability, permutation, summary), always = results(0), results(2)
    assert_array_equal(stability, always[0])
    assert_array_equal(permutation["null"], always[1]["null"])
    assert_array_equal(summary["r2"], always[2]["r2"])


@FORMS
def test_products_side_by_side_equal_those_one_by_one(form, monkeypatch):
    monkeypatch.setattr(DenseBlock, "columns_at_once", 70)
    rng = np.random.default_rng(0)
    factors = [(1.0 * rng.poisson(size=len(X)), rng.normal(size=(len(X), width))) for width in (2, 1, 65, 90, 3, 40)]
    found = postponing.map_waiting_for_passes(lambda X, f: X.products(*f), Predictors.of(Matrix(form(X))), factors)
    for (weights, D), product in zip(factors, found, strict=True):
        assert_allclose(product, (D.T * weights) @ (X - Predictors.of(Matrix(form(X))).shift), atol=1e-10)
