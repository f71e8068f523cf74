"""Permutation tests for a model and for each further component.

Stage k asks whether anything is left once the first k components are taken out: their gene scores
become covariates, and their directions are projected out of the responses. The remaining components
are then fitted to the responses as they are and shuffled, with one and the same procedure.

What is shuffled are residuals. Shuffled, they are no longer orthogonal to the covariates, and lose variance
when those are regressed out again. Each draw is therefore scaled back to the variances of the data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._matrix.moments import Moments, Problem
from .._matrix.responses import regress_out
from .._models.protocols import Fit, Model
from .._models.scoring import explained, scores
from .._utils.memory import require_memory
from .engine import map_samples, prepared_for
from .sampling import Permutation, Sample, Split

TIE = 1e-9
"""Statistics that agree to this share are equal but for rounding, and count against the data."""


@dataclass(frozen=True)
class PermutationTest:
    """The R² of the components from each one on, its null values (permutations x stages) and p-values."""

    statistic: np.ndarray
    null: np.ndarray
    pvalue: np.ndarray


def permutation_test(
    whole: Moments, model: Model, fit: Fit, permutations: Sequence[Permutation], *, n_jobs: int | None
) -> PermutationTest:
    """Compare what each stage explains in the data with what it explains in the permutations."""
    whole = prepared_for(permutations, whole)
    blocks = permutations[0].blocks
    if blocks.any():
        # A fit to all cells spends its genes on what tells the blocks apart, which no shuffle changes.
        whole = Moments(_within_blocks(whole.problem, blocks))
        if not whole.usable.any() or not whole.y_squares.any():
            raise ValueError("Nothing varies within `groups`, so there is nothing to test.")
        fit = model.quick_fit(whole, 0)

    unshuffled = Split(test=np.zeros(0, dtype=int))
    samples: list[Sample] = [unshuffled, *permutations]
    gains = []
    for skip, problem in enumerate(_stages(whole, fit)):
        stage = Moments(problem)
        stage.keep_gram(len(samples), like=whole)
        gains.append(map_samples(partial(_gain, model, skip), stage, samples, n_jobs=n_jobs, label="Permutations"))
    values = np.transpose(gains) / whole.y_squares.sum()
    return PermutationTest(values[0], values[1:], p_values(values[0], values[1:]))


def p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Return a p-value per component, never below an earlier one's. The data count as one more draw of the null."""
    reached = (null >= observed - TIE * np.abs(observed)).sum(axis=0)
    return np.maximum.accumulate((reached + 1) / (len(null) + 1))


def _within_blocks(problem: Problem, blocks: np.ndarray) -> Problem:
    """Add the blocks to the covariates."""
    n_blocks = blocks.max() + 1
    require_memory(32 * len(blocks) * n_blocks, f"Regressing out {n_blocks:,} groups", "Pass coarser `groups`.")
    return replace(problem, Z=np.hstack([problem.Z, blocks[:, None] == np.arange(1, n_blocks)]))


def _stages(whole: Moments, fit: Fit) -> Iterator[Problem]:
    """Yield the residuals and covariates of each stage."""
    problem = whole.problem
    missing = np.isnan(problem.Y)
    XW = scores(problem, whole.x, [fit], np.ones(len(problem.Y), dtype=bool))
    sd = XW.std(axis=0)
    XW /= np.where(sd > 0, sd, 1)
    for k in range(len(fit.W)):
        # The responses' slopes on the earlier scores span the directions that are taken.
        Z = np.hstack([problem.Z, XW[:, :k]])
        regression = regress_out(np.where(missing, np.nan, whole.Y), Z)
        slopes = regression.scaling.effect[problem.Z.shape[1] :]
        residuals = regression.values - regression.values @ np.linalg.pinv(slopes) @ slopes
        residuals[missing] = 0
        Y = np.where(missing, np.nan, residuals)
        variance = (residuals**2).sum(axis=0) / np.maximum((~missing).sum(axis=0), 1)
        yield replace(problem, Y=Y, Z=Z, y_variance=variance)


def _gain(model: Model, skip: int, moments: Moments, _: Sample) -> float:
    return float(explained(moments, model.quick_fit(moments, skip)).sum())
