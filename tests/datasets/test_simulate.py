import numpy as np
import pytest

import scrrr as sr
from tests.samples import snapshot


def test_is_seeded():
    seeds = 1, np.random.default_rng(1), 2
    first, again, other = (snapshot(sr.datasets.simulate_patchseq(20, 30, rng=rng)) for rng in seeds)
    assert first == again != other


def test_looks_like_patchseq_and_says_that_it_is_not():
    mdata = sr.datasets.simulate_patchseq()
    X = mdata["rna"].X.toarray()
    assert mdata.uns["simulated"]
    assert (X.dtype, X.min()) == (np.int32, 0)
    assert 0.3 < (X == 0).mean() < 0.9
    assert np.median(X.var(axis=0) / X.mean(axis=0)) > 10
    assert mdata["rna"].obs["cell_type"].nunique() == 4
    widths = mdata["ephys"].to_df()["AP width (ms)"].groupby(mdata["rna"].obs["cell_type"], observed=True)
    assert widths.mean().idxmin() == "fast-spiking"


def test_the_true_genes_can_be_found():
    mdata = sr.datasets.simulate_patchseq()
    sr.pp.recipe_patchseq(mdata)
    sr.tl.sparse_rrr(mdata)
    var = mdata["rna"].var
    assert var["true_gene"].sum() == 20
    assert (var["true_gene"] & var["srrr_selected"]).sum() >= 17


def test_sizes():
    assert sr.datasets.simulate_patchseq(1, 20)["rna"].shape == (1, 20)
    for size in (0, 20), (10, 19), (2.5, 20):
        with pytest.raises(ValueError, match="whole number of at least"):
            sr.datasets.simulate_patchseq(*size)
