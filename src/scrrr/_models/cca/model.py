"""Sparse CCA: what the methods of Witten et al. and Suo et al. share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from ..._matrix.moments import Moments
from ..._utils.arguments import real_number
from ..linear import LinearFit
from ..protocols import Fit, Grid, Model, checked_rank, combinations
from ..search import FLOOR, LEAST_SPAN, ROUGH_COUNT
from ..solver.screening import ScreenedSet, screen_for_paths
from ..sparsity import GRID_SIZE, checked_n_genes, grid_counts, review_counts
from .component import Component, Finder
from .regression import as_fits
from .suo import Suo
from .witten import TIE, Witten

type Screen = Callable[[Moments], ScreenedSet]
"""Picks the first screened genes, for a method that has any."""


@dataclass(frozen=True)
class CCA(Model):
    """The settings of sparse CCA, with a `penalty` or `n_genes` per component. See `Model` for the methods."""

    rank: int = 2
    penalty: Any = None
    n_genes: Any = None

    default_key: ClassVar = "scca"
    fit_type: ClassVar = LinearFit
    criterion: ClassVar = "correlation"

    genes_per_cell: ClassVar[float]
    """The most genes that a default grid selects for each cell."""

    def finder(self, moments: Moments, screen: Screen) -> Finder:
        """Return what finds the components in one sample."""
        raise NotImplementedError

    @classmethod
    def checked_penalty(cls, penalty: Any, whole: Moments) -> float:
        """Return one component's penalty as a number, or refuse it."""
        return real_number("penalty", penalty, 0)

    @classmethod
    def least_penalty(cls, whole: Moments) -> float:
        """Return the smallest penalty that has a solution."""
        return 0.0

    def checked(self, whole: Moments) -> Self:
        """Return the settings with plain types, and a penalty or a number of genes for each component."""
        rank = checked_rank("n_comps", self.rank, whole)
        limit = whole.n - 1 if np.isfinite(self.genes_per_cell) else np.inf
        counts = _per_component("n_genes", self.n_genes, rank)
        counts = [checked_n_genes(count, self.penalty, whole, limit) for count in counts]
        if self.penalty is None:
            return replace(self, rank=rank, n_genes=tuple(counts))
        penalties = [self.checked_penalty(value, whole) for value in _per_component("penalty", self.penalty, rank)]
        return replace(self, rank=rank, penalty=tuple(penalties))

    def fit(self, moments: Moments) -> Fit:
        """Find the components one after another."""
        components = self.components(self.finder(moments, ScreenedSet))
        return as_fits(moments, [components])[0]

    def review(self, fit: Any, whole: Moments, *, asked: Self, cells: Sequence[str]) -> None:
        """Refuse an empty fit, and warn of a component that has another number of genes than asked."""
        wanted = None if self.n_genes is None else np.array(self.n_genes)
        exhausted = (asked.n_genes is not None) & (fit.penalty <= FLOOR)
        review_counts(np.count_nonzero(fit.W, axis=1), wanted, exhausted=exhausted, top=1.0)

    def quick_fit(self, moments: Moments, skip: int) -> Fit:
        """Fit the remaining components."""
        penalty = self.penalty and self.penalty[skip:]
        n_genes = self.n_genes and self.n_genes[skip:]
        model = replace(self, rank=self.rank - skip, penalty=penalty, n_genes=n_genes)
        components = model.components(model.finder(moments, ScreenedSet), slack=ROUGH_COUNT)
        return as_fits(moments, [components])[0]

    def arguments(self) -> dict[str, Any]:
        """Return the arguments of `tl.sparse_cca`, with one value where all components share it."""
        values = Model.arguments(self)
        for name, value in values.items():
            if isinstance(value, tuple) and len(set(value)) == 1:
                values[name] = value[0]
        return {"method": self.method, "n_comps": values.pop("rank"), **values}

    @classmethod
    def grid(cls, whole: Moments, choices: Mapping[str, Sequence[Any]]) -> Grid:
        """Give all components the same penalty or count."""
        if "penalty" in choices:
            penalties = [cls.checked_penalty(value, whole) for value in choices["penalty"]]
            choices = {**choices, "penalty": sorted(penalties, reverse=True)}
        elif "n_genes" not in choices:
            first = combinations(cls, choices)[0].checked(whole)
            choices = {**choices, "penalty": first.default_penalties(whole)}
        return SharedMoments([model.checked(whole) for model in combinations(cls, choices)])

    def default_penalties(self, whole: Moments) -> list[float]:
        """Cover the usual range of gene counts in the first component."""
        finder = self.finder(whole, screen_for_paths)
        ends = [finder.with_count([], count, ROUGH_COUNT).penalty for count in grid_counts(whole, self.genes_per_cell)]
        high = max(ends)
        low = max(min(*ends, high / LEAST_SPAN), self.least_penalty(whole))
        return list(dict.fromkeys(np.geomspace(high, low, GRID_SIZE).clip(low, high).tolist()))

    def components(self, finder: Finder, slack: float = 0.0) -> list[Component]:
        """Find the components, with counts that may be off by the share `slack`."""
        found: list[Component] = []
        for penalty in self.penalty or ():
            found.append(finder.at_penalty(found, penalty))
        for count in self.n_genes or ():
            found.append(finder.with_count(found, count, slack))
        return found


