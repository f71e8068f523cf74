from matplotlib.colors import to_hex

import scrrr as sr
from scrrr.pl._figure import BLUE
from tests.results import analysed, texts


def test_bars_are_frequencies_and_the_fits_genes_stand_out():
    mdata = analysed()
    ax = sr.pl.stability(mdata, show=False)
    var = mdata["rna"].var.loc[texts(ax.get_yticklabels())]
    assert [bar.get_width() for bar in ax.patches] == var["srrr_stability"].tolist()
    assert var["srrr_stability"].is_monotonic_decreasing
    assert [to_hex(bar.get_facecolor()) == BLUE for bar in ax.patches] == var["srrr_selected"].tolist()
    assert var["srrr_selected"].sum() == 8 < len(var)
