"""The one optimiser: gradient ascent from many starts, with successive halving.

A candidate is a matrix whose rows are directions among the whitened components. The candidates climb side by
side, as one array of candidates x components x dimensions, and the worse half drops out every few steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from .index import ProjectionIndex, WhitenedPCs

type Evaluate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From candidates to the value and the gradient of each."""

N_STARTS = {"deflation": 32, "joint": 16, "free": 6, "complete": 2}
"""For each kind of search. Single directions are cheap and have many local maxima, and whole rotations have few."""

EXTRA_STARTS = 6
"""Few dimensions have few local maxima, so by default the starts exceed the dimensions by no more than this."""

HALVE_EVERY = {"deflation": 2, "joint": 10, "free": 8, "complete": 10}
"""The steps after which a candidate's value tells how it will end."""

MAX_STEPS = 300
"""Ends a climb along a flat ridge, where the value no longer changes."""

TOLERANCE = 1e-3
"""A climb ends when the gradient is this small, relative to the value. The value is then right to its square."""

MIN_MOVE = 1e-9
MAX_MOVE = 0.7
"""The range of a step, relative to the candidate's norm. A shorter one is lost in rounding, a longer one is a leap."""

STEP_GROWTH = 4
STEP_SHRINKAGE = 3
"""How the step length changes where the index curves upwards, and after a step that went downhill."""

CACHED_SCORES = 2**15
"""About this many scores stay in the processor's cache while an index works on them."""

TINY = 1e-300
"""Keeps 0 / 0 out of the steps of a candidate that has arrived."""


def maximise(
    index: ProjectionIndex, pcs: WhitenedPCs, n_comps: int, n_starts: int | None, rng: np.random.Generator
) -> np.ndarray:
    """Return the directions, as rows, that maximise a prepared index."""
    solution = index._closed_form(pcs, n_comps)
    if solution is not None:
        return solution
    Z = pcs.Z[index._cells]
    n_pcs = Z.shape[1]
    n_starts = n_starts or min(N_STARTS[index.search], n_pcs + EXTRA_STARTS)
    if index.search == "deflation":
        return _deflate(index, Z, n_comps, n_starts, rng)

    n_rows = n_pcs if index.search == "complete" else n_comps
    starts = rng.normal(size=(n_starts, n_rows, n_pcs))
    starts[0] = np.eye(n_rows, n_pcs)  # PCA
    if index.search == "free":  # random maps of the unwhitened components, as Johnson and Lindenstrauss draw
        starts[1:] *= pcs.sd / np.linalg.norm(pcs.sd)
        starts *= index._spread
    evaluate = partial(_evaluate_jointly, index, Z)
    best = successive_halving(evaluate, starts, HALVE_EVERY[index.search], orthonormal=index.search != "free")
    if index.search != "complete":
        return best
    values, _ = index(Z @ best.T)
    return best[np.argsort(-values)[:n_comps]]


def _deflate(
    index: ProjectionIndex, Z: np.ndarray, n_comps: int, n_starts: int, rng: np.random.Generator
) -> np.ndarray:
    """Find one direction after another, each orthogonal to the earlier ones."""
    directions = []
    projector = np.eye(Z.shape[1])  # onto the space that is left
    squared_norms = np.einsum("ij,ij->i", Z, Z)  # of the cells, in that space
    for _ in range(n_comps):
        starts = _promising_directions(Z, squared_norms, n_starts, rng) @ projector
        evaluate = partial(_evaluate_singly, index, Z, projector)
        [direction] = successive_halving(evaluate, starts[:, None], HALVE_EVERY["deflation"], orthonormal=True)
        direction = direction @ projector
        direction /= np.linalg.norm(direction)
        directions.append(direction)
        projector = projector - np.outer(direction, direction)
        squared_norms = squared_norms - (Z @ direction) ** 2
    return np.array(directions)


