"""The sparse CCA of Suo et al. (2017), on the sparse RRR solver.

With whitened responses, its two half steps are the W and V steps of a lasso RRR of rank 1. Later
components must be uncorrelated with earlier ones. For the responses that is a projection. For the genes
it is a linear constraint Ab = 0, which the method of multipliers meets without adding genes.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ..._matrix.imputation import complete_moments
from ..search import search_penalty
from ..solver.descent import MAX_SWEEPS, SolverOptions
from ..solver.directions import leading_directions
from ..solver.gram import GramProblem
from ..solver.minimise import Solution, minimise
from ..solver.penalties import RowPenalty
from ..solver.screening import RIVALS, ScreenedSet
from .component import Component

TOLERANCE = 1e-10
"""Of the KKT conditions. The constraint is met to ten times that."""

NEGLIGIBLE = 1e-7
"""A weight or a violation below this is what is left of the constraint's error."""

NULL_VARIANCE = 1e-11
"""A direction with less than this share of the responses' variance is rounding error, and is not whitened."""

STIFFNESS = 10.0
"""The first weight of ‖Ab‖² / 2 in the augmented Lagrangian. More takes fewer rounds, but slows the descent."""

STIFFEN_EVERY = 50
STIFFEN_BY = 3
"""The problem is not convex, and too soft a constraint can cycle. So its weight is raised after so many rounds."""

MAX_ROUNDS = 400
"""Of multiplier updates. About ten are the rule."""

FIRST_STEP = 1e-3
INNER_ACCURACY = 1 / 30
"""Each round is solved to this share of the multipliers' last step, since more is lost when they move again."""


@dataclass(frozen=True)
class _Stage:
    """The problem of one component, over all genes."""

    whitening: np.ndarray
    """Rows that map the responses to unit scores, uncorrelated with each other and with the earlier ones."""
    C: np.ndarray
    """The covariances of those scores with the genes."""
    A: np.ndarray
    """The covariances of the earlier gene scores with the genes."""
    initial_v: np.ndarray

    @property
    def max_penalty(self) -> float:
        """The penalty from which on no gene is selected."""
        return max(float(np.linalg.norm(self.C, axis=0).max()), np.finfo(float).tiny)


type Solver = Callable[[float], tuple[Solution, np.ndarray]]
"""From a penalty to the solution among the screened genes, and its multipliers."""


class Suo:
    """Finds components, each uncorrelated with the earlier ones. See `Finder` for the methods."""

    def __init__(self, screened: ScreenedSet) -> None:
        self.screened = screened
        C, self.covariance = complete_moments(screened.moments)
        variances, vectors = np.linalg.eigh(self.covariance)
        keep = variances > NULL_VARIANCE * variances.sum()
        self.whitening = (vectors[:, keep] / np.sqrt(variances[keep])).T
        """Rows that map the responses to unit scores that are uncorrelated with each other."""
        self.C = self.whitening @ C
        """The covariances of those scores with the genes."""

    def at_penalty(self, earlier: list[Component], penalty: float) -> Component:
        """Find the next component."""
        moments = self.screened.moments
        if penalty == 0 and moments.usable.sum() >= moments.n:
            raise ValueError("With no more cells than genes, every correlation is 1 at `penalty=0`. Pass a larger one.")
        stage = self._stage(earlier)
        if stage is None:
            return self._empty(penalty)
        return _among_all_genes(self.screened, stage, lambda _: penalty)

    def with_count(self, earlier: list[Component], n_genes: int, slack: float) -> Component:
        """Search among many screened genes. Without slack, `at_penalty` gives the same result at that penalty."""
        stage = self._stage(earlier)
        if stage is None:
            return self._empty(0.0)
        search = partial(search_penalty, target=n_genes, max_penalty=stage.max_penalty, slack=slack * n_genes)
        has_last_word = slack > 0 or self.screened.complete
        roomy = self.screened if has_last_word else copy(self.screened)
        roomy.reserve(RIVALS * n_genes)

        def choose_penalty(solve: Solver) -> float:
            return search(lambda penalty: len(solve(penalty)[0].genes), thorough=has_last_word)

        found = _among_all_genes(roomy, stage, choose_penalty)
        if has_last_word:
            return found

        # Which local minimum is reached depends on the screened genes. So the last word goes to fits that start
        # among the same ones as `at_penalty` would, and the next component goes on from the winner's.
        @cache
        def refit(penalty: float) -> tuple[Component, ScreenedSet]:
            screened = copy(self.screened)
            return _among_all_genes(screened, stage, lambda _: penalty), screened

        penalty = search(lambda penalty: int(np.count_nonzero(refit(penalty)[0].u)), guess=found.penalty)
        found, self.screened = refit(penalty)
        return found

    def _stage(self, earlier: list[Component]) -> _Stage | None:
        """Set up the next component's problem, unless the responses have no variance left."""
        n_scores, n_genes = self.C.shape
        directions = np.array([component.v for component in earlier if component.v.any()])
        if len(directions) == n_scores:
            return None

        # Among whitened responses, uncorrelated scores have orthogonal directions.
        taken = directions.reshape(-1, len(self.covariance)) @ self.covariance @ self.whitening.T
        free = np.linalg.qr(taken.T, mode="complete").Q.T[len(taken) :]
        C = free @ self.C
        A = np.array([self.screened.covariances(component.u) for component in earlier]).reshape(-1, n_genes)
        return _Stage(free @ self.whitening, C, A, leading_directions(C, 1))

    def _empty(self, penalty: float) -> Component:
        n_genes = self.C.shape[1]
        return Component(np.zeros(n_genes), np.zeros(len(self.covariance)), penalty, n_iter=0, converged=True)


