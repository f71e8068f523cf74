"""Selecting genes by the paper's elastic net: its minimiser at a penalty, for a number of genes, or along a path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np

from ..._matrix.moments import Moments
from ..search import FLOOR, LEAST_SPAN, ROUGH_COUNT, search_penalty
from ..solver.descent import SolverOptions
from ..solver.gram import GramProblem
from ..solver.minimise import Solution, from_neighbour, from_scratch, minimise, solve_path
from ..solver.penalties import ElementPenalty, Penalty, RowPenalty
from ..solver.screening import HEADROOM, ScreenedSet
from ..sparsity import GRID_SIZE, grid_counts
from .glmnet import glmnet_alternation

EXACT = 1e-9
QUICK = 1e-4
ROUGH = 1e-3
"""Tolerances, relative to l1: for a fit that the user keeps, for the many fits of resampling, and for a rough count."""

ROUNDING = 1e-12
"""No tolerance is finer than this share of the largest covariance, however small l1 is."""

TINY = 1e-300
"""Stands in for that covariance if it is zero."""

PENALTIES: dict[str, type[Penalty]] = {"row": RowPenalty, "element": ElementPenalty}

LASSO_GENES_PER_CELL = 0.9
NET_GENES_PER_CELL = 2.5
"""The most that a default grid selects. Beyond them a fit nearly interpolates, and converges slowly."""

ROUGH_FLOOR = 1e-3
ROUGH_FLOOR_IF_WIDE = 1e-2
"""Where a rough search gives up. With more genes than cells, fits begin to interpolate at larger penalties."""

RUNNERS_UP = 2
SPARE_GENES = 32
"""A replicate starts among the selected genes, so many runners-up for each, and so many more. Few need others."""

FIRST_SOLUTION = 0.9
"""A search starts from no more than this share of the penalty that empties the model."""


class Minimiser(NamedTuple):
    """A solution, and the moments among the `genes` that it was sought in."""

    genes: np.ndarray
    gram: GramProblem
    solution: Solution
    penalty: float


@dataclass(frozen=True)
class ElasticNet:
    """The objective, but for the size of its penalty. The lasso's part of that must not be zero."""

    rank: int
    l1_ratio: float
    sparsity: Literal["row", "element"] = "row"
    solver: Literal["native", "glmnet"] = "native"

    def at_penalty(self, moments: Moments, penalty: float) -> Minimiser:
        """Minimise with full care."""
        screened = ScreenedSet(moments)
        if self.solver == "glmnet":
            return self._by_glmnet(screened, penalty)
        return self._from_scratch(screened, penalty, EXACT)

    def with_count(self, moments: Moments, n_genes: int) -> Minimiser:
        """Minimise at a penalty that selects `n_genes`. `at_penalty` gives the same result at that penalty.

        The search is warm-started. A fit from scratch nearly always agrees with it, but has the last word.
        """
        screened = ScreenedSet(moments)
        warm_search = CountSearch(self, screened, n_genes, thorough=False)
        settle = partial(search_penalty, target=n_genes, max_penalty=self.max_penalty(moments))
        if self.solver == "glmnet":
            by_glmnet = cache(partial(self._by_glmnet, screened))
            guess = warm_search.among_all_genes().penalty
            return by_glmnet(settle(lambda penalty: len(by_glmnet(penalty).genes), guess=guess))

        @cache
        def steps(penalty: float) -> list[Solution]:
            return from_scratch(screened.gram, screened.initial_v(self.rank), self.options(screened, penalty, EXACT))

        while True:
            guess = warm_search.among_screened_genes().penalty
            steps.cache_clear()
            if len(steps(guess)[-1].genes) != n_genes and screened.check_kkt(steps(guess)) < len(steps(guess)):
                continue  # a long search lies ahead, and would be wasted among the wrong genes
            penalty = settle(lambda penalty: len(steps(penalty)[-1].genes), guess=guess)
            if screened.check_kkt(steps(penalty)) == len(steps(penalty)):
                return Minimiser(screened.genes, screened.gram, steps(penalty)[-1], penalty)

    def quickly(self, moments: Moments, penalty: float | None, n_genes: int | None) -> Minimiser:
        """Minimise at a penalty, or for about `n_genes`, to the tolerance of resampling."""
        screened = ScreenedSet(moments)
        if n_genes is None:
            assert penalty is not None
            return self._follow(screened, [penalty])[0]
        screened.reserve(_shortlist(n_genes))
        return CountSearch(self, screened, n_genes, slack=ROUGH_COUNT).among_all_genes()

    def replicator(self, whole: Moments, penalty: float | None, n_genes: int | None) -> Callable[[Moments], Minimiser]:
        """Start each replicate from the fit to all cells, among the genes that came nearest to it."""
        if self.solver == "glmnet":
            if n_genes is not None:
                return partial(self.with_count, n_genes=n_genes)
            assert penalty is not None
            return partial(self.at_penalty, penalty=penalty)

        screened = ScreenedSet(whole)
        if n_genes is None:
            assert penalty is not None
            found = self._from_scratch(screened, penalty, QUICK)
        else:
            found = CountSearch(self, screened, n_genes).among_all_genes()
        solution = found.solution
        selected = found.genes[solution.genes]
        norms = screened.gradient_norms([solution])[0]
        norms[selected] = -1
        runners_up = np.argsort(-norms)[: min(_shortlist(len(selected)), len(norms)) - len(selected)]

        genes = np.concatenate([selected, runners_up])
        whole.problem.X.keep(genes)
        start = Solution(solution.W.take(solution.genes, axis=1), solution.V, solution.options)
        return partial(self._replicate, genes, screened.initial_v(self.rank), start, found.penalty, n_genes)

    def default_penalties(self, screened: ScreenedSet) -> np.ndarray:
        """Space penalties evenly on a log scale."""
        per_cell = LASSO_GENES_PER_CELL if self.l1_ratio == 1 else NET_GENES_PER_CELL
        ends = []
        for count in grid_counts(screened.moments, per_cell):
            search = CountSearch(self, screened, count, slack=ROUGH_COUNT)
            # The ends are rough anyway, and not worth a pass over tall data.
            ends.append(search.among_screened_genes() if screened.tall else search.among_all_genes())
        high, low = (end.penalty for end in ends)
        return np.geomspace(high, min(low, high / LEAST_SPAN), GRID_SIZE)

    def path(self, screened: ScreenedSet, penalties: Sequence[float]) -> list[Minimiser]:
        """Warm-start each penalty from the last. `penalties` must fall."""
        if self.solver == "glmnet":
            return [self._by_glmnet(screened, penalty) for penalty in penalties]
        return self._follow(screened, penalties)

    def count_path(self, screened: ScreenedSet, counts: Sequence[int]) -> list[Minimiser]:
        """Find the penalty for each number of genes, and check them all in one pass."""
        if self.solver == "glmnet":
            return [self.with_count(screened.moments, count) for count in counts]
        searches = [CountSearch(self, screened, count, thorough=False) for count in counts]
        found: list[Minimiser] = []
        while len(found) < len(searches):
            trial = [search.among_screened_genes() for search in searches[len(found) :]]
            found += trial[: screened.check_kkt([each.solution.extended_to(len(screened.genes)) for each in trial])]

        # Warm starts can jump over a count that fits from scratch meet. Nothing helps where the genes ran out.
        floor = FLOOR * self.max_penalty(screened.moments)
        for step, count in enumerate(counts):
            if len(found[step].solution.genes) != count and found[step].penalty > floor:
                found[step] = self.with_count(screened.moments, count)
        return found

    def max_penalty(self, moments: Moments) -> float:
        """Return a penalty that selects nothing."""
        return max(moments.strongest, TINY) / self.l1_ratio

    def options(self, screened: ScreenedSet, penalty: float, tolerance: float) -> SolverOptions:
        """Translate a penalty and a relative tolerance for the solver."""
        l1 = float(penalty * self.l1_ratio)
        l2 = float(penalty - l1)
        return SolverOptions(PENALTIES[self.sparsity](l1, l2), max(tolerance * l1, ROUNDING * screened.max_l1))

    def empty(self, screened: ScreenedSet, options: SolverOptions) -> Solution:
        """Return the start of a path."""
        return Solution(np.zeros((self.rank, 0)), screened.initial_v(self.rank), options)

    def _from_scratch(self, screened: ScreenedSet, penalty: float, tolerance: float) -> Minimiser:
        while True:
            options = self.options(screened, penalty, tolerance)
            steps = from_scratch(screened.gram, screened.initial_v(self.rank), options)
            if screened.check_kkt(steps) == len(steps):
                return Minimiser(screened.genes, screened.gram, steps[-1], penalty)

    def _by_glmnet(self, screened: ScreenedSet, penalty: float) -> Minimiser:
        options = self.options(screened, penalty, EXACT)
        genes, solution = glmnet_alternation(screened.moments, screened.initial_v(self.rank), options)
        return Minimiser(genes, GramProblem.of(screened.moments, genes), solution, penalty)

    def _replicate(
        self,
        genes: np.ndarray,
        initial_v: np.ndarray,
        start: Solution,
        penalty: float,
        n_genes: int | None,
        moments: Moments,
    ) -> Minimiser:
        screened = ScreenedSet(moments, genes, initial_v)
        if n_genes is None:
            return self._follow(screened, [penalty], start)[0]
        search = CountSearch(self, screened, n_genes)
        search.start_from(penalty, start)
        return search.among_all_genes()

    def _follow(
        self, screened: ScreenedSet, penalties: Sequence[float], start: Solution | None = None
    ) -> list[Minimiser]:
        """Solve the path among the screened genes. Whenever those grow, resume from the first solution in doubt."""
        initial_v = screened.initial_v(self.rank)
        found: list[Minimiser] = []
        while len(found) < len(penalties):
            genes = screened.genes
            gram = screened.gram
            path = [self.options(screened, penalty, QUICK) for penalty in penalties[len(found) :]]
            start = start or self.empty(screened, path[0])
            solutions = solve_path(gram, start.extended_to(len(genes)), path, initial_v=initial_v)

            while screened.genes is genes and len(found) < len(penalties):
                batch = screened.next_batch(solutions)
                n_optimal = screened.check_kkt(batch, more_to_come=len(found) + len(batch) < len(penalties))
                for solution in batch[:n_optimal]:
                    found.append(Minimiser(genes, gram, solution, penalties[len(found)]))
                start = batch[min(n_optimal, len(batch) - 1)]
        return found


