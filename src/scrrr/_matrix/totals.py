"""Sums over all cells, from which a fold takes its own by subtracting its few test cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from .._utils.memory import can_spare
from .._utils.threads import most_under_way, threaded_map
from .kernels import square
from .matrix import in_memory
from .predictors import Predictors, Sums
from .responses import Responses

FEW_GENES = 1500
"""Up to so many genes, all of XᵀX is kept. It then takes 18 MB, and about as long as a few checks of a path."""

GENES_PER_SAMPLE = 1250
"""On tall data, a sample's own Gram matrices and checks take about as long as XᵀX among so many genes."""

MOST_GENES = 5000
"""The most for which XᵀX is kept on that account. It then takes 200 MB."""

LEAST_CELLS_PER_PART = 80
"""With fewer test cells, a fold forms their XᵀX sooner than it is added up, stored and fetched again."""

LEAST_SHARE = 1e-5
"""A sum of squares that is a smaller share of the total would keep too few digits as a difference."""


@dataclass(eq=False)
class KeptGram:
    """What is known of XᵀX over all cells."""

    whole: np.ndarray | None = None
    """All of it, where that pays."""
    leading: tuple[np.ndarray, np.ndarray] | None = None
    """The genes that covary most with the responses, and their rows."""
    parts: Mapping[bytes, np.ndarray] = field(default_factory=dict)
    """The terms of the whole, if it was added up from the test cells of some folds. Their weights are the keys."""

    @classmethod
    def of(cls, X: Predictors, weights: np.ndarray, n_samples: int, left_out: Sequence[np.ndarray]) -> Self:
        """Form all of XᵀX, if that pays for `n_samples`. Folds that leave out each cell once need the same products."""
        n_genes = X.matrix.shape[1]
        gram = partial(X.gram, genes=np.arange(n_genes))
        if n_genes > FEW_GENES:
            return cls(gram(weights)) if _pays_for_many_genes(X, n_samples) else cls()
        worth_keeping = len(left_out) * LEAST_CELLS_PER_PART <= len(weights) and in_memory(X.matrix.source)
        if not worth_keeping or not can_spare(8 * len(left_out) * n_genes**2) or np.any(sum(left_out) != weights):
            return cls(gram(weights))

        parts = list(threaded_map(gram, left_out, most=len(left_out)))
        whole = np.zeros((n_genes, n_genes))
        for part in parts:
            whole += part
        return cls(whole, parts={cells.tobytes(): part for cells, part in zip(left_out, parts, strict=True)})

    @property
    def is_small(self) -> bool:
        """Whether each sample can have a copy of the whole."""
        return self.whole is not None and len(self.whole) <= FEW_GENES

    def among(self, genes: np.ndarray, X: Predictors, left_out: np.ndarray | None) -> np.ndarray:
        """Return a new XᵀX among some genes, without the cells that a sample has left out."""
        assert self.whole is not None
        whole = _among(self.whole, genes)
        if left_out is None:
            return whole.copy()
        if left_out.tobytes() in self.parts:
            return whole - _among(self.parts[left_out.tobytes()], genes)
        part = X.gram(left_out, genes)
        return np.subtract(whole, part, out=part)


def _pays_for_many_genes(X: Predictors, n_samples: int) -> bool:
    """Tell whether all of XᵀX takes less time than the samples would spend on their own parts of it."""
    n_genes = X.matrix.shape[1]
    if not X.tall or not in_memory(X.matrix.source) or n_genes > min(GENES_PER_SAMPLE * n_samples**0.5, MOST_GENES):
        return False
    n_copies = min(X.matrix.n_blocks, most_under_way()) + 2  # from blocks under way, and their sums
    return can_spare(8 * n_copies * n_genes**2)


def _among(G: np.ndarray, genes: np.ndarray) -> np.ndarray:
    return G if np.array_equal(genes, np.arange(len(G))) else square(G, genes)


@dataclass(eq=False)
class Totals:
    """One sample's sums, for other samples of the same cells and covariates to start from."""

    weights: np.ndarray
    precision: np.ndarray
    """The inverse of ZᵀZ / n."""
    responses: Responses
    """As they are standardised in the sums."""
    X: Sums
    gram: KeptGram | None = None

    @property
    def has_responses(self) -> bool:
        """Whether the sums include the products with the responses."""
        return len(self.X.YX) == self.responses.Y.shape[1]

    def is_mostly(self, weights: np.ndarray) -> bool:
        """Tell whether another sample is a part of this one, and at least half of it."""
        return bool((weights <= self.weights).all() and 2 * weights.sum() >= self.weights.sum())

    def left_out(self, weights: np.ndarray) -> np.ndarray | None:
        """Return the weights that such a part lacks, if any."""
        lacking = self.weights - weights
        return lacking if lacking.any() else None

    def can_be_reduced_to(self, squares: np.ndarray) -> bool:
        """Tell whether a part's sums of squares keep enough digits when they are taken as differences."""
        return not ((squares != 0) & (squares < LEAST_SHARE * self.X.squares)).any()