@dataclass(frozen=True)
class WittenCCA(CCA):
    """Maximises the covariance of the scores."""

    y_penalty: float | None = None

    method: ClassVar = "witten"
    title: ClassVar = "Witten's CCA"
    genes_per_cell: ClassVar = np.inf

    def finder(self, moments: Moments, screen: Screen) -> Witten:
        """Work on all genes, since G is not needed."""
        return Witten(moments, self.y_penalty)

    @classmethod
    def checked_penalty(cls, penalty: Any, whole: Moments) -> float:
        """Refuse a bound that cannot be met."""
        return _checked_bound("penalty", penalty, whole.n_candidates, "genes")

    @classmethod
    def least_penalty(cls, whole: Moments) -> float:
        """Return the bound that leaves one gene."""
        return 1 / np.sqrt(whole.n_candidates)

    def checked(self, whole: Moments) -> Self:
        """Also check the bound on the responses."""
        checked = super().checked(whole)
        if self.y_penalty is None:
            return checked
        return replace(checked, y_penalty=_checked_bound("y_penalty", self.y_penalty, whole.n_responses, "responses"))


@dataclass(frozen=True)
class SuoCCA(CCA):
    """Maximises the correlation of the scores."""

    method: ClassVar = "suo"
    title: ClassVar = "Suo's CCA"
    genes_per_cell: ClassVar = 0.7

    def finder(self, moments: Moments, screen: Screen) -> Suo:
        """Work on screened genes."""
        return Suo(screen(moments))


@dataclass(frozen=True)
class SharedMoments:
    """A grid in which settings that differ only in their rank and sparsity share one finder, and its moments."""

    settings: Sequence[CCA]

    def fit(self, moments: Moments, like: Sequence[Fit] = ()) -> list[Fit]:
        """Fit every setting."""
        largest = [max(like, key=lambda fit: len(fit.genes))] if like else []
        screen = partial(screen_for_paths, like=largest, rank=max(model.rank for model in self.settings))
        finders: dict[CCA, Finder] = {}
        runs = []
        for model in self.settings:
            kind = replace(model, rank=1, penalty=None, n_genes=None)
            if kind not in finders:
                finders[kind] = model.finder(moments, screen)
            runs.append(model.components(finders[kind]))
        return as_fits(moments, runs)


def _per_component(name: str, value: Any, rank: int) -> list[Any]:
    if not np.ndim(value):
        return [value] * rank
    if len(value) != rank:
        raise ValueError(f"`{name}` must be one value, or one for each of the {rank} components.")
    return list(value)


def _checked_bound(name: str, share: Any, size: int, variables: str) -> float:
    """Refuse a bound on the l1 norm, as a share of √size, that no unit vector meets."""
    share = real_number(name, share, 0, 1)
    if share * np.sqrt(size) < 1 - TIE:
        least = np.ceil(1e4 / np.sqrt(size)) / 1e4  # rounded up, so that the value shown is valid
        raise ValueError(
            f"`{name}={share:g}` is too tight a bound for any weights of unit length. "
            f"With {size:,} {variables}, pass one from {least:g}, which keeps about one of them, to 1, which keeps all."
        )
    return share
