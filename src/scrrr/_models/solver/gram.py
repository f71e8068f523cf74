"""The least-squares problem among a few genes, as their moments."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from ..._matrix.kernels import nonzero_columns, sparse_product, square, take
from ..._matrix.missing import Gaps, added_scores, fill, predict
from ..._matrix.moments import Moments
from .descent import MAX_SWEEPS, objective
from .penalties import Penalty

MAX_EM_STEPS = 5000
"""Tens are the rule. It takes more the less of a response is observed."""

EM_TOLERANCE = 1e-9
"""Relative to the largest covariance, for fits that have no lasso penalty to measure it by."""

EM_ACCURACY = 0.01
"""How exactly each M step is solved, as a share of the last change in C. More would be lost at the next E step."""

WORTH_GATHERING = 1 / 8
"""Below this share of the genes, copying the selected ones reads less memory than a product with all."""


class GramProblem(NamedTuple):
    """G and C among some genes, and the cells with missing responses, which count as zero in this C."""

    G: np.ndarray
    C: np.ndarray
    gaps: Gaps | None = None

    @classmethod
    def of(cls, moments: Moments, genes: np.ndarray) -> Self:
        """Gather the moments among some genes of a sample."""
        return cls(moments.gram(genes), moments.cross(genes), moments.gaps(genes))

    def among(self, genes: np.ndarray) -> Self:
        """Keep the genes at some positions."""
        gaps = self.gaps and self.gaps._replace(X=take(self.gaps.X, genes))
        return type(self)(square(self.G, genes), take(self.C, genes), gaps)

    def filled(self, W: np.ndarray, V: np.ndarray) -> np.ndarray:
        """Return C, with any missing responses predicted by W and V. This is the E step."""
        if self.gaps is None:
            return self.C
        predictions, _ = predict(self.gaps, W, V)
        return fill(self.C, self.gaps, predictions)

    def filled_scores(self, W: np.ndarray, V: np.ndarray) -> np.ndarray:
        """Return what those predictions add to YV, as components x the cells with gaps."""
        assert self.gaps is not None
        genes = nonzero_columns(W)
        if len(genes) > WORTH_GATHERING * W.shape[1]:
            return added_scores(self.gaps, W, V)
        return added_scores(self.gaps._replace(X=take(self.gaps.X, genes)), W.take(genes, axis=1), V)

    def offsets(self, W: np.ndarray, V: np.ndarray) -> np.ndarray | None:
        """Return the intercepts and covariate effects that missing responses call for."""
        return None if self.gaps is None else predict(self.gaps, W, V)[1]

    def run_em(self, W: np.ndarray, V: np.ndarray, m_step: Callable[[np.ndarray, float], int], tolerance: float) -> int:
        """Call `m_step(C, tolerance)`, which updates W and V, until the filled C stays put. Add up its iterations.

        With complete responses, that is one call.
        """
        C = self.filled(W, V)
        if self.gaps is None or not C.size:
            return m_step(C, tolerance)

        iterations = 0
        change = EM_ACCURACY * np.abs(C).max()
        for _ in range(MAX_EM_STEPS):
            accuracy = max(tolerance, EM_ACCURACY * change)
            iterations += m_step(C, accuracy)
            difference = self.filled(W, V) - C
            C = C + self.gaps.stride * difference
            change = np.abs(difference).max()
            if max(change, accuracy) <= tolerance or iterations >= MAX_SWEEPS:
                return iterations
        return MAX_SWEEPS

    def objective(self, W: np.ndarray, V: np.ndarray, penalty: Penalty) -> float:
        """Return the objective over the observed responses, less its constant ‖Y‖² / 2n."""
        # tr(WᵀGW) / 2 counts half the squared predictions in the gaps. Half a filling takes them out again.
        C = self.C if self.gaps is None else (self.C + self.filled(W, V)) / 2
        return objective(V @ C, W, sparse_product(W, self.G), penalty)
