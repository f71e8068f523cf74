"""What a projection index is."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

Search = Literal["joint", "deflation", "complete", "free"]


@dataclass(frozen=True)
class WhitenedPCs:
    """Cells in their principal components, whitened."""

    Z: np.ndarray
    """Cells x components, uncorrelated and of unit variance."""
    sd: np.ndarray
    """Each component's standard deviation before whitening."""


class ProjectionIndex:
    """A measure of how interesting a projection is. Subclass it and define `__call__`.

    Examples
    --------
    >>> import scrrr as sr
    >>> class Skewness(sr.tl.ProjectionIndex):
    ...     search = "deflation"
    ...     def __call__(self, scores):
    ...         return (scores**3).mean(axis=0), 3 * scores**2 / len(scores)
    >>> mdata = sr.datasets.simulate_patchseq()
    >>> sr.pp.recipe_patchseq(mdata)
    >>> sr.tl.projection_pursuit(mdata, index=Skewness())
    >>> mdata["rna"].uns["pursuit"]["params"]["index"]
    'Skewness'
    """

    search: Search = "joint"
    """How components are found. All but the last keep the scores uncorrelated and of unit variance.

    `"joint"`
        All together, for one value.
    `"deflation"`
        One after another. The index takes any number of columns, and gives each its own value.
    `"complete"`
        As many as there are principal components, for the sum of the columns' values. The best are kept.
    `"free"`
        All together, for one value, among all linear maps.
    """

    _cells: Any = slice(None)
    """The cells whose scores the index takes."""
    _spread = 1.0
    """The standard deviation at which a free search starts."""

    def __call__(self, scores: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return the value to maximise, and its gradient, which like `scores` is cells × components."""
        raise NotImplementedError

    def _prepared(self, pcs: WhitenedPCs, rng: np.random.Generator) -> Self:
        """Return the index for one data set."""
        return self

    def _closed_form(self, pcs: WhitenedPCs, n_comps: int) -> np.ndarray | None:
        """Return the best directions among the whitened components, as rows, if no search is needed."""
        return None
