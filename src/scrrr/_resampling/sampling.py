"""Samples of the cells: folds, bootstrap replicates and permutations.

A sample is small until it is asked for its weights, and gives the same ones each time.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._utils.positions import mask_of


class Sample(Protocol):
    """How often each of `n` cells counts, and whose responses it has."""

    def weights(self, n: int) -> np.ndarray:
        """Count how often each cell is in the sample."""
        return np.ones(n)

    def response_order(self) -> np.ndarray | None:
        """Return, for each cell, the cell whose responses it gets. `None` leaves each its own."""
        return None


@dataclass(frozen=True, eq=False)
class Split(Sample):
    """The positions of the test cells, and of the training cells unless those are all the others."""

    test: np.ndarray
    train: np.ndarray | None = None

    def weights(self, n: int) -> np.ndarray:
        """Count how often each cell is in the training set."""
        if self.train is None:
            return 1.0 - self.tested(n)
        return np.bincount(self.train, minlength=n).astype(float)

    def tested(self, n: int) -> np.ndarray:
        """Return a mask of the test cells."""
        return mask_of(self.test, n)


@dataclass(frozen=True, eq=False)
class Replicate(Sample):
    """Groups, or cells, drawn with replacement. `units` numbers each cell's group, or the cell itself, from 0."""

    units: np.ndarray
    seed: np.random.SeedSequence

    def weights(self, n: int) -> np.ndarray:
        """Count how often each cell is drawn."""
        n_units = self.units.max() + 1
        drawn = np.random.default_rng(self.seed).integers(n_units, size=n_units)
        return np.bincount(drawn, minlength=n_units)[self.units].astype(float)


@dataclass(frozen=True, eq=False)
class Permutation(Sample):
    """Responses shuffled within `blocks`. `ranks` orders the cells by name, so that their position has no say."""

    blocks: np.ndarray
    ranks: np.ndarray
    seed: np.random.SeedSequence

    def response_order(self) -> np.ndarray:
        """Return a permutation that keeps each cell in its block."""
        random_ranks = np.random.default_rng(self.seed).permutation(len(self.ranks))[self.ranks]
        order = np.empty(len(self.blocks), dtype=int)
        order[self._by_block_and(self.ranks)] = self._by_block_and(random_ranks)
        return order

    def _by_block_and(self, ranks: np.ndarray) -> np.ndarray:
        """Order the cells by block, and by rank within it. Ranks need no sorting, as each occurs once."""
        by_rank = np.empty(len(ranks), dtype=int)
        by_rank[ranks] = np.arange(len(ranks))
        return by_rank[np.argsort(self.blocks[by_rank], kind="stable")]


def spawn_seeds(rng: int | np.random.Generator | None, count: int) -> list[np.random.SeedSequence]:
    """Return independent seeds, one for each sample."""
    return [child.bit_generator.seed_seq for child in np.random.default_rng(rng).spawn(count)]  # type: ignore[misc]


def k_fold(units: np.ndarray, n_folds: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the test cells of each fold. `units` numbers each cell's group, or the cell itself, from 0.

    Groups go in random order to whichever fold is smallest.
    """
    sizes = np.bincount(units)
    order = rng.permutation(np.flatnonzero(sizes))
    fold_of = np.zeros(len(sizes), dtype=int)
    if sizes.max() == 1:
        fold_of[order] = np.arange(len(order)) % n_folds
    else:
        filled = np.zeros(n_folds)
        for unit in order:
            smallest = filled.argmin()
            fold_of[unit] = smallest
            filled[smallest] += sizes[unit]
    return [np.flatnonzero(fold_of[units] == fold) for fold in range(n_folds)]


def inner_splits(outer: Split, units: np.ndarray, n_folds: int, rng: np.random.Generator) -> list[Split]:
    """Split the training cells of `outer` again."""
    cells = np.flatnonzero(outer.weights(len(units)))
    n_folds = min(n_folds, len(np.unique(units[cells])))
    if n_folds < 2:
        raise ValueError("A nested estimate needs two groups or more in every training set.")
    return [Split(cells[test], np.delete(cells, test)) for test in k_fold(units[cells], n_folds, rng)]