def _promising_directions(Z: np.ndarray, squared_norms: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Take principal axes, which show clusters, the farthest cells, which show rare types, and random cells."""
    axes = np.eye(Z.shape[1])[: count // 4]
    n_farthest = 3 * count // 8
    farthest = np.argpartition(-squared_norms, min(n_farthest, len(Z) - 1))[:n_farthest]
    random_cells = rng.integers(len(Z), size=count)
    directions = np.vstack([axes, Z[farthest], Z[random_cells]])[:count]
    return directions + 0.01 * rng.normal(size=directions.shape)  # so that none lies wholly among those found


def _evaluate_singly(
    index: ProjectionIndex, Z: np.ndarray, projector: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Evaluate single directions, as many at once as stay in the cache."""
    values = np.empty(len(candidates))
    gradients = np.empty(candidates.shape)
    batch_size = max(CACHED_SCORES // len(Z), 8)
    for start in range(0, len(candidates), batch_size):
        batch = slice(start, start + batch_size)
        scores = candidates[batch, 0] @ Z.T
        values[batch], score_gradient = index(scores.T)
        gradients[batch, 0] = score_gradient.T @ Z @ projector
    return values, gradients


def _evaluate_jointly(index: ProjectionIndex, Z: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evaluate whole projections, with one product for all their scores and one for all their gradients."""
    values = np.empty(len(candidates))
    buffer = candidates.reshape(-1, Z.shape[1]) @ Z.T  # holds the scores, and then their gradients
    for i, scores in enumerate(np.split(buffer, len(candidates))):
        value, score_gradient = index(scores.T)
        values[i] = np.sum(value)
        scores[:] = score_gradient.T
    return values, (buffer @ Z).reshape(candidates.shape)


@dataclass(frozen=True)
class _Candidates:
    """Where the candidates stand. Values have the shape candidates x 1 x 1, so that they broadcast."""

    position: np.ndarray
    value: np.ndarray
    gradient: np.ndarray

    @classmethod
    def at(cls, position: np.ndarray, evaluate: Evaluate, *, orthonormal: bool) -> Self:
        """Evaluate some positions. With `orthonormal`, they and their gradients stay on the Stiefel manifold."""
        if orthonormal:
            position = _nearest_orthonormal(position)
        value, gradient = evaluate(position)
        if orthonormal:
            overlap = gradient @ position.mT
            gradient -= (overlap + overlap.mT) / 2 @ position
        return cls(position, value[:, None, None], gradient)

    def take(self, which: np.ndarray) -> Self:
        """Keep some of the candidates."""
        return type(self)(self.position[which], self.value[which], self.gradient[which])

    def moved_to(self, other: Self, where: np.ndarray) -> Self:
        """Move some of the candidates."""
        return type(self)(
            np.where(where, other.position, self.position),
            np.where(where, other.value, self.value),
            np.where(where, other.gradient, self.gradient),
        )


def successive_halving(evaluate: Evaluate, starts: np.ndarray, halve_every: int, *, orthonormal: bool) -> np.ndarray:
    """Climb from each start, with the step lengths of Barzilai and Borwein, and return the winner."""
    current = _Candidates.at(starts, evaluate, orthonormal=orthonormal)
    step = np.full(current.value.shape, np.inf)
    # These steps work best if they may dip, so each need only beat a running mean of past values.
    value_to_beat = current.value

    for n_steps in range(MAX_STEPS):
        if len(step) > 1 and n_steps > halve_every and n_steps % halve_every == 0:
            ranking = np.argsort(-current.value.ravel(), kind="stable")
            better_half = ranking[: (len(ranking) + 1) // 2]
            current = current.take(better_half)
            step = step[better_half]
            value_to_beat = value_to_beat[better_half]

        norm = np.sqrt(_dot(current.position, current.position))
        gradient_norm = np.sqrt(_dot(current.gradient, current.gradient)) + TINY
        step = np.minimum(step, MAX_MOVE * norm / gradient_norm)
        flat = gradient_norm * norm <= TOLERANCE * np.abs(current.value)
        stuck = step * gradient_norm < MIN_MOVE * norm
        if (flat | stuck).all():
            break

        trial = _Candidates.at(current.position + step * current.gradient, evaluate, orthonormal=orthonormal)
        accepted = trial.value >= value_to_beat
        step = np.where(accepted, _barzilai_borwein(current, trial, step), step / STEP_SHRINKAGE)
        current = current.moved_to(trial, where=accepted)
        value_to_beat = (value_to_beat + current.value) / 2
    return current.position[current.value.argmax()]


def _barzilai_borwein(before: _Candidates, after: _Candidates, step: np.ndarray) -> np.ndarray:
    """Return the next step length, from the curvature along the last step."""
    gradient_drop = before.gradient - after.gradient
    curvature = _dot(after.position - before.position, gradient_drop)
    return np.where(curvature > 0, curvature / (_dot(gradient_drop, gradient_drop) + TINY), STEP_GROWTH * step)


def _nearest_orthonormal(candidates: np.ndarray) -> np.ndarray:
    if candidates.shape[1] == 1:
        return candidates / np.sqrt(_dot(candidates, candidates))
    left, _, right = np.linalg.svd(candidates, full_matrices=False)
    return left @ right


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(axis=(1, 2), keepdims=True)
