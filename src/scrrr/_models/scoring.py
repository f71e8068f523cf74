"""Applying fits to the cells of a problem. Many fits share one pass over X."""

from collections.abc import Sequence

import numpy as np

from .._matrix.moments import Moments, Problem, Scaling
from .._utils.positions import mask_of
from .linear import LinearFit
from .protocols import Fit


def scores(problem: Problem, x: Scaling, fits: Sequence[Fit], cells: np.ndarray) -> np.ndarray:
    """Return the genes' scores for a mask of cells, with the components of all `fits` side by side."""
    selected = np.concatenate([fit.genes for fit in fits])
    genes = np.flatnonzero(mask_of(selected, len(x.scale)))
    slot_of = np.zeros(len(x.scale), dtype=int)
    slot_of[genes] = np.arange(len(genes))
    Z = problem.Z[cells]
    if not all(fit.linear_encoder for fit in fits):
        X = (problem.X.values(cells, genes) - Z @ x.effect[:, genes]) / x.scale[genes]
        return np.hstack([fit.transform(X[:, slot_of[fit.genes]]) for fit in fits])

    # Linear scores are one product with X as it is stored, which never makes sparse genes dense.
    loadings = np.zeros((sum(len(fit.W) for fit in fits), len(genes)))
    row = 0
    for fit in fits:
        loadings[row : row + len(fit.W), slot_of[fit.genes]] = fit.W
        row += len(fit.W)
    loadings /= x.scale[genes]
    products = problem.X.values(cells, genes, loadings)
    products -= np.dot(Z, x.effect[:, genes] @ loadings.T)  # `@` would not reach BLAS with a single column
    return products


def predictions(fit: Fit, gene_scores: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """Return the standardised responses that a fit predicts from its scores and the covariates."""
    predicted = fit.predict(gene_scores)
    return predicted if fit.offsets is None else predicted + Z @ fit.offsets.T


def explained(moments: Moments, fit: Fit) -> np.ndarray:
    """Return, for each response, how much a fit lowers ‖y‖² / n in its own sample."""
    if isinstance(fit, LinearFit) and fit.GW is not None and not moments.incomplete.any() and fit.offsets is None:
        # The moments have the answer, without a pass over X.
        with_responses = fit.W @ moments.C[:, fit.genes].T
        among_scores = fit.GW @ fit.W.T
        return (fit.coef * (2 * with_responses - among_scores @ fit.coef)).sum(axis=0)

    problem = moments.problem
    everyone = np.ones(len(moments.Y), dtype=bool)
    predicted = predictions(fit, scores(problem, moments.x, [fit], everyone), problem.Z)
    residuals = np.where(np.isnan(problem.Y), 0, moments.Y - predicted)
    return moments.y_squares - moments.weights @ residuals**2 / moments.n
