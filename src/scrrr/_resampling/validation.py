"""Fitting one split, and scoring and predicting its test cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from .._matrix.batches import map_sharing_passes
from .._matrix.imputation import response_scores
from .._matrix.moments import Moments, Problem, Scaling
from .._matrix.predictors import Predictors
from .._matrix.responses import ResponseScaling
from .._models.linear import LinearFit
from .._models.protocols import Fit, Grid
from .._models.scoring import predictions, scores
from .._utils.positions import mask_of
from .engine import Selector, map_samples
from .sampling import Split
from .scores import Tally, error_tally, product_tally

BATCH_ENTRIES = 2**15
"""Fits x cells that are scored at once: enough to hide Python's overhead, and few enough to stay in the cache."""


@dataclass(frozen=True)
class Fold:
    """One split's fits, and how they do on its test cells. All has an entry per setting.

    Tallies of scores have a second axis for the components, with NaN beyond a setting's rank.
    """

    fits: list[Fit]
    x: Scaling
    y: ResponseScaling
    errors: Tally
    products: Tally
    """Of the genes' and the responses' scores."""
    new_products: Tally
    """Of what each component adds to the earlier ones, where ranks are compared by their correlations."""
    correlations: np.ndarray
    """Pearson's, within this split alone."""


def fit_folds(
    whole: Moments,
    grid: Grid,
    like: Sequence[Fit],
    splits: Sequence[Split],
    units: np.ndarray,
    *,
    select: Selector | None = None,
    n_jobs: int | None = None,
) -> list[Any]:
    """Return a `Fold` for each split, or the fits alone for one without test cells.

    `like` may have the grid's fits to all cells.
    """
    run = partial(_fit_and_score, grid, like, units)
    return map_samples(run, whole, splits, keep_y_scale=True, select=select, n_jobs=n_jobs, label="Cross-validation")


def _fit_and_score(grid: Grid, like: Sequence[Fit], units: np.ndarray, moments: Moments, split: Split) -> Any:
    fits = grid.fit(moments, like)
    return _score(moments, fits, split, units, grid.settings[0].criterion) if len(split.test) else fits


