import numpy as np
import pytest

import scrrr as sr
from tests.results import analysed


def test_a_curve_holds_the_row_norms_of_naive_fits():
    mdata = analysed()
    ax = sr.pl.path(mdata, rank=2, l1_ratio=1, genes="_gene", show=False)
    penalty, norm = ax.lines[0].get_xydata()[5]
    sr.tl.sparse_rrr(mdata, rank=2, l1_ratio=1, penalty=penalty, relax=False)
    assert norm == pytest.approx(sr.get.genes(mdata)["norm"]["_gene"], rel=0.02)
    assert ax.xaxis_inverted()


def test_the_default_is_the_best_path_with_its_penalty_marked():
    mdata = analysed()
    best, ax = mdata.uns["srrr_cv"]["best"], sr.pl.path(mdata, show=False)
    assert ax.get_xlabel() == f"Penalty (rank {best['rank']}, l1_ratio {best['l1_ratio']:g})"
    np.testing.assert_array_equal(ax.lines[-1].get_xdata(), best["penalty"])


def test_a_path_that_was_not_run_lists_those_that_were():
    with pytest.raises(ValueError, match=r"rank \[1, 2\] and l1_ratio \[0.5, 1.0\]"):
        sr.pl.path(analysed(), rank=3)
