"""P-values of genes by repeated sample splitting, after Meinshausen, Meier and Bühlmann (2009).

One half of the cells selects some genes, and the directions V in which they predict the responses. The other half
had no say in either, so it can test each of those genes by ordinary regression. The splits' p-values are corrected
for the number of genes tested, and combined in a way that holds however the splits depend on each other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np
from scipy.special import fdtrc

from .._matrix.moments import Moments, Problem
from .._models.rrr.forward import forward_selection
from .conformal import observed_alike
from .engine import map_samples
from .sampling import Split

LOWEST_QUANTILE = 0.05
"""A gene must be significant in at least this share of the splits. This is the authors' γ_min."""

SELECTION_RIDGE = 60
"""The ridge with which genes are selected, as a number of cells. It bears on the test's power, not on its level."""

FEWEST_FREE_CELLS = 5
"""A response is tested only if this many cells are left over after the regression's coefficients."""

LEAST_RESIDUAL_SHARE = 1e-6
"""A cell that decides its own fitted value has a residual of zero, and its rounding error must not be blown up."""

NEGLIGIBLE = 1e-10
"""An eigenvalue this small beside the largest is rounding error."""


def gene_pvalues(
    whole: Moments, splits: Sequence[Split], groups: np.ndarray | None, *, rank: int, n_genes: int, n_jobs: int | None
) -> np.ndarray:
    """Return each candidate's adjusted p-value. With `groups`, only differences within a group count."""
    selecting = whole if groups is None else Moments(_within_groups(whole.problem, groups))
    run = partial(_select_and_test, whole.problem, groups, rank, n_genes)
    results = map_samples(run, selecting, splits, n_jobs=n_jobs, label="Sample splitting")

    genes = np.unique(np.concatenate([selected for selected, _ in results]))
    adjusted = np.ones((len(splits), len(genes)))
    for row, (selected, pvalues) in zip(adjusted, results, strict=True):
        row[np.searchsorted(genes, selected)] = np.minimum(pvalues * len(selected), 1)
    combined = np.ones(len(whole.usable))
    combined[genes] = combine(adjusted)
    return combined


def combine(pvalues: np.ndarray) -> np.ndarray:
    """Combine splits x genes: the least of each γ-quantile divided by γ, times the price of choosing γ."""
    n_splits = len(pvalues)
    first = ceil(LOWEST_QUANTILE * n_splits) - 1
    shares = np.arange(first + 1, n_splits + 1) / n_splits
    best = (np.sort(pvalues, axis=0)[first:] / shares[:, None]).min(axis=0)
    return np.minimum((1 - np.log(shares[0])) * best, 1)


def _within_groups(problem: Problem, groups: np.ndarray) -> Problem:
    """Centre the responses and covariates in each group, so that no genes are spent on telling groups apart."""
    Y = np.full(problem.Y.shape, np.nan)
    for cells, responses in observed_alike(problem.Y):
        Y[np.ix_(cells, responses)] = _centred(problem.Y[cells][:, responses], groups[cells])
    Z = np.hstack([problem.Z[:, :1], _centred(problem.Z[:, 1:], groups)])
    return replace(problem, Y=Y, Z=Z)


