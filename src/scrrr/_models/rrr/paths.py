"""The grid of sparse RRR: paths of settings that differ only in how many genes they select."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..._matrix.moments import Moments
from ..linear import LinearFit
from ..protocols import Fit, combinations
from ..solver.screening import ScreenedSet, screen_for_paths
from ..sparsity import GRID_SIZE, grid_counts
from .checks import ELASTIC_NET_ONLY
from .focus import Focus

if TYPE_CHECKING:
    from .model import RRR

GENES_PER_CELL = 0.9
"""Where a default grid of gene counts ends on few cells, which more genes would fit exactly."""

LEAST_RIDGE = 1e-3
"""Where a default grid of ridge regressions ends, as a share of the genes' variance."""


@dataclass(frozen=True)
class Path:
    """Settings from the sparsest on, each of which is fitted for every entry of `relax`."""

    steps: Sequence[RRR]
    relax: tuple[bool, ...]

    @property
    def settings(self) -> list[RRR]:
        """Each step, naive and relaxed in turn."""
        return [replace(step, relax=relax) for step in self.steps for relax in self.relax]


@dataclass(frozen=True)
class Paths:
    """A `Grid` with a path for each combination of the other settings."""

    paths: Sequence[Path]

    @classmethod
    def of(cls, kind: type[RRR], whole: Moments, choices: Mapping[str, Sequence[Any]]) -> Self:
        """Check every combination of the choices. Without penalties or counts among them, each path gets its own."""
        along = {name: choices[name] for name in ("penalty", "n_genes") if name in choices}
        relax = tuple(choices.get("relax", (False, True)))
        bases = _bases(kind, {name: values for name, values in choices.items() if name not in along}, relax)
        # Any size will do for checking the rest, before work is spent on a default path.
        checked = [
            [replace(base, **step).checked(whole) for step in combinations(dict, along or _any_size(base))]
            for base in bases
        ]
        shared = _Shared(whole, max(steps[0].rank for steps in checked))
        paths = []
        for steps in checked:
            ordered = sorted(steps if along else _default_steps(steps[0], shared), key=_size)
            paths.append(Path(ordered, (True,) if steps[0].selection == "forward" else tuple(map(bool, relax))))
        return cls(paths)

    @cached_property
    def settings(self) -> list[RRR]:
        """Those of all paths."""
        return [model for path in self.paths for model in path.settings]

    def fit(self, moments: Moments, like: Sequence[Fit] = ()) -> list[Fit]:
        """Follow all paths."""
        ends = accumulate(len(path.steps) * len(path.relax) for path in self.paths)
        largest = [like[end - 1] for end in ends] if like else []
        shared = _Shared(moments, max(path.steps[0].rank for path in self.paths), largest)
        return [fit for path in self.paths for fit in shared.follow(path)]


class _Shared:
    """What the paths on one sample have in common. `largest` has the last fit of each path to a similar sample."""

    def __init__(self, moments: Moments, highest_rank: int, largest: Sequence[Fit] = ()) -> None:
        self._moments = moments
        self._highest_rank = highest_rank
        self._largest = largest
        self._foci: dict[tuple[Any, ...], Focus] = {}
        self._screened: dict[Moments, ScreenedSet] = {}

    def focus(self, model: RRR) -> Focus:
        """Return the model's weights and responses."""
        key = (model.rank, model.loss, model.n_responses)
        if key not in self._foci:
            self._foci[key] = model.focus(self._moments)
        return self._foci[key]

    def screened(self, model: RRR) -> ScreenedSet:
        """Return the genes to start the model's elastic net among."""
        moments = self.focus(model).moments
        if moments not in self._screened:
            like = self._largest if moments is self._moments else ()
            self._screened[moments] = screen_for_paths(moments, like, rank=min(self._highest_rank, moments.n_responses))
        return self._screened[moments]

    def follow(self, path: Path) -> list[LinearFit]:
        """Fit a path's settings."""
        first = path.steps[0]
        focus = self.focus(first)
        if first.selection == "forward":
            fits = first.forward_fits(focus.moments, [step.n_genes for step in path.steps if step.n_genes])
        else:
            fits = first.path_fits(self.screened(first), path.steps, path.relax)
        return [focus.restore(fit) for fit in fits]


def _bases(kind: type[RRR], choices: Mapping[str, Sequence[Any]], relax: tuple[bool, ...]) -> list[RRR]:
    """Return a setting for each path. In a grid of both selections, the elastic net's options apply to it alone."""
    bases = combinations(kind, {**choices, "relax": [max(relax, key=bool)]})
    if any(base.selection == "elastic_net" for base in bases):
        defaults = {name: getattr(kind, name) for name in ELASTIC_NET_ONLY}
        for position, base in enumerate(bases):
            if base.selection == "forward":
                refit_penalty = "auto" if base.refit_penalty == "paper" else base.refit_penalty
                bases[position] = replace(base, refit_penalty=refit_penalty, **defaults)
    return list(dict.fromkeys(bases))


def _any_size(base: RRR) -> dict[str, list[Any]]:
    return {"n_genes": [1]} if base.selection == "forward" else {"penalty": [1.0]}


def _size(model: RRR) -> float:
    return model.n_genes or -(model.penalty or 0)


def _default_steps(base: RRR, shared: _Shared) -> list[RRR]:
    """Return settings that select about 2 to 200 genes."""
    moments = shared.focus(base).moments
    if base.selection == "forward" or base.adapts_to_units(moments):
        counts = np.geomspace(*grid_counts(moments, GENES_PER_CELL), GRID_SIZE).round().astype(int)
        return [replace(base, penalty=None, n_genes=count) for count in np.unique(counts).tolist()]
    if base.l1_ratio > 0:
        penalties = base.elastic_net(moments).default_penalties(shared.screened(base))
    else:  # ridge regression: span the eigenvalues that G can have
        variances = moments.x_variance[moments.usable]
        penalties = np.geomspace(variances.sum(), LEAST_RIDGE * variances.mean(), GRID_SIZE)
    return [replace(base, penalty=penalty) for penalty in penalties.tolist()]
