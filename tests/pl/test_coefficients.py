import numpy as np

import scrrr as sr
from tests.results import analysed, paired, texts


def test_each_tile_is_the_coefficient_of_its_row_and_column():
    mdata = analysed()
    ax = sr.pl.coefficients(mdata, genes=5, show=False)
    expected = sr.get.coefficients(mdata).loc[texts(ax.get_yticklabels()), texts(ax.get_xticklabels())]
    np.testing.assert_allclose(ax.collections[0].get_array(), expected)
    assert sum(ax.collections[0].get_clim()) == 0
    assert ax.get_title(loc="right") == "5 of 8 genes"


def test_like_responses_lie_together():
    mdata = paired(responses=["a1", "b1", "c1", "a2", "b2", "c2"])
    Y = mdata["ephys"].X
    Y[:, 3:] = Y[:, :3] + 0.01 * Y[:, 3:]
    sr.tl.sparse_rrr(mdata, n_genes=8)
    letters = [name[0] for name in texts(sr.pl.coefficients(mdata, show=False).get_xticklabels())]
    assert letters[::2] == letters[1::2]
