"""From selected genes to a `Fit`: the relaxed refit, and the models that need no selection."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ..._matrix.moments import Moments
from ..._utils.memory import require_memory
from ..linear import LinearFit
from ..solver.descent import MAX_SWEEPS
from ..solver.directions import leading_directions
from ..solver.gram import EM_TOLERANCE, GramProblem
from ..solver.minimise import Solution
from ..solver.penalties import RowPenalty
from .orientation import order_on_observed, orient
from .ridge import ridge_by_component, ridge_rrr

type RidgeRule = Callable[[GramProblem], float]
"""From the moments among the selected genes to the ridge that they are refitted with."""

NULL_VARIANCE = 1e-12
"""An eigenvalue of G below this share of the largest one is rounding error."""


def finish(
    genes: np.ndarray,
    gram: GramProblem,
    solution: Solution,
    penalty: float,
    relax: Sequence[bool],
    ridge: RidgeRule | None = None,
) -> list[LinearFit]:
    """Return the naive or the relaxed fit for each entry of `relax`. `gram` is among `genes`.

    Without a rule for the `ridge`, that is the penalty itself, as in the paper.
    """
    selected = solution.genes
    selected = selected[genes[selected].argsort()]
    gram = gram.among(selected)
    rotates = solution.options.penalty.rotates()
    tolerance = solution.options.tolerance

    fits = []
    for relaxed in relax:
        W = solution.W.take(selected, axis=1)
        V = solution.V.copy()
        steps = 0
        strength = None
        if relaxed and len(selected):
            strength = penalty if ridge is None else ridge(gram)
            if rotates:
                steps = ridge_rrr(gram, W, V, strength, tolerance, relaxed=True)
            else:
                steps = ridge_by_component(gram, W, V, strength, tolerance)
        converged = max(steps, solution.sweeps) < MAX_SWEEPS
        details = {"penalty": penalty, "ridge": strength, "n_iter": solution.sweeps, "converged": converged}
        fits.append(_oriented_fit(genes[selected], gram, W, V, rotate=rotates, **details))
    return fits


def ridge_fit(moments: Moments, genes: np.ndarray, rank: int, ridge: RidgeRule) -> LinearFit:
    """Fit the paper's ridge formula to genes that were selected in any way."""
    genes = np.sort(genes)
    gram = GramProblem.of(moments, genes)
    W = np.zeros((rank, len(genes)))
    V = leading_directions(gram.C, rank)
    if not len(genes):
        return _oriented_fit(genes, gram, W, V, rotate=True)
    strength = ridge(gram)
    steps = ridge_rrr(gram, W, V, strength, EM_TOLERANCE * np.abs(gram.C).max(), relaxed=True)
    return _oriented_fit(genes, gram, W, V, rotate=True, ridge=strength, n_iter=steps, converged=steps < MAX_SWEEPS)


def dense_fits(moments: Moments, rank: int, penalties: Sequence[float], relax: Sequence[bool]) -> list[LinearFit]:
    """Fit ridge RRR, or plain RRR at a penalty of zero, on all genes. The work is done among their principal axes."""
    genes = np.flatnonzero(moments.usable)
    variances, axes = principal_axes(moments, genes)
    gaps = moments.gaps(genes)
    gram = GramProblem(np.diag(variances), moments.C[:, genes] @ axes.T, gaps and gaps._replace(X=gaps.X @ axes.T))
    start = leading_directions(moments.C, rank)

    fits = []
    for penalty, relaxed in product(penalties, relax):
        W = np.zeros((rank, len(axes)))
        V = start.copy()
        steps = ridge_rrr(gram, W, V, penalty, EM_TOLERANCE * moments.strongest, relaxed=relaxed)
        objective = moments.y_squares.sum() / 2 + gram.objective(W, V, RowPenalty(0.0, float(penalty)))
        details = {"penalty": penalty, "n_iter": steps, "converged": steps < MAX_SWEEPS, "objective": objective}
        fit = _oriented_fit(genes, gram, W, V, rotate=True, **details)
        fits.append(replace(fit, W=fit.W @ axes, GW=fit.GW @ axes))
    return fits


def _oriented_fit(
    genes: np.ndarray, gram: GramProblem, W: np.ndarray, V: np.ndarray, *, rotate: bool, **details: Any
) -> LinearFit:
    GW = orient(gram.G, gram.C, W, V, rotate)
    if gram.gaps is not None and len(genes):
        order = order_on_observed(gram, W, V)
        W, V, GW = W[order], V[order], GW[order]
    return LinearFit(genes, W, V, coef=V, GW=GW, offsets=gram.offsets(W, V), **details)


def principal_axes(moments: Moments, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues of G that are not zero, and their eigenvectors as rows."""
    cells = moments.weights > 0
    if len(genes) <= cells.sum():
        variances, vectors = np.linalg.eigh(moments.gram(genes))
        keep = variances > NULL_VARIANCE * variances.max(initial=0)
        return variances[keep], vectors.T[keep]

    # With fewer cells than genes, XXᵀ is the smaller matrix, and has the same eigenvalues.
    what = f"A fit without gene selection on {cells.sum():,} cells and {len(genes):,} genes"
    require_memory(32 * int(cells.sum()) * len(genes), what, "Pass an `l1_ratio` and a penalty above 0.")
    X = moments.standardised(cells, genes) * np.sqrt(moments.weights[cells] / moments.n)[:, None]
    variances, vectors = np.linalg.eigh(X @ X.T)
    keep = variances > NULL_VARIANCE * variances.max(initial=0)
    return variances[keep], (vectors[:, keep] / np.sqrt(variances[keep])).T @ X
