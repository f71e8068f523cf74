"""What a fit is compared with. Each baseline learns from a fold's training cells alone, and tunes itself there."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._matrix.covariates import covariate_precision
from .._matrix.imputation import complete_moments
from .._matrix.moments import Moments
from .._matrix.responses import standardise_responses
from .._models.linear import LinearFit
from .._models.protocols import Fit
from .._models.rrr.refit import principal_axes
from .._models.scoring import predictions, scores
from .._utils.memory import require_memory
from .conformal import observed_alike
from .engine import map_samples
from .sampling import Split

RIDGE_PENALTIES = np.geomspace(1e-4, 1e4, 49)
"""The penalties that ridge regression chooses from, as multiples of the genes' mean variance."""

MATCHING_WINDOW = 0.01
"""A random gene is drawn within this share of all genes, ordered by expression, from the one that it stands for."""

NARROWEST_WINDOW = 10
"""In genes. With fewer to choose from, all random sets would be much the same."""

type Predictor = Callable[[Moments, np.ndarray], np.ndarray]
"""From a sample's moments and a mask of other cells, to their responses in the original units."""


@dataclass(frozen=True)
class Baseline:
    """A way to predict, and the data that it needs. That may have more cells and responses than the fit's."""

    predict: Predictor
    whole: Moments
    rows: np.ndarray | None = None
    """The position in `whole` of each of the fit's cells, if they differ."""
    responses: np.ndarray | None = None
    """Likewise for its responses."""

    def predict_folds(self, splits: Sequence[Split], *, n_jobs: int | None) -> list[np.ndarray]:
        """Predict the test cells of each of the fit's splits, in their rising order."""
        n_cells = len(self.whole.problem.Y)
        rows = np.arange(n_cells) if self.rows is None else self.rows
        responses = slice(None) if self.responses is None else self.responses

        def run(moments: Moments, split: Split) -> np.ndarray:
            tested = split.tested(n_cells)
            order = np.searchsorted(np.flatnonzero(tested), split.test)
            return self.predict(moments, tested)[order][:, responses]

        own_splits = [_renumbered(split, rows) for split in splits]
        return map_samples(run, self.whole, own_splits, n_jobs=n_jobs, label="Baseline")


def _renumbered(split: Split, rows: np.ndarray) -> Split:
    train = np.repeat(rows, split.weights(len(rows)).astype(int))
    return Split(rows[split.tested(len(rows))], train)


def from_genes(fitter: Callable[[Moments], Fit], moments: Moments, cells: np.ndarray) -> np.ndarray:
    """Predict with a method's `fit`, or with `ridge` or `pls`."""
    fit = fitter(moments)
    Z = moments.problem.Z[cells]
    gene_scores = scores(moments.problem, moments.x, [fit], cells)
    return moments.y.restore(predictions(fit, gene_scores, Z), Z)


def from_annotations(columns: np.ndarray, moments: Moments, cells: np.ndarray) -> np.ndarray:
    """Predict by least squares from coded `columns` and the fit's covariates. An unseen level counts as average."""
    problem = moments.problem
    Z = np.hstack([problem.Z, columns])
    share = moments.weights / moments.n
    precision = covariate_precision((Z.T * share) @ Z, Z.min(axis=0))
    regression = standardise_responses(problem.Y, problem.missing, Z, share, precision, scale=None, variance=None)
    return regression.scaling.restore(0.0, Z[cells])


