"""What a method gives to the rest of scrrr.

Resampling, storage, prediction and plots know a method only as a `Model` and its `Fit`. Both work in
standardised units. Arrays have a row per component, so that genes are contiguous: `W` is rank x genes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np

from .._matrix.moments import Moments
from .._utils.arguments import whole_number


class Fit(Protocol):
    """A map from a few genes to scores, and from the scores to the responses."""

    @property
    def genes(self) -> np.ndarray:
        """The positions of the selected genes, in rising order."""

    @property
    def W(self) -> np.ndarray:
        """Rank x selected genes: the loadings, or the mean slopes of the scores if those are not linear."""

    @property
    def V(self) -> np.ndarray:
        """Rank x responses: the weights of the responses' own scores YV, which go with the genes' scores."""

    @property
    def offsets(self) -> np.ndarray | None:
        """Responses x the columns of Z: an intercept and effects of the covariates, to add to `predict`."""

    @property
    def converged(self) -> bool:
        """Whether the solver met its tolerance."""

    @property
    def linear_encoder(self) -> bool:
        """Whether `transform` is the product with `W`."""

    @property
    def resolved(self) -> Mapping[str, Any]:
        """Settings that the fit determined, such as the penalty that selects `n_genes`."""

    @property
    def diagnostics(self) -> Mapping[str, float]:
        """How the solver ended, such as `n_iter` and `objective`."""

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Map cells x selected genes to cells x components."""

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Map cells x components to cells x responses."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return all that `transform` and `predict` need, as arrays of numbers."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Undo `to_arrays`. The genes are then numbered from 0, and there are no offsets."""


class Grid(Protocol):
    """Settings of one method that are fitted together, so that each fit can start from the last."""

    @property
    def settings(self) -> Sequence[Model]:
        """The models, those of one rank next to each other."""

    def fit(self, moments: Moments, like: Sequence[Fit] = ()) -> list[Fit]:
        """Fit every setting. `like` has their fits to a similar sample, as a hint that only saves time."""


class Model(Protocol):
    """A method and its settings: a frozen dataclass that subclasses this, and has a field `rank`.

    It must define `method`, `fit_type` and `fit`. All else has a default.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    method: ClassVar[str]
    """The name under which it is registered and stored."""
    fit_type: ClassVar[type[Fit]]
    title: ClassVar[str] = ""
    """What plots call it, if not `method`."""
    default_key: ClassVar[str] = ""
    """Where its results go, if not under `method`."""
    criterion: ClassVar[Literal["r2", "correlation"]] = "r2"
    """What cross-validation judges it by."""

    rank: int

    @property
    def rotates(self) -> bool:
        """Whether every rotation of the components is as good, and not only their other orders and signs."""
        return False

    def fit(self, moments: Moments) -> Fit:
        """Fit one weighted sample of the cells, with full care. A fit without genes is no error."""

    def checked(self, whole: Moments) -> Self:
        """Return the settings with plain types and with defaults filled in, or refuse them."""
        return replace(self, rank=checked_rank("rank", self.rank, whole))

    def review(self, fit: Fit, whole: Moments, *, asked: Self, cells: Sequence[str]) -> None:
        """Refuse a fit to the named cells, or warn of it, if it is not what the unchecked settings `asked` for."""
        return

    def cell_annotations(self, fit: Fit, whole: Moments) -> dict[str, np.ndarray]:
        """Return values of the fitted cells to store in `obs`, each under the fit's key and its name."""
        return {}

    def replicator(self, whole: Moments) -> Callable[[Moments], Fit]:
        """Return a function that fits samples which resemble `whole`, as `fit` does but sooner."""
        return self.fit

    def quick_fit(self, moments: Moments, skip: int) -> Fit:
        """Fit all but the first `skip` components, for a permutation test. The number of genes may be rough."""
        return replace(self, rank=self.rank - skip).fit(moments)

    def arguments(self) -> dict[str, Any]:
        """Return the keyword arguments with which the method's tool fits these settings."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    @classmethod
    def grid(cls, whole: Moments, choices: Mapping[str, Sequence[Any]]) -> Grid:
        """Return the checked settings for every combination of the `choices`, whose first is the rank."""
        return SeparateFits([model.checked(whole) for model in combinations(cls, choices)])


@dataclass(frozen=True)
class SeparateFits:
    """The grid of a method that has no path."""

    settings: Sequence[Model]

    def fit(self, moments: Moments, like: Sequence[Fit] = ()) -> list[Fit]:
        """Fit each setting by itself."""
        return [model.fit(moments) for model in self.settings]


def combinations(kind: Callable[..., Any], choices: Mapping[str, Sequence[Any]]) -> list[Any]:
    """Build the settings for every combination of the choices. The last choice changes fastest."""
    return [kind(**dict(zip(choices, values, strict=True))) for values in product(*choices.values())]


def checked_rank(name: str, rank: int, whole: Moments) -> int:
    """Refuse more components than the data can have."""
    n_cells = int(whole.n)
    n_responses = len(whole.C)
    why = f" for {n_cells:,} cells, {whole.n_candidates:,} genes and {n_responses:,} responses"
    return whole_number(name, rank, 1, min(n_cells - 1, whole.n_candidates, n_responses), why)