def _among_all_genes(screened: ScreenedSet, stage: _Stage, choose_penalty: Callable[[Solver], float]) -> Component:
    """Solve at the chosen penalty, and again whenever the screened set has to grow for the result to hold."""
    while True:
        genes = screened.genes
        A = stage.A.take(genes, axis=1)
        G = screened.gram.G + STIFFNESS * A.T @ A if len(A) else screened.gram.G
        solve = cache(partial(solve_constrained, G, stage.C.take(genes, axis=1), A, stage.initial_v))
        penalty = choose_penalty(solve)
        solution, multipliers = solve(penalty)

        u = np.zeros(stage.C.shape[1])
        u[genes] = solution.W[0]
        Gu = screened.covariances(u)
        gradient = Gu + multipliers @ stage.A - solution.V @ stage.C
        if screened.admit_violators(np.abs(gradient) / (penalty + NEGLIGIBLE), len(solution.genes)):
            break

    if u.any():
        u /= np.sqrt(u @ Gu)
    v = solution.V[0] @ stage.whitening
    return Component(u, v, penalty, solution.sweeps, converged=solution.sweeps < MAX_SWEEPS)


def solve_constrained(
    G: np.ndarray, C: np.ndarray, A: np.ndarray, initial_v: np.ndarray, penalty: float
) -> tuple[Solution, np.ndarray]:
    """Return the solution with Ab = 0, and its multipliers. `G` includes `STIFFNESS` AᵀA."""
    lasso = RowPenalty(float(penalty), 0.0)
    options = SolverOptions(lasso, TOLERANCE)
    solution = Solution(np.zeros((1, len(G))), initial_v, options)
    multipliers = np.zeros(len(A))
    if not len(A):
        return minimise(GramProblem(G, C), solution, options), multipliers

    stiffness = STIFFNESS
    step_size = FIRST_STEP
    sweeps = 0
    for rounds in range(1, MAX_ROUNDS):
        if rounds % STIFFEN_EVERY == 0:
            G = G + (STIFFEN_BY - 1) * stiffness * A.T @ A
            stiffness *= STIFFEN_BY
        # Subtracting v μᵀA from C adds μᵀAb to the objective, and leaves the V step alone once Ab = 0.
        gram = GramProblem(G, C - solution.V.T * (multipliers @ A))
        options = SolverOptions(lasso, max(INNER_ACCURACY * step_size, TOLERANCE))
        solution = minimise(gram, Solution(solution.W, solution.V, options), options)
        sweeps += solution.sweeps

        step = stiffness * A @ solution.W[0]
        multipliers = multipliers + step
        step_size = np.abs(step).max()
        if max(step_size, options.tolerance) < 10 * TOLERANCE or sweeps >= MAX_SWEEPS:
            W = np.where(np.abs(solution.W) > NEGLIGIBLE, solution.W, 0)
            return Solution(W, solution.V, options, sweeps), multipliers
    return solution._replace(sweeps=MAX_SWEEPS), multipliers
