"""The solver's outer loop: the screened set of genes.

Few genes ever enter a sparse model. The solver works on the moments of a set of likely ones. One pass over the data
then checks the KKT conditions of any number of its solutions against all other genes. The set grows until they hold.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial

import numpy as np

from ..._matrix.kernels import sparse_product
from ..._matrix.moments import Moments
from ..._matrix.predictors import Predictors
from ..protocols import Fit
from .directions import leading_directions
from .gram import GramProblem
from .minimise import Solution
from .optimality import add_spare_direction, dual_norms, is_rank_deficient

LEAST_GROWTH = 64
LEAST_GROWTH_IF_TALL = 384
"""The genes that join at once: about as many as make their moments cost one pass."""

HEADROOM = 1.5
"""A set with fewer genes than this for each selected one has probably missed some."""

SHORT_BATCH = 4
"""The solutions that are checked together where passes are cheap, since all that follow a failure are wasted."""

PATH_GENES = 384
PATH_GENES_IF_TALL = 600
"""The genes that paths start among: two or three for each one that a default grid selects."""

RIVALS = 3
"""For each gene of a similar sample's fit, the others that might take its place in this one."""

MOST_HINTED = 1500
"""A fit with more genes is no use as a hint: the moments among its rivals would cost more than they save."""

FEW_CELLS_WITH_GAPS = 5000
"""Up to here, holding all genes of the cells with missing responses is cheaper than checks on other genes."""

LEADER_RIDGE = 0.01
"""As a share of their mean variance. It only has to keep near-duplicates among the leading genes apart."""


class ScreenedSet:
    """A growing set of genes and their moments. New genes join at the end, and a `copy` grows by itself.

    Parameters
    ----------
    moments
        The sample.
    genes
        The first members. By default, those that covary most with the responses.
    directions
        Those of a similar sample, to stand in for `initial_v`. With them and `genes`, C is never needed whole.
    """

    _gram: GramProblem | None
    _max_l1: float | None

    def __init__(self, moments: Moments, genes: np.ndarray | None = None, directions: np.ndarray | None = None) -> None:
        self.moments = moments
        self.tall = moments.problem.X.tall
        """Whether spare genes are cheaper than more passes.

        How X is stored has no say, since rough searches for a number of genes end where the set's history takes them.
        """
        self._directions = {} if directions is None else {len(directions): directions}
        self._set(np.zeros(0, dtype=np.int64) if genes is None else genes)
        if genes is None:
            self.reserve(1)

    @property
    def gram(self) -> GramProblem:
        """The moments among the members."""
        if self._gram is None:
            self._gram = GramProblem.of(self.moments, self.genes)
        return self._gram

    @property
    def max_l1(self) -> float:
        """The l1 from which on no member is selected."""
        if self._max_l1 is None:
            self._max_l1 = float(np.sqrt(_squared_norms(self.gram.C).max(initial=0)))
        return self._max_l1

    def initial_v(self, rank: int) -> np.ndarray:
        """Return where the paper's algorithm starts: the leading right singular vectors of XᵀY."""
        if rank not in self._directions:
            self._directions[rank] = leading_directions(self.moments.C, rank)
        return self._directions[rank]

    def next_batch(self, path: Iterator[Solution]) -> list[Solution]:
        """Take as many solutions along a path as are worth checking together."""
        passes_are_cheap = self.moments.problem.X.small and not self.tall
        batch = []
        for solution in path:
            batch.append(solution)
            if not self.complete and (len(batch) == SHORT_BATCH if passes_are_cheap else self._crowded(solution)):
                break
        return batch

    def check_kkt(self, solutions: Sequence[Solution], *, more_to_come: bool = False) -> int:
        """Count the leading solutions that are optimal among all genes. Grow, unless that is all of them.

        With `more_to_come`, smaller penalties will follow, so grow by more, and also when room is running out.
        """
        if self.complete:
            return len(solutions)
        running_out = more_to_come and self._crowded(solutions[-1])
        checks = None if running_out or self.moments.has_whole_gram else self.moments.problem.X.checks
        if checks is not None and checks.postpone:
            checks.owed.append(partial(copy(self)._are_optimal, solutions))
            return len(solutions)

        violations = self._violations(solutions)
        growth = max(len(solution.genes) for solution in solutions) * (2 if more_to_come else 1)
        n_optimal = self.admit_violators(violations, growth)
        if running_out and n_optimal == len(solutions):
            self._grow(violations[-1], growth)
        if checks is not None and n_optimal < len(solutions):
            checks.failed = True
        return n_optimal

    def admit_violators(self, violations: np.ndarray, growth: int) -> int:
        """Do the work of `check_kkt`, given each gene's gradient norm over its limit, in a row per solution."""
        optimal = self._optimal(violations)
        if optimal.all():
            return len(optimal)
        self._grow(violations.max(axis=0), growth)
        return int(optimal.argmin())

    def reserve(self, size: int) -> None:
        """Grow to at least `size`, by the genes that covary most with the responses."""
        if size > len(self.genes) and not self.complete:
            self._grow(_squared_norms(self.moments.C), size - len(self.genes))

    def double(self, solution: Solution) -> None:
        """Add as many genes again, those that come nearest to entering a solution."""
        self._grow(self._violations([solution])[0], len(self.genes))

    def covariances(self, weights: np.ndarray) -> np.ndarray:
        """Return G w over all genes, for weights on all genes that are zero outside the set."""
        if not self.complete:
            genes = np.flatnonzero(weights)
            return self.moments.gram_times(genes, weights[None, genes])[0]
        result = np.zeros(len(weights))
        result[self.genes] = sparse_product(weights[None, self.genes], self.gram.G)[0]
        return result

    def gradient_norms(self, solutions: Sequence[Solution]) -> np.ndarray:
        """Return the gradient norms of all genes, in and outside the set, in a row per solution. This is one pass."""
        W = np.vstack([solution.W for solution in solutions])
        V = np.vstack([solution.V for solution in solutions])
        used = np.flatnonzero(W.any(axis=0))
        gradients = self.moments.residual_covariances(self.genes[used], W[:, used], V, self._filled_scores(solutions))
        gradients = np.ascontiguousarray(gradients).reshape(len(solutions), -1, gradients.shape[1])

        norms = np.empty((len(solutions), gradients.shape[2]))
        for row, solution in enumerate(solutions):
            norms[row] = dual_norms(gradients[row], solution.options.penalty)
            if is_rank_deficient(solution.W, solution.options):
                add_spare_direction(norms[row], self.moments.C, solution.V @ self.moments.C)
        return norms

    def _are_optimal(self, solutions: Sequence[Solution], X: Predictors) -> bool:
        """Make a check that was put off, on a copy of the set as it was then."""
        self.moments = self.moments.reading(X)
        return bool(self._optimal(self._violations(solutions)).all())

    def _optimal(self, violations: np.ndarray) -> np.ndarray:
        return (violations * self._outside).max(axis=1) <= 1

    def _violations(self, solutions: Sequence[Solution]) -> np.ndarray:
        limits = [[solution.options.penalty.l1 + solution.options.tolerance] for solution in solutions]
        return self.gradient_norms(solutions) / limits

    def _filled_scores(self, solutions: Sequence[Solution]) -> np.ndarray | None:
        """Return what the predicted gaps add to YV, as all cells x the components of all solutions."""
        gaps = self.gram.gaps
        if gaps is None:
            return None
        weighted = np.vstack([self.gram.filled_scores(solution.W, solution.V) for solution in solutions])
        scores = np.zeros((len(self.moments.weights), len(weighted)))
        scores[self.moments.incomplete] = weighted.T / gaps.Z[:, :1]  # the intercept's column holds the cells' factor
        return scores

    def _crowded(self, solution: Solution) -> bool:
        return HEADROOM * len(solution.genes) > len(self.genes)

    def _grow(self, priority: np.ndarray, count: int) -> None:
        newcomers = np.flatnonzero(self._outside)
        count = max(count, LEAST_GROWTH_IF_TALL if self.tall else LEAST_GROWTH)
        if len(newcomers) > HEADROOM * count:  # or else take all, which spares every later check
            newcomers = newcomers[_largest(priority[newcomers], count)]
        self._set(np.concatenate([self.genes, newcomers]))

    def _set(self, genes: np.ndarray) -> None:
        self.genes = genes
        self._outside = self.moments.usable.copy()
        self._outside[genes] = False
        self.complete = not self._outside.any()
        """Whether every gene that could be selected is a member."""
        self._gram = None
        self._max_l1 = None