def _centred(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Subtract each group's mean. What is constant in a group becomes exactly zero."""
    _, first, group, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    values = values - values[first][group]
    sums = np.add.reduceat(values[np.argsort(group, kind="stable")], np.cumsum(sizes) - sizes)
    return values - (sums / sizes[:, None])[group]


def _select_and_test(
    problem: Problem, groups: np.ndarray | None, rank: int, n_genes: int, moments: Moments, split: Split
) -> tuple[np.ndarray, np.ndarray]:
    variance = moments.x_variance[moments.usable].sum() / max(moments.usable.sum(), 1)
    ridge = SELECTION_RIDGE / moments.n * variance
    genes = np.sort(forward_selection(moments, rank, n_genes, ridge))
    if not len(genes):
        return genes, np.ones(0)
    C = moments.C[:, genes]
    explained = C @ np.linalg.solve(moments.gram(genes) + ridge * np.eye(len(genes)), C.T)
    V = np.linalg.eigh(explained)[1].T[-min(rank, len(genes)) :]

    cells = split.tested(len(problem.Y))
    X = moments.standardised(cells, genes)
    Y = problem.Y[cells] / moments.y.scale
    blocks = np.zeros(len(X), dtype=int) if groups is None else groups[cells]
    return genes, regression_pvalues(X, Y, problem.Z[cells, 1:], blocks, V)


@dataclass(frozen=True)
class _Regression:
    """Least squares of some responses, along V. Arrays span all test cells, with zeros for those that lack them."""

    observed: np.ndarray
    influence: np.ndarray
    """Cells x genes: the weight of each cell's responses in each gene's coefficient."""
    effects: np.ndarray
    """Genes x components."""
    residuals: np.ndarray
    """Cells x components, scaled up by what the fit takes from their variance."""
    n_free: int


def regression_pvalues(
    X: np.ndarray, Y: np.ndarray, covariates: np.ndarray, groups: np.ndarray, V: np.ndarray
) -> np.ndarray:
    """Test each gene for an effect on Y Vᵀ, given the other genes, the covariates and a mean for each group.

    Each response is regressed on the cells that have it. Hotelling's test is too bold if the noise is larger where
    a gene is expressed, and its sandwich version if skewed noise happens to look small there. So the larger of
    their p-values counts.
    """
    parts = [
        part
        for cells, responses in observed_alike(Y)
        if (part := _regress(X, Y[:, responses] @ V[:, responses].T, covariates, groups, cells)) is not None
    ]
    if not parts:
        return np.ones(X.shape[1])
    effects = np.sum([part.effects for part in parts], axis=0)
    influence = np.array([part.influence for part in parts])
    residuals = np.array([part.residuals for part in parts])
    observed = np.array([part.observed for part in parts], dtype=float)

    # Indices: p and q are sets of responses, i cells, g genes, and a and b components.
    overlap = np.maximum(observed @ observed.T, 1)
    noise = np.einsum("pia,qib->pqab", residuals, residuals, optimize=True) / overlap[:, :, None, None]
    by_gene = influence.transpose(2, 0, 1)
    classical = np.tensordot(by_gene @ by_gene.mT, noise)
    terms = influence.transpose(1, 2, 0) @ residuals.transpose(1, 0, 2)
    sandwich = terms.transpose(1, 2, 0) @ terms.transpose(1, 0, 2)

    # Satterthwaite's count of the cells that a gene's sandwich rests on: few, if few express it.
    shares = (influence**2).sum(axis=0)
    n_effective = shares.sum(axis=0) ** 2 / np.maximum((shares**2).sum(axis=0), np.finfo(float).tiny)
    n_free = max(part.n_free for part in parts)
    robust = _hotelling(effects, sandwich, np.minimum(n_effective, n_free))
    return np.maximum(_hotelling(effects, classical, n_free), robust)


def _regress(
    X: np.ndarray, scores: np.ndarray, covariates: np.ndarray, groups: np.ndarray, cells: np.ndarray
) -> _Regression | None:
    """Regress on a mask of cells, unless those are too few."""
    n_genes = X.shape[1]
    if cells.sum() < n_genes + FEWEST_FREE_CELLS:
        return None
    groups = groups[cells]
    design = _centred(np.hstack([X, covariates])[cells], groups)
    size = np.linalg.norm(design, axis=0)
    size[size == 0] = 1
    design /= size
    gram = design.T @ design
    inverse = np.linalg.pinv(gram, rcond=NEGLIGIBLE, hermitian=True)
    weights = design @ inverse
    leverage = np.vecdot(weights, design) + 1 / np.bincount(groups)[groups]
    n_free = round(len(design) - leverage.sum())
    if n_free < FEWEST_FREE_CELLS:
        return None

    # A gene that is constant here, or a combination of others, has no coefficient of its own. A response that
    # fewer cells have is known less well, and counts for less.
    estimable = np.isclose(np.diagonal(inverse @ gram)[:n_genes], 1)
    influence = np.zeros(X.shape)
    influence[cells] = weights[:, :n_genes] * (estimable * cells.mean() / size[:n_genes])
    targets = _centred(scores[cells], groups)
    residuals = np.zeros(scores.shape)
    residual_share = np.maximum(1 - leverage, LEAST_RESIDUAL_SHARE)
    residuals[cells] = (targets - design @ (weights.T @ targets)) / np.sqrt(residual_share)[:, None]
    return _Regression(cells, influence, influence[cells].T @ targets, residuals, n_free)


def _hotelling(effects: np.ndarray, covariances: np.ndarray, n_free: np.ndarray | int) -> np.ndarray:
    """Return the p-value of each row of `effects`, whose covariance is estimated with `n_free` degrees of freedom."""
    rank = effects.shape[1]
    precisions = np.linalg.pinv(covariances, rcond=NEGLIGIBLE, hermitian=True)
    t_squared = np.maximum(np.einsum("ga,gab,gb->g", effects, precisions, effects), 0)
    denominator = np.maximum(n_free - rank + 1, 0)
    testable = denominator > 0
    statistic = t_squared * denominator / (rank * np.maximum(n_free, 1))
    return np.where(testable, fdtrc(rank, np.where(testable, denominator, 1), statistic), 1.0)
