import numpy as np
from sklearn.metrics import r2_score

import scrrr as sr
from tests.results import assert_nothing_is_cut_off, dots, paired


def test_panels_show_the_observed_cells_and_their_r2_best_first():
    mdata = paired()
    mdata["ephys"].X[:10, 4] = np.nan
    sr.tl.cross_validate(mdata, n_folds=3, n_jobs=1)
    axes, scores = sr.pl.prediction(mdata, color="kind", show=False), []
    for ax in axes:
        name, score = ax.get_title().split("\nR² = ")
        predicted, observed = dots(ax)[0].T
        np.testing.assert_allclose(np.sort(observed), np.sort(mdata["ephys"].to_df()[name].dropna()))
        scores.append(r2_score(observed, predicted))
        assert score == f"{scores[-1]:.2f}".replace("-", "−")
    assert scores == sorted(scores, reverse=True)
    assert len(scores) == 6
    assert_nothing_is_cut_off(axes[0].figure)
    assert len(dots(sr.pl.prediction(mdata[40:], responses=1, show=False))[0]) == 50
