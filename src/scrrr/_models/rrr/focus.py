"""The part of a sample that genes are selected for: its cells as the loss weighs them, and the kept responses.

Neither depends on the number of genes or the penalty, so a whole path shares them.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from ..._matrix.moments import Moments
from ..linear import LinearFit
from .outliers import huber_weights, in_units_of, reweighted
from .responses import best_responses, with_all_responses

Loss = Literal["squared", "huber"]


@dataclass(frozen=True)
class Focus:
    """Fit `moments`, and `restore` the result to the `original` sample. By default those are one and the same."""

    original: Moments
    weighted: Moments
    moments: Moments
    responses: np.ndarray | None = None
    """The positions of the kept responses, unless that is all of them."""

    @classmethod
    def of(cls, original: Moments, rank: int, loss: Loss, n_responses: int | None) -> Self:
        """Weigh the cells, and then choose the responses."""
        weighted = reweighted(original, huber_weights(original, rank)) if loss == "huber" else original
        if n_responses is None or n_responses == original.n_responses:
            return cls(original, weighted, weighted)
        responses = best_responses(weighted, rank, n_responses)
        return cls(original, weighted, weighted.among_responses(responses), responses)

    def restore(self, fit: LinearFit) -> LinearFit:
        """Express a fit for all responses, in the original sample's units."""
        if self.responses is not None:
            fit = with_all_responses(fit, self.responses, self.original.n_responses)
        return fit if self.weighted is self.original else in_units_of(self.original, fit, self.weighted)
