"""Scores of held-out cells, pooled over folds, with their standard errors.

R² and correlations are ratios of sums over cells. Averaging each fold's own ratio is biased when folds are
small, so the sums are pooled first. The standard error is the delta method's, from how the sums vary between
cells, or between groups if those were held out. Repeated folds test the same cells again, and do not shrink it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .sampling import Split


class Estimate(NamedTuple):
    """A score and its standard error. Both are NaN where they are not defined."""

    value: np.ndarray
    se: np.ndarray


@dataclass(frozen=True)
class Tally:
    """The sums of a few terms over the tested units, and of their products. Leading axes hold many tallies."""

    sums: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, terms: Sequence[np.ndarray], units: np.ndarray) -> Self:
        """Add up terms whose last axis runs over cells. `units` numbers each cell's group, or the cell itself."""
        stacked = np.stack(np.broadcast_arrays(*terms), axis=-2)
        order = np.argsort(units, kind="stable")
        starts = np.flatnonzero(np.diff(units[order], prepend=-1))
        if len(starts) < len(units):
            stacked = np.add.reduceat(stacked[..., order], starts, axis=-1)
        return cls(stacked.sum(axis=-1), np.vecdot(stacked[..., :, None, :], stacked[..., None, :, :]))

    @classmethod
    def pooled(cls, tallies: Sequence[Self]) -> Self:
        """Add up the tallies of several folds."""
        return cls(np.sum([t.sums for t in tallies], axis=0), np.sum([t.products for t in tallies], axis=0))

    @classmethod
    def joined(cls, tallies: Sequence[Self]) -> Self:
        """Join tallies along their first axis."""
        return cls(np.concatenate([t.sums for t in tallies]), np.concatenate([t.products for t in tallies]))

    def __getitem__(self, index: int) -> Self:
        return type(self)(self.sums[index], self.products[index])


@dataclass(frozen=True)
class Coverage:
    """How many units some splits test, and how often on average."""

    n_units: int
    repeats: float = 1.0

    @classmethod
    def of(cls, splits: Sequence[Split], units: np.ndarray) -> Self:
        """Count the tested units."""
        tested = np.concatenate([np.unique(units[split.test]) for split in splits])
        n_units = len(np.unique(tested))
        return cls(n_units, len(tested) / n_units)

    def standard_error(self, tally: Tally, gradient: np.ndarray) -> np.ndarray:
        """Return that of a function of the sums, which scaling all of them alike must leave as it is."""
        if self.n_units < 2:
            return np.full(gradient.shape[:-1], np.nan)
        variance = np.einsum("...a,...ab,...b->...", gradient, tally.products, gradient)
        return np.sqrt(np.maximum(variance, 0) * self.repeats * self.n_units / (self.n_units - 1))


def error_tally(errors: np.ndarray, totals: np.ndarray, units: np.ndarray) -> Tally:
    """Tally each cell's squared error, and that of predicting it without genes."""
    return Tally.of([errors, totals], units)


def pooled_r2(tally: Tally, coverage: Coverage) -> Estimate:
    """Return 1 − Σ errors / Σ totals for an `error_tally`."""
    errors, totals = np.moveaxis(tally.sums, -1, 0)
    totals = np.where(totals > 0, totals, np.nan)
    gradient = np.stack([-1 / totals, errors / totals**2], axis=-1)
    return Estimate(1 - errors / totals, coverage.standard_error(tally, gradient))


def product_tally(a: np.ndarray, b: np.ndarray, units: np.ndarray) -> Tally:
    """Tally two scores, each measured from the mean of the training cells.

    No term changes if a fold flips the sign of both, so folds need no alignment, which would look at test cells.
    """
    return Tally.of([a * b, a * a, b * b], units)


def pooled_correlation(tally: Tally, coverage: Coverage) -> Estimate:
    """Return the correlation for a `product_tally`. A score that is zero throughout counts as uncorrelated."""
    ab, aa, bb = np.moveaxis(tally.sums, -1, 0)
    constant = aa * bb == 0
    aa = np.where(constant, np.inf, aa)
    bb = np.where(constant, np.inf, bb)
    size = np.sqrt(aa * bb)
    correlation = ab / size
    gradient = np.stack([1 / size, -correlation / (2 * aa), -correlation / (2 * bb)], axis=-1)
    return Estimate(correlation, coverage.standard_error(tally, gradient))
