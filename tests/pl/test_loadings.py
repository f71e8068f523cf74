import numpy as np
import pytest

import scrrr as sr
from tests.results import analysed, paired, texts


@pytest.mark.parametrize(("mod", "table"), [("rna", "genes"), ("ephys", "responses")])
def test_bars_are_loadings_and_lines_their_intervals(mod, table):
    mdata = analysed()
    axes = sr.pl.loadings(mdata, mod=mod, show=False)
    names = texts(axes[0].get_yticklabels())
    for k, ax in enumerate(axes):
        np.testing.assert_allclose([bar.get_width() for bar in ax.patches], mdata[mod][:, names].varm["srrr"][:, k])
        intervals = mdata.uns["srrr_bootstrap"][table].loc[names, [f"low_{k + 1}", f"high_{k + 1}"]]
        np.testing.assert_array_equal(np.array(ax.collections[0].get_segments())[:, :, 0], intervals)


def test_one_gene_and_one_response():
    mdata = paired(responses="a")
    sr.tl.sparse_rrr(mdata, rank=1, n_genes=1)
    assert len(sr.pl.loadings(mdata, show=False).patches) == 1
    assert sr.pl.coefficients(mdata, show=False).collections[0].get_array().shape == (1, 1)
