"""Ranking genes by their dropout, after Kobak and Berens (2019)."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from .._matrix.matrix import Block, Matrix
from .._utils.compilation import kernel
from .entries import Entries

MIN_CELLS = 10
"""A gene must exceed the threshold in this many cells to be ranked."""

MIN_DROPOUT = 0.02
DECAY = 1.5
"""The published rule keeps the genes above the curve exp(−DECAY · (mean log2 count − shift)) + MIN_DROPOUT.
A gene's score is the shift that puts it on that curve."""

_LOG2 = np.log2(np.arange(2**12).clip(min=1))
"""Most counts are small whole numbers, whose logarithms are ten times quicker to look up than to take."""

_TINY = 1e-300
"""Keeps the logarithm finite for a value that does not count anyway."""


@dataclass(frozen=True)
class Dropout:
    """Per gene: the mean count, and a score that is high for much dropout at high expression."""

    mean: np.ndarray
    score: np.ndarray
    """−inf for genes that are rarely, or nearly always, above the threshold."""

    def top(self, n_top: int, allowed: np.ndarray | None = None) -> np.ndarray:
        """Mark the best `n_top` among the `allowed` genes, or all those if there are no more."""
        allowed = np.ones(len(self.score), dtype=bool) if allowed is None else allowed
        if allowed.sum() <= n_top:
            return allowed
        score = np.where(allowed, self.score, -np.inf)
        chosen = np.zeros(len(score), dtype=bool)
        chosen[np.argsort(-score, kind="stable")[:n_top]] = True
        return chosen & np.isfinite(score)


def rank_by_dropout(counts: Matrix, threshold: float, weights: np.ndarray | None = None) -> Dropout:
    """Score the genes in one pass. `weights` says how often each cell counts."""
    weights = np.ones(counts.shape[0]) if weights is None else weights
    total, detected, log_total = counts.sum(partial(_sums, threshold), weights)
    dropout = 1 - detected / weights.sum()
    ranked = (detected >= MIN_CELLS) & (dropout > MIN_DROPOUT)
    mean_log = log_total[ranked] / detected[ranked]
    score = np.full(len(total), -np.inf)
    score[ranked] = mean_log + np.log(dropout[ranked] - MIN_DROPOUT) / DECAY
    return Dropout(total / weights.sum(), score)


def select_by_dropout(counts: Matrix, n_top: int, threshold: float, weights: np.ndarray) -> np.ndarray:
    """Return a mask of the `n_top` most variable genes in a weighted sample of the cells."""
    return rank_by_dropout(counts, threshold, weights).top(n_top)


def _sums(threshold: float, block: Block, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Sum over the cells: the counts, whether they exceed the threshold, and their log2 where they do."""
    if sparse.issparse(block) and not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    sums = np.zeros((block.shape[1], 3))
    _add_sums(*Entries.of(block), weights, float(threshold), _LOG2, sums)
    return tuple(sums.T)


@kernel
def _add_sums(
    values: np.ndarray,
    starts: np.ndarray,
    genes: np.ndarray | None,
    weights: np.ndarray,
    threshold: float,
    log2_table: np.ndarray,
    sums: np.ndarray,
) -> None:
    for cell, weight in enumerate(weights):
        first = np.uint64(starts[cell])
        for entry in range(first, np.uint64(starts[cell + 1])):
            gene = entry - first if genes is None else np.uint64(genes[entry])
            value = np.float64(values[entry])
            whole = np.uint32(value if 0 <= value < len(log2_table) else 0)
            log2 = log2_table[whole] if whole == value else np.log2(max(value, threshold, _TINY))
            detected = weight * (value > threshold)
            sums[gene, 0] += weight * value
            sums[gene, 1] += detected
            sums[gene, 2] += detected * log2