def from_regressor(build: Callable[[], Any], moments: Moments, cells: np.ndarray, *, multi_output: bool) -> np.ndarray:
    """Predict with a new scikit-learn regressor for each set of responses that the same cells have."""
    problem = moments.problem
    genes = np.flatnonzero(moments.usable)
    what = f"A dense matrix of {len(cells):,} cells and {len(genes):,} genes, for a regressor,"
    require_memory(24 * len(cells) * len(genes), what, "Fit fewer with `mask_var` or `mask_obs`.")
    training = moments.weights > 0
    copies = moments.weights[training].astype(int)
    X = np.repeat(moments.standardised(training, genes), copies, axis=0)
    Y = np.repeat(moments.y.standardise(problem.Y[training], problem.Z[training]), copies, axis=0)
    X_test = moments.standardised(cells, genes)

    predicted = np.zeros((len(X_test), Y.shape[1]))
    for observed, responses in observed_alike(Y):
        if not observed.any():
            continue
        for target in [responses] if multi_output and len(responses) > 1 else responses:
            regressor = build().fit(X[observed], Y[observed][:, target])
            predicted[:, target] = np.reshape(regressor.predict(X_test), predicted[:, target].shape)
    if not np.isfinite(predicted).all():
        raise ValueError(f"The baseline {build()!r} predicts NaN or infinite values.")
    return moments.y.restore(predicted, problem.Z[cells])


def ridge(moments: Moments) -> Fit:
    """Fit ridge regression of full rank on all genes, with the penalty chosen by generalised cross-validation."""
    genes = np.flatnonzero(moments.usable)
    variances, axes = principal_axes(moments, genes)
    penalties = RIDGE_PENALTIES * variances.sum() / max(len(genes), 1)
    kept = variances / (variances + penalties[:, None])

    explainable = ((moments.C[:, genes] @ axes.T) ** 2).sum(axis=0) / variances
    residual = moments.y_squares.sum() - (kept * (2 - kept)) @ explainable
    n_free = moments.n - np.linalg.matrix_rank(moments.problem.Z[moments.weights > 0])
    penalty = penalties[np.argmin(residual / (n_free - kept.sum(axis=1)) ** 2)]

    C, _ = complete_moments(moments)
    identity = np.eye(len(C))
    return LinearFit(genes, (C[:, genes] @ axes.T / (variances + penalty)) @ axes, identity, identity)


def pls(rank: int, moments: Moments) -> Fit:
    """Fit partial least squares on all genes, by the kernel algorithm of Dayal and MacGregor (1997)."""
    genes = np.flatnonzero(moments.usable)
    left = complete_moments(moments)[0][:, genes]
    negligible = 1e-10 * np.linalg.norm(left)
    W = np.zeros((rank, len(genes)))
    gene_loadings = np.zeros(W.shape)
    coef = np.zeros((rank, len(left)))
    for k in range(rank):
        if np.linalg.norm(left) <= negligible:
            break
        direction = np.linalg.svd(left, full_matrices=False)[2][0]
        W[k] = direction - (gene_loadings @ direction) @ W  # which makes its scores orthogonal to the earlier ones
        covariances = moments.gram_times(genes, W[k : k + 1])[0, genes]
        variance = covariances @ W[k]
        gene_loadings[k] = covariances / variance
        coef[k] = left @ W[k] / variance
        left = left - np.outer(coef[k], covariances)
    return LinearFit(genes, W, coef, coef)


def matched_genes(
    expression: np.ndarray, targets: np.ndarray, pool: np.ndarray, n_sets: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield sets of different genes from `pool`, each with a gene of like `expression` for each of the `targets`."""
    pool = pool[np.argsort(expression[pool], kind="stable")]
    window = max(round(MATCHING_WINDOW * len(pool)), NARROWEST_WINDOW)
    nearest = np.searchsorted(expression[pool], expression[targets])
    steps = np.arange(len(targets))
    for _ in range(n_sets):
        low = np.maximum(nearest - window, 0)
        high = np.minimum(nearest + window, len(pool))
        wanted = np.sort(rng.integers(low, high))
        # Genes that want the same place are moved apart, upward and downward by equal amounts.
        upward = np.maximum.accumulate(wanted - steps)
        downward = np.minimum.accumulate((wanted - steps)[::-1])[::-1]
        yield np.sort(pool[np.clip((upward + downward) // 2, 0, len(pool) - len(targets)) + steps])
