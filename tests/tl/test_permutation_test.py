import numpy as np
import pytest
from scipy.stats import kstest

import scrrr as sr
from tests.samples import as_mudata, snapshot, toy, toy_arrays, with_gaps


def pvalues(mdata, groups=None, n_perms=19, rng=0, **options):
    sr.tl.sparse_rrr(mdata, **options)
    sr.tl.permutation_test(mdata, n_perms=n_perms, groups=groups, rng=rng, n_jobs=1)
    return mdata.uns["srrr_permutation"]["components"]["pvalue"].to_numpy()


def assert_uniform(values):
    """P-values from 19 permutations lie on a grid of 0.05, which jitter spreads out."""
    assert kstest(values - np.random.default_rng(0).uniform(0, 0.05, len(values)), "uniform").pvalue > 0.01


@pytest.mark.parametrize("options", [{"n_genes": 5}, {"penalty": 0.4}], ids=str)
@pytest.mark.filterwarnings("ignore:No penalty selects exactly")
def test_null_p_values_are_uniform(options):
    draws = [np.random.default_rng(seed).normal(size=(30, 34)) for seed in range(60)]
    assert_uniform([pvalues(as_mudata(A[:, 4:], A[:, :4]), rng=i, rank=1, **options)[0] for i, A in enumerate(draws)])


@pytest.mark.parametrize("covariates", [None, "age"])
def test_cell_type_alone_is_not_significant_within_types(covariates):
    values, kind = [], np.arange(45) % 3
    for seed in range(40):
        rng = np.random.default_rng(seed)
        A, age = rng.normal(size=(45, 24)) + 2 * rng.normal(size=(3, 24))[kind], rng.normal(size=45) + kind
        A += np.outer(age, rng.normal(size=24)) * bool(covariates)
        mdata = as_mudata(A[:, 4:], A[:, :4], kind=kind, age=age)
        values.append(pvalues(mdata, "kind", rng=seed, rank=1, n_genes=4, covariates=covariates)[0])
    assert_uniform(values)
    assert pvalues(mdata, rank=1, n_genes=4)[0] == 0.05


@pytest.mark.parametrize("gaps", [0, 0.15])
def test_a_component_beyond_the_true_rank_is_rarely_significant(gaps):
    values = []
    for seed in range(24):
        X, Y = toy_arrays(n=70, p=30, rank=1, seed=seed)
        values.append(pvalues(as_mudata(X, with_gaps(Y, gaps)), rng=seed, n_genes=5))
    first, second = np.transpose(values)
    assert (first == 0.05).mean() > 0.8
    assert (second <= 0.1).mean() <= 0.21
    assert second.mean() > 0.38


def test_true_components_are_found():
    mdata = sr.datasets.simulate_patchseq()
    sr.pp.recipe_patchseq(mdata)
    found = pvalues(mdata, rank=3, n_perms=39)
    assert found[0] == found[1] == 1 / 40 < 0.05 < found[2]
    assert mdata.uns["srrr_permutation"]["null"].shape == (39, 3)


@pytest.mark.parametrize("method", ["witten", "suo"])
def test_sparse_cca_and_jobs(method):
    mdata = sr.tl.sparse_cca(toy(n=200), method=method, n_genes=6, copy=True)
    one, two = (sr.tl.permutation_test(mdata, key="scca", n_perms=9, n_jobs=n, copy=True) for n in (1, 2))
    assert one.uns["scca_permutation"]["pvalue"] == 0.1
    assert snapshot(one) == snapshot(two)