class CountSearch:
    """A search for the penalty that selects `target` genes, give or take the share `slack`.

    Each solution starts from the one at the nearest penalty. A search that is run again goes on from its last answer.
    """

    def __init__(
        self, net: ElasticNet, screened: ScreenedSet, target: int, *, slack: float = 0.0, thorough: bool = True
    ) -> None:
        self.net = net
        self.screened = screened
        self.target = target
        self.slack = slack
        self.thorough = thorough
        self._solutions: dict[float, Solution] = {}
        self._penalty: float | None = None

    def start_from(self, penalty: float, solution: Solution) -> None:
        """Begin with the answer for a similar sample."""
        self._penalty = min(penalty, FIRST_SOLUTION * self._max_penalty)
        self._solutions[self._penalty] = solution

    def among_all_genes(self) -> Minimiser:
        """Search until the answer meets the KKT conditions of all genes."""
        while True:
            found = self.among_screened_genes()
            if self.screened.check_kkt([found.solution]):
                return found

    def among_screened_genes(self) -> Minimiser:
        """Search without that check. A screened set that is too small for the target grows on the way."""
        screened = self.screened
        while not screened.complete and self.target > len(screened.genes) / HEADROOM:
            penalty = self._search(int(len(screened.genes) / HEADROOM), ROUGH_COUNT)
            screened.double(self._solutions[penalty])
        penalty = self._search(self.target, self.slack)
        return Minimiser(screened.genes, screened.gram, self._solutions[penalty], penalty)

    @property
    def _max_penalty(self) -> float:
        return max(self.screened.max_l1, TINY) / self.net.l1_ratio

    def _search(self, target: int, slack: float) -> float:
        moments = self.screened.moments
        floor = FLOOR
        if self.slack:
            floor = ROUGH_FLOOR if moments.n > moments.n_candidates else ROUGH_FLOOR_IF_WIDE
        self._penalty = search_penalty(
            self._count,
            target,
            self._max_penalty,
            guess=self._penalty,
            slack=slack * target,
            floor=floor,
            thorough=self.thorough,
        )
        return self._penalty

    def _count(self, penalty: float) -> int:
        screened = self.screened
        options = self.net.options(screened, penalty, ROUGH if self.slack else QUICK)
        nearest = min(self._solutions, key=lambda other: max(other / penalty, penalty / other), default=None)
        start = self.net.empty(screened, options) if nearest is None else self._solutions[nearest]
        start = start.extended_to(len(screened.genes))
        if self.slack:
            solution = minimise(screened.gram, start, options)
        else:
            solution = from_neighbour(screened.gram, start, options, initial_v=screened.initial_v(self.net.rank))
        self._solutions[penalty] = solution
        return len(solution.genes)


def _shortlist(n_genes: int) -> int:
    """Return the size of a screened set that will probably hold a fit of `n_genes`."""
    return (1 + RUNNERS_UP) * n_genes + SPARE_GENES
