"""Outlying cells: weighing them down, and naming those that dominate a fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._matrix.moments import Moments
from ..._utils.messages import listing, logger
from ..linear import LinearFit
from ..protocols import Fit
from ..scoring import predictions, scores
from .forward import pilot_fit

CUTOFF = 3.5
"""Cells keep their full weight up to this many times the median distance: 2.4 standard deviations, for one Gaussian
response. Less costs accuracy on clean data."""

SPREAD_QUANTILE = 0.95
"""The quantile of a response's deviations that measures its spread. A lower one takes skewed tails for outliers."""

TIED = 1e-12
"""A spread this small beside the largest deviation is rounding error."""

PILOT_GENES = 10
"""Enough to tell a rare type of cell from an outlier, and too few to fit the outlier."""

ROUNDS_WITHOUT_GENES = 2
"""Weights first come from the distance to the mean. Among thousands of genes, some would explain any one outlier."""

ROUNDS_WITH_GENES = 2
"""Then they come from the residuals of a pilot fit. Further rounds change them little."""

DOMINANT_SHARE = 1 / 3
"""A cell dominates a component if it has this share of the variance of its scores."""

DOMINANT_SD = 5.0
"""It must also be this many standard deviations from the others. Among a dozen cells, any one has a large share."""

MOST_CELLS_FOR_GENES = 10_000
"""Among more cells, a dominant one's genes would have to be 70 standard deviations off. That is not worth a pass."""


def huber_weights(moments: Moments, rank: int) -> np.ndarray:
    """Return a weight from 0 to 1 for each cell, which falls with the square of its distance beyond a cutoff.

    These are Huber's weights for a covariance matrix: however far off a cell is, it adds a bounded amount.
    """
    key = (huber_weights, rank)
    if key not in moments.remembered:
        moments.remembered[key] = _iterated_weights(moments, rank)
    return moments.remembered[key]


def _iterated_weights(moments: Moments, rank: int) -> np.ndarray:
    everyone = np.ones(len(moments.weights), dtype=bool)
    weights = np.ones(len(everyone))
    sample = moments
    for step in range(ROUNDS_WITHOUT_GENES + ROUNDS_WITH_GENES):
        if step:
            sample = reweighted(moments, weights)
        residuals = sample.y.standardise(sample.problem.Y, sample.problem.Z)
        residuals[:, sample.y_squares == 0] = np.nan
        spread = _spread(residuals, moments.weights)
        if step >= ROUNDS_WITHOUT_GENES and sample.C.any():
            pilot = pilot_fit(sample, rank, PILOT_GENES, rows={})
            residuals -= predictions(pilot, scores(sample.problem, sample.x, [pilot], everyone), sample.problem.Z)
        weights = _weights(residuals / spread, moments.weights)
    return weights


def reweighted(moments: Moments, weights: np.ndarray) -> Moments:
    """Return a sample with each cell's count multiplied by a weight. Means and scales follow the weights too."""
    return Moments(moments.problem, moments.weights * weights, totals=moments.sums, candidates=moments.usable)


def in_units_of(moments: Moments, fit: LinearFit, sample: Moments) -> LinearFit:
    """Express a fit to a `reweighted` sample in the standardised units of `moments`, with the same predictions."""
    genes = fit.genes
    raw_W = fit.W / sample.x.scale[genes]
    W = raw_W * moments.x.scale[genes]
    y_ratio = sample.y.scale / moments.y.scale
    coef = fit.coef * y_ratio

    score_shift = (moments.x.effect[:, genes] - sample.x.effect[:, genes]) @ raw_W.T
    offsets = (score_shift @ coef + (sample.y.effect - moments.y.effect) / moments.y.scale).T
    if fit.offsets is not None:
        offsets += fit.offsets * y_ratio[:, None]
    return replace(fit, W=W, coef=coef, offsets=offsets, GW=None)


def name_dominant_cells(fit: Fit, whole: Moments, cells: Sequence[str]) -> None:
    """Log the cells that dominate a component, on the side of the genes or of the responses."""
    sides = [whole.responses.scores(fit.V)]
    if len(cells) <= MOST_CELLS_FOR_GENES:
        sides.append(scores(whole.problem, whole.x, [fit], np.ones(len(cells), dtype=bool)))
    squares = np.stack(sides) ** 2
    totals = squares.sum(axis=1, keepdims=True)
    variance_of_others = (totals - squares) / len(cells)
    dominant = (squares > DOMINANT_SHARE * totals) & (squares > DOMINANT_SD**2 * variance_of_others)
    dominant &= fit.W.any(axis=1)
    for component, found in enumerate(dominant.any(axis=0).T, start=1):
        if found.any():
            names = listing(cells[cell] for cell in np.flatnonzero(found).tolist())
            message = 'Component %d is dominated by the cell %s. Check it, or pass `loss="huber"` to weigh it down.'
            logger.warning(message, component, names)


def _spread(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return a scale for each column that a few cells cannot inflate, or NaN where nearly all cells tie."""
    deviations = np.abs(values.T - _quantiles(values.T, 0.5, counts)[:, None])
    spread = _quantiles(deviations, SPREAD_QUANTILE, counts)
    return np.where(spread > TIED * np.fmax.reduce(deviations, axis=1), spread, np.nan)


def _weights(residuals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Weigh cells by the mean square of the residuals that they have."""
    n_observed = (~np.isnan(residuals)).sum(axis=1)
    squared_distance = np.nansum(residuals**2, axis=1) / np.where(n_observed > 0, n_observed, np.nan)
    (median,) = _quantiles(squared_distance[None], 0.5, counts)
    limit = CUTOFF**2 * median
    return limit / np.fmax(squared_distance, limit) if limit > 0 else np.ones(len(counts))


def _quantiles(rows: np.ndarray, level: float, counts: np.ndarray) -> np.ndarray:
    """Return a quantile of each row, in which a cell counts as often as it is in the sample, and NaN not at all."""
    ordered = np.sort(np.repeat(rows, counts.astype(int), axis=1), axis=1)  # which puts NaN last
    n_values = np.count_nonzero(~np.isnan(ordered), axis=1)
    position = np.ceil(level * n_values).astype(int) - 1
    return ordered[np.arange(len(rows)), position]