def screen_for_paths(moments: Moments, like: Sequence[Fit] = (), *, rank: int = 2) -> ScreenedSet:
    """Return the genes to start whole paths among. `like` has the largest fits to a similar sample.

    `rank` is the highest one of the paths. Both are only hints: each solution is still checked against all genes.
    """
    n_cells = len(moments.weights)
    if moments.has_small_gram and (moments.problem.missing is None or n_cells <= FEW_CELLS_WITH_GAPS):
        return ScreenedSet(moments, np.arange(len(moments.usable)))

    like = [fit for fit in like if len(fit.genes) < MOST_HINTED]
    likely = []
    if moments.problem.X.tall:
        size = max([PATH_GENES_IF_TALL, *(RIVALS * len(fit.genes) for fit in like)])
        likely = [_beside_leaders(moments, rank, size), *(fit.genes for fit in like)]
    elif not moments.has_whole_gram and not moments.problem.X.small:
        likely = [_with_rivals(moments, fit) for fit in like]
    screened = ScreenedSet(moments, np.unique(np.concatenate(likely)) if likely else None)
    screened.reserve(PATH_GENES)
    return screened


def _with_rivals(moments: Moments, fit: Fit) -> np.ndarray:
    """Return the genes of a similar sample's fit, and those that covary most with its residuals in this one."""
    explained = fit.predict(moments.gram_times(fit.genes, fit.W).T).T
    residual = fit.V @ (moments.C - explained)
    return np.concatenate([fit.genes, _largest(_squared_norms(residual), RIVALS * len(fit.genes))])


def _beside_leaders(moments: Moments, rank: int, size: int) -> np.ndarray:
    """Guess a path's genes without solving it, and so without a pass of its own in a fold.

    Early on a path, genes enter by their covariance with the responses. Later ones enter by that with the residuals,
    which a regression on the few leading genes comes close to.
    """
    leaders, rows = moments.leading_rows()
    CV = leading_directions(moments.C, rank) @ moments.C
    G = rows[:, leaders]
    ridge = LEADER_RIDGE * G.trace() / max(len(G), 1) or 1.0
    slopes = np.linalg.solve(G + ridge * np.eye(len(G)), CV[:, leaders].T).T
    early = _largest(_squared_norms(CV), size // RIVALS)
    late = _largest(_squared_norms(CV - slopes @ rows), size)
    return np.concatenate([leaders, early, late])


def _squared_norms(A: np.ndarray) -> np.ndarray:
    return np.einsum("ji,ji->i", A, A)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the largest values, in rising order."""
    if count >= len(values):
        return np.arange(len(values))
    return np.sort(np.argpartition(-values, count)[:count])
