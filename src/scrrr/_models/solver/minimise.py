"""Minimising among the genes of a `GramProblem`: from any start, from the paper's, and along a path.

The objective is not convex, so the start decides which local minimum is reached. The standard is the one that the
paper's algorithm reaches.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from ..._matrix.kernels import nonzero_columns
from .descent import MAX_SWEEPS, SolverOptions
from .gram import GramProblem
from .procrustes import v_step
from .working_sets import descend_on_working_sets, descend_with_em, norms_at

MAX_ALTERNATIONS = 100
"""Of complete W steps and V steps, as in the paper."""

W_STEP_TOLERANCE = 1e-4
"""Relative to l1. Those W steps only have to lead into the right basin."""

SETTLED_V = 1e-3
"""Once a V step changes no entry by more than this, the basin is chosen, and joint descent is much faster."""

CHECKPOINT_DISTANCE = 0.02
"""W steps whose V differ by less in every entry attract the same genes, so one check covers them."""

MAX_DRIFT = 0.15
"""Beyond this distance from the paper's starting subspace, warm starts were seen to end in worse local minima."""

MANY_GENES = 16
"""With so many genes for each component and one more, no single gene holds V in a local minimum."""

ROUGH_TOLERANCE = 0.01
"""Relative to l1. That is enough to tell which minimum a descent heads for."""

SAME_MINIMUM = 0.01
"""The distance between two subspaces below which they belong to one minimum."""

SMOOTH_PATH = 32
"""The loadings from which on a path is nearly straight between penalties. With fewer, each new gene bends it."""


class Solution(NamedTuple):
    """Where a minimisation ended, or where one starts."""

    W: np.ndarray
    V: np.ndarray
    options: SolverOptions
    sweeps: int = 0
    gradient_norms: np.ndarray | None = None
    """At this point, from which the next penalty on a path picks its first working set."""

    @property
    def genes(self) -> np.ndarray:
        """The positions of the selected genes."""
        return nonzero_columns(self.W)

    def extended_to(self, n_genes: int) -> Self:
        """Carry over to a screened set that has grown."""
        if n_genes == self.W.shape[1]:
            return self
        W = np.zeros((len(self.W), n_genes))
        W[:, : self.W.shape[1]] = self.W
        return self._replace(W=W, gradient_norms=None)


def minimise(gram: GramProblem, start: Solution, options: SolverOptions) -> Solution:
    """Descend from `start` to the nearest minimum."""
    W = start.W.copy()
    V = start.V.copy()
    norms = start.gradient_norms
    if norms is None or start.options.update_v != options.update_v:
        norms = norms_at(gram, W, V, options)
    if gram.gaps is None:
        sweeps, norms = descend_on_working_sets(gram.G, gram.C, W, V, norms, options)
    else:
        sweeps, norms = descend_with_em(gram, W, V, norms, options)
    return Solution(W, V, options, sweeps, norms)


def from_scratch(gram: GramProblem, initial_v: np.ndarray, options: SolverOptions) -> list[Solution]:
    """Follow the paper's algorithm, then converge. Return some W steps on the way, and the result last.

    Complete W steps lead into the same basin as the paper's, and descent from there can only end lower. If those
    steps too are optimal among all genes, the result does not depend on which genes `gram` has.
    """
    w_step = _loosened(options, W_STEP_TOLERANCE)._replace(update_v=False)
    current = Solution(np.zeros((len(initial_v), len(gram.G))), initial_v, w_step)
    checkpoints: list[Solution] = []
    sweeps = 0
    for _ in range(MAX_ALTERNATIONS):
        current = minimise(gram, current, w_step)
        sweeps += current.sweeps
        if not checkpoints or np.abs(current.V - checkpoints[-1].V).max() > CHECKPOINT_DISTANCE:
            checkpoints.append(current)

        V = v_step(gram.filled(current.W, current.V), current.W, current.V)
        settled = np.abs(V - current.V).max() < SETTLED_V
        current = Solution(current.W, V, w_step)
        if settled or sweeps >= MAX_SWEEPS:
            break

    result = minimise(gram, current, options)
    if result.sweeps < MAX_SWEEPS:  # only this last descent decides whether the fit has converged
        result = result._replace(sweeps=min(sweeps + result.sweeps, MAX_SWEEPS - 1))
    return [*checkpoints, result]


def from_neighbour(gram: GramProblem, start: Solution, options: SolverOptions, *, initial_v: np.ndarray) -> Solution:
    """Descend from the solution of a similar problem.

    That can hold on to a local minimum that the paper's algorithm avoids, which happens when few genes are
    selected and the result has drifted from the paper's `initial_v`. Then a descent from there competes.
    """
    warm = minimise(gram, start, options)
    rotates = options.penalty.rotates()
    if len(warm.genes) > MANY_GENES * (len(initial_v) + 1) or distance(initial_v, warm.V, rotates=rotates) < MAX_DRIFT:
        return warm

    rough = _loosened(options, ROUGH_TOLERANCE)
    projected = Solution(initial_v @ warm.V.T @ warm.W, initial_v, options)
    after_w_step = minimise(gram, projected, rough._replace(update_v=False))
    fresh = minimise(gram, after_w_step, rough)
    if distance(fresh.V, warm.V, rotates=rotates) < SAME_MINIMUM:
        return warm
    fresh = minimise(gram, fresh, options)
    return min(warm, fresh, key=lambda end: gram.objective(end.W, end.V, options.penalty))


def solve_path(
    gram: GramProblem, start: Solution, path: Sequence[SolverOptions], *, initial_v: np.ndarray
) -> Iterator[Solution]:
    """Solve a sequence of falling penalties, each from a straight line through the two solutions before."""
    previous = None
    last = start
    for options in path:
        guess = last if previous is None else _extrapolated(previous, last, options.penalty.l1)
        previous = last
        last = from_neighbour(gram, guess, options, initial_v=initial_v)
        yield last


def distance(V: np.ndarray, other: np.ndarray, *, rotates: bool) -> float:
    """Return the sum of the squared sines of the angles between two subspaces, or else between their components."""
    cosines = V @ other.T
    if not rotates:
        cosines = cosines.diagonal()
    return len(V) - np.vdot(cosines, cosines)


def _extrapolated(previous: Solution, last: Solution, l1: float) -> Solution:
    """Continue the selected genes' loadings to `l1`, but no further than their last step went."""
    last_step = previous.options.penalty.l1 - last.options.penalty.l1
    if last_step <= 0 or np.count_nonzero(last.W) <= SMOOTH_PATH:
        return last
    share = min((last.options.penalty.l1 - l1) / last_step, 1.0)
    change = last.W - last.V @ previous.V.T @ previous.W  # in the rotation of `last`
    change *= share * (last.W != 0)
    return Solution(last.W + change, last.V, last.options, gradient_norms=last.gradient_norms)


def _loosened(options: SolverOptions, tolerance: float) -> SolverOptions:
    return options._replace(tolerance=max(options.tolerance, tolerance * options.penalty.l1))
