"""From `groups`, `cv` and `rng` to samples of the paired cells."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from mudata import MuData

from .._resampling.sampling import Split, k_fold
from .._utils.arguments import MAX_SAMPLES, whole_number
from .._utils.messages import listing
from .access import aligned, check_updated, obs_column
from .names import as_names

RNG = int | np.random.Generator | None
Groups: TypeAlias = str | pd.Series | np.ndarray | None

DEFAULT_FOLDS = 10


def units_of(mdata: MuData, cells: pd.Index, groups: Groups) -> np.ndarray:
    """Give each cell its group's number, or its own, from 0.

    Cells are numbered by name, and groups by their first cell. So neither the cells' order nor the groups'
    labels change which are drawn.
    """
    by_name = np.argsort(cells.to_numpy(dtype=str), kind="stable")
    units = np.empty(len(cells), dtype=int)
    if groups is None:
        units[by_name] = np.arange(len(cells))
        return units

    codes, labels = pd.factorize(_group_labels(mdata, cells, groups).iloc[by_name], use_na_sentinel=False)
    units[by_name] = codes
    unknown = (as_names(labels) == "")[units]
    if unknown.any():
        raise ValueError(
            f"`groups` is missing for {listing(cells[unknown])}. Fill it in, or leave these cells out with `mask_obs`."
        )
    return units


def _group_labels(mdata: MuData, cells: pd.Index, groups: Any) -> pd.Series:
    if isinstance(groups, str):
        return obs_column(mdata, groups, cells)
    if isinstance(groups, pd.Series) and groups.index.isin(cells).any():
        return aligned(groups, cells)
    check_updated(mdata, cells, "groups")
    if len(groups) != mdata.n_obs:
        raise ValueError(f"`groups` has {len(groups):,} entries, but there are {mdata.n_obs:,} obs_names.")
    return aligned(pd.Series(groups).set_axis(mdata.obs_names), cells)


def sampling_params(groups: Groups, rng: RNG) -> dict[str, Any]:
    """Record these two arguments as far as a file can hold them."""
    return {"groups": groups if groups is None or isinstance(groups, str) else "(array)", "rng": stored_seed(rng)}


def stored_seed(rng: RNG) -> int | None:
    """Return the seed, if it is a number that a file can hold."""
    return int(rng) if isinstance(rng, int | np.integer) and rng <= np.iinfo(np.int64).max else None


def choose_splits(
    mdata: MuData,
    cells: pd.Index,
    units: np.ndarray,
    *,
    n_folds: int,
    n_repeats: int,
    cv: Any,
    grouped: bool,
    rng: np.random.Generator,
) -> list[Split]:
    """Return the user's own splits `cv`, or else draw folds."""
    if cv is None:
        return repeated_k_fold(units, n_folds, n_repeats, rng)
    if n_repeats != 1:
        raise ValueError("`n_repeats` repeats scrrr's own folds. With `cv`, pass a splitter that repeats.")
    return _given_splits(mdata, cells, cv, units, grouped=grouped)


def repeated_k_fold(units: np.ndarray, n_folds: int, n_repeats: int, rng: np.random.Generator) -> list[Split]:
    """Draw folds that keep each unit whole."""
    n_units = int(units.max()) + 1
    what = "cells" if n_units == len(units) else "groups"
    n_folds = whole_number("n_folds", n_folds, 2, n_units, f", the number of {what}")
    n_repeats = whole_number("n_repeats", n_repeats, 1, max(MAX_SAMPLES // n_folds, 1))
    return [Split(test) for _ in range(n_repeats) for test in k_fold(units, n_folds, rng)]


def _given_splits(mdata: MuData, cells: pd.Index, cv: Any, units: np.ndarray, *, grouped: bool) -> list[Split]:
    """Run a scikit-learn splitter on the paired cells, or map pairs of positions in `mdata.obs_names` to them."""
    check_updated(mdata, cells, "cv")
    position = cells.get_indexer(mdata.obs_names)
    if hasattr(cv, "split") and not isinstance(cv, str):  # scikit-learn's own test for a splitter
        position = position[position >= 0]
        labels = units[position] if grouped else None
        cv = cv.split(position[:, None], labels, labels)
    elif isinstance(cv, str) or not isinstance(cv, Iterable):
        raise TypeError("`cv` must be a splitter or (train, test) pairs. For a number of folds, pass `n_folds`.")

    splits = []
    for number, pair in enumerate(cv):
        train, test = (_cells_at(position, np.asarray(part), number) for part in pair)
        if len(train) < 2 or not len(test):
            raise ValueError(f"Split {number} of `cv` has {len(train)} training and {len(test)} test cells to fit.")
        if np.isin(units[test], units[train]).any():
            raise ValueError(f"Split {number} of `cv` has {'a group' if grouped else 'a cell'} on both sides.")
        splits.append(Split(test, train))
    if not splits:
        raise ValueError("`cv` has no splits. A generator can be used only once.")
    return splits


def _cells_at(position: np.ndarray, index: np.ndarray, number: int) -> np.ndarray:
    try:
        cells = position[index] if index.size else position[:0]
    except IndexError:
        raise ValueError(f"Split {number} of `cv` must hold positions from 0 to {len(position) - 1}.") from None
    return cells[cells >= 0]