def _score(moments: Moments, fits: list[Fit], split: Split, units: np.ndarray, criterion: str) -> Fold:
    problem = moments.problem
    cells = split.tested(len(units))
    units = units[cells]
    Z = problem.Z[cells]
    Y = moments.y.standardise(problem.Y[cells], Z)
    observed = ~np.isnan(Y)
    is_complete = observed.all()

    # The scores of all fits, as contiguous rows.
    all_XW = scores(problem, moments.x, fits, cells).T.copy()
    all_V = np.vstack([fit.V for fit in fits])
    all_YV = all_V @ Y.T if is_complete else np.nan_to_num(response_scores(moments, Y, all_V)).T.copy()
    Y = np.where(observed, Y, 0)
    totals = np.einsum("ij,ij->i", Y, Y)
    ranks = {len(fit.W) for fit in fits}
    highest_rank = max(ranks)

    errors = []
    products = []
    new_products = []
    correlations = []
    for batch, rows in _batches(fits, size=BATCH_ENTRIES // len(Y) + 1):
        XW = all_XW[rows].reshape(len(batch), -1, len(Y))
        YV = all_YV[rows].reshape(XW.shape)
        if is_complete and all(isinstance(fit, LinearFit) and fit.offsets is None for fit in batch):
            squared_errors = _linear_errors(batch, XW, YV, Y, totals)
        else:
            squared_errors = _squared_errors(batch, XW, Y, Z, observed)
        errors.append(error_tally(squared_errors, totals, units))

        tally = _padded_tally(product_tally(XW, YV, units), highest_rank)
        products.append(tally)
        if criterion == "correlation" and len(ranks) > 1:
            tally = _padded_tally(product_tally(*_new_parts(moments, batch, XW, YV), units), highest_rank)
        new_products.append(tally)
        correlations.append(_padded(_pearson(XW, YV), highest_rank))
    return Fold(
        fits,
        moments.x,
        moments.y,
        errors=Tally.joined(errors),
        products=Tally.joined(products),
        new_products=Tally.joined(new_products),
        correlations=np.concatenate(correlations),
    )


def _linear_errors(
    fits: Sequence[Any], XW: np.ndarray, YV: np.ndarray, Y: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """Return the `_squared_errors` of linear fits to complete responses. `totals` has each cell's ‖y‖².

    ‖y − Bᵀt‖² = ‖y‖² + tᵀ(B Bᵀ t − 2 B y) takes a value per component, where predicting takes one per response.
    """
    B = np.array([fit.coef for fit in fits])
    By = YV if all(fit.coef is fit.V for fit in fits) else B @ Y.T
    return totals + np.einsum("sci,sci->si", XW, B @ B.mT @ XW - 2 * By)


def _squared_errors(
    fits: Sequence[Fit], XW: np.ndarray, Y: np.ndarray, Z: np.ndarray, observed: np.ndarray
) -> np.ndarray:
    """Return fits x cells: the sum of the squared errors in a cell's observed responses."""
    errors = np.empty((len(fits), len(Y)))
    for row, fit in enumerate(fits):
        residuals = (Y - predictions(fit, XW[row].T, Z)) * observed
        errors[row] = np.einsum("ij,ij->i", residuals, residuals)
    return errors


def _batches(fits: Sequence[Fit], size: int) -> Iterator[tuple[list[Fit], slice]]:
    """Yield up to `size` fits of one rank, and their rows among the components of all fits."""
    row = 0
    for rank, group in groupby(fits, key=lambda fit: len(fit.W)):
        same_rank = list(group)
        for start in range(0, len(same_rank), size):
            batch = same_rank[start : start + size]
            yield batch, slice(row, row + rank * len(batch))
            row += rank * len(batch)


def _new_parts(moments: Moments, fits: Sequence[Fit], XW: np.ndarray, YV: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take from each score what covaries, in the training cells, with the other side's earlier scores.

    A later component can repeat an earlier one with other genes. It then correlates as well, and tells nothing
    new. This is Gaussian elimination on the scores' cross-covariance, and leaves nothing beyond its true rank.
    """
    cross = np.array([fit.W @ (fit.V @ moments.C[:, fit.genes]).T for fit in fits])
    XW = XW.copy()
    YV = YV.copy()
    for k in range(cross.shape[1]):
        pivot = cross[:, k, k, None]
        inverse = np.divide(1, pivot, where=pivot != 0, out=np.zeros_like(pivot))
        x_shares = cross[:, k + 1 :, k] * inverse
        y_shares = cross[:, k, k + 1 :] * inverse
        XW[:, k + 1 :] -= x_shares[:, :, None] * XW[:, k, None]
        YV[:, k + 1 :] -= y_shares[:, :, None] * YV[:, k, None]
        cross[:, k + 1 :, k + 1 :] -= x_shares[:, :, None] * cross[:, k, None, k + 1 :]
        YV[:, k] *= np.sign(pivot)
    return XW, YV


def _pearson(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Correlate along the last axis. A constant score counts as uncorrelated, and one cell gives NaN."""
    if A.shape[-1] == 1:
        return np.full(A.shape[:-1], np.nan)
    # Subtracting the first cell makes a constant score exactly zero, which subtracting its mean may not.
    A = A - A[..., :1]
    B = B - B[..., :1]
    A -= A.mean(axis=-1, keepdims=True)
    B -= B.mean(axis=-1, keepdims=True)
    size = np.sqrt(np.vecdot(A, A) * np.vecdot(B, B))
    return np.divide(np.vecdot(A, B), size, where=size > 0, out=np.zeros(size.shape))


def _padded(values: np.ndarray, rank: int) -> np.ndarray:
    """Lengthen the second axis to `rank`, with NaN."""
    padded = np.full((len(values), rank, *values.shape[2:]), np.nan)
    padded[:, : values.shape[1]] = values
    return padded


def _padded_tally(tally: Tally, rank: int) -> Tally:
    return Tally(_padded(tally.sums, rank), _padded(tally.products, rank))


def out_of_fold(
    problem: Problem, splits: Sequence[Split], folds: Sequence[Fold], setting: int, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Predict the responses of a mask of cells in their own units: with the genes, and from the covariates alone.

    Each cell is predicted by the first fold that tests it. A response that this fold never saw is NaN.
    """
    pending = cells.copy()
    jobs = []
    for split, fold in zip(splits, folds, strict=True):
        chosen = pending & split.tested(len(cells))
        if chosen.any():
            jobs.append((np.flatnonzero(chosen), fold.fits[setting], fold.x, fold.y))
            pending &= ~chosen

    predicted = np.full((cells.sum(), problem.Y.shape[1]), np.nan)
    baseline = predicted.copy()
    row_of = np.cumsum(cells) - 1
    standardised = map_sharing_passes(partial(_predict, problem), problem.X, jobs)
    for (chosen, _, _, y), values in zip(jobs, standardised, strict=True):
        predicted[row_of[chosen]] = y.restore(values, problem.Z[chosen])
        baseline[row_of[chosen]] = y.restore(0.0, problem.Z[chosen])
    return predicted, baseline


def _predict(problem: Problem, X: Predictors, job: tuple[np.ndarray, Fit, Scaling, ResponseScaling]) -> np.ndarray:
    chosen, fit, x, _ = job
    cells = mask_of(chosen, len(problem.Y))
    return predictions(fit, scores(problem.with_data(X, problem.Y), x, [fit], cells), problem.Z[cells])
