"""A whole cross-validation: the grid, its fits to all cells and to each split, and the choice among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from .._matrix.moments import Moments
from .._models.protocols import Fit, Grid, Model
from .._utils.messages import warn
from .engine import Selector, prepared_for
from .sampling import Split
from .scores import Coverage
from .tuning import Comparison
from .validation import Fold, fit_folds, out_of_fold

MOST_FOLDS_SUMMED = 20
"""The test cells of up to so many folds each keep their own XᵀX, which halves the work on that."""


@dataclass(frozen=True)
class Validation:
    """What a cross-validation finds. Settings go by their position in `comparison.settings`."""

    comparison: Comparison
    fits: list[Fit]
    """Each setting's fit to all cells."""
    candidates: np.ndarray | None
    """The genes that were selected on all cells, if each split selects its own."""
    best: int
    sparsest: int
    """The sparsest setting within one standard error of the best."""
    predicted: np.ndarray
    baseline: np.ndarray
    """The out-of-fold predictions of the best setting, and those of the covariates alone."""
    inner_best: list[int]
    """The setting that each split's inner splits choose."""


def validate(
    whole: Moments,
    kind: type[Model],
    choices: Mapping[str, Sequence[Any]],
    splits: Sequence[Split],
    units: np.ndarray,
    *,
    inner: Sequence[Sequence[Split]],
    select: Selector | None,
    predict: np.ndarray,
) -> Validation:
    """Score every combination of the `choices` on the `splits`, and choose among them.

    Parameters
    ----------
    units
        Each cell's group, or the cell itself, numbered from 0.
    inner
        For a nested estimate, the splits of each split's training cells.
    select
        Chooses the candidate genes of a sample.
    predict
        A mask of the cells to predict out of fold.
    """
    whole.keep_gram(1 + len(splits) + sum(map(len, inner)), left_out=_left_out_once(splits, len(units)))
    whole = prepared_for(splits, whole)
    candidates = None if select is None else select(whole.weights)
    among_candidates = whole if select is None else Moments(whole.problem, totals=whole.sums, candidates=candidates)
    grid = kind.grid(among_candidates, choices)
    run = partial(fit_folds, whole, grid, units=units, select=select)
    # On tall data, the fit to all cells shares the folds' passes. Otherwise it tells them which genes to try.
    if whole.problem.X.tall:
        like: list[Fit] = []
        all_cells = Split(test=np.zeros(0, dtype=int))
        fits, *folds = run(like, [all_cells, *splits])
    else:
        fits = grid.fit(among_candidates)
        like = fits
        folds = run(like, splits)

    # An empty model can be the best, but no tool would fit it.
    allowed = np.array([len(fit.genes) > 0 for fit in fits])
    allowed |= ~allowed.any()
    comparison = _compare(grid, folds, splits, units)
    best, sparsest = comparison.choose(allowed)
    predicted, baseline = out_of_fold(whole.problem, splits, folds, best, predict)
    inner_best = [_compare(grid, run(like, some), some, units).choose(allowed)[0] for some in inner]
    return Validation(comparison, fits, candidates, best, sparsest, predicted, baseline, inner_best)


def _left_out_once(splits: Sequence[Split], n_cells: int) -> list[np.ndarray]:
    """Return the weights that the first few splits lack, if those test as many cells as there are."""
    tested = list(accumulate(len(split.test) for split in splits[:MOST_FOLDS_SUMMED]))
    n_folds = tested.index(n_cells) + 1 if n_cells in tested else 0
    return [1 - split.weights(n_cells) for split in splits[:n_folds]]


def _compare(grid: Grid, folds: Sequence[Fold], splits: Sequence[Split], units: np.ndarray) -> Comparison:
    n_failed = sum(not fit.converged for fold in folds for fit in fold.fits)
    if n_failed:
        warn(f"The solver did not converge in {n_failed} fits. Leave out the smallest penalties.")
    return Comparison(grid.settings, folds, Coverage.of(splits, units))
