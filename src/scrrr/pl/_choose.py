"""Which components and which variables a plot shows, and under which names."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from numbers import Integral
from typing import Literal

import numpy as np
import pandas as pd

from .._utils.messages import listing, logger

Chosen = int | str | Iterable[str] | None
"""How many of the strongest variables, or their names."""

Components = int | Sequence[int] | Sequence[Sequence[int]] | Literal["all"]
"""One component, a pair, several pairs, or all pairs."""

MAX_NAMES = 150
"""No figure of a sensible size has room for more names, and placing labels takes quadratic time."""

MAX_PAIRS = 15
"""The pairs of six components. Each is a row of panels."""

_FLAT = 1e-7
"""A component whose spread is below this share of the largest is rounding error."""


def varying_components(sd: np.ndarray) -> list[int]:
    """Return the columns that are not flat."""
    return np.flatnonzero(sd > _FLAT * sd.max()).tolist()


def pick_components(components: int | Sequence[int], sd: np.ndarray, most: int = 2) -> list[int]:
    """Return the columns to draw. The default pair gives way to one column where there is no second."""
    numbers = np.ravel(components).tolist()
    valid = [column + 1 for column in varying_components(sd)]
    if numbers == [1, 2] and valid == [1]:
        return [0]
    are_distinct = len(set(numbers)) == len(numbers)
    if not are_distinct or not 0 < len(numbers) <= most or not set(numbers) <= set(valid):
        raise ValueError(
            f"`components` must be at most {most} different numbers, counted from 1, not {components!r}. "
            f"Valid: {listing(valid, limit=10)}."
        )
    return [int(number) - 1 for number in numbers]


def pick_views(components: Components, sd: np.ndarray) -> list[list[int]]:
    """Return the columns of each view that `components` asks for."""
    if isinstance(components, str) and components == "all":
        columns = varying_components(sd)
        views = [list(pair) for pair in combinations(columns, 2)] or [columns]
    elif isinstance(components, Iterable) and any(np.ndim(pair) for pair in components):
        views = [pick_components(pair, sd) for pair in components]  # type: ignore[arg-type]
        if any(len(view) != 2 for view in views):
            raise ValueError(f"A list of views must hold pairs of components, not {components!r}.")
    else:
        views = [pick_components(components, sd)]  # type: ignore[arg-type]
    if len(views) > MAX_PAIRS:
        raise ValueError(
            f"A figure holds up to {MAX_PAIRS} pairs of components, not {len(views):,}. "
            "List some, as in `components=[(1, 2), (1, 3)]`."
        )
    return views


def among(cells: pd.Index, others: pd.Index | np.ndarray) -> np.ndarray:
    """Return a mask of the cells that are among `others`. Mostly they are the same, which is ten times sooner seen."""
    return np.ones(len(cells), dtype=bool) if np.array_equal(cells, others) else cells.isin(others)


def named(chosen: Chosen) -> pd.Index | None:
    """Return the names in a choice of variables, or `None` if it is a count or the default."""
    if isinstance(chosen, str):
        return pd.Index([chosen])
    return pd.Index(list(chosen)) if isinstance(chosen, Iterable) else None


def pick(
    names: pd.Index,
    strength: np.ndarray,
    chosen: Chosen,
    default: int,
    least: int = 1,
    *,
    labels: pd.Index | None = None,
    room: int | None = None,
) -> np.ndarray:
    """Return the positions of the chosen variables, strongest first. `None` takes `default` of them.

    Variables answer to their `labels` as well as their names. Those beyond `room` are left out, with a message.
    """
    labels = names if labels is None else labels
    order = np.argsort(-strength, kind="stable")
    wanted = named(chosen)
    if chosen is None:
        order = order[: min(default, MAX_NAMES)]
    elif wanted is not None:
        unknown = wanted.difference(names.append(labels), sort=False)
        if len(unknown):
            raise KeyError(f"This result has no {listing(unknown)}. Valid: {listing(labels[order], limit=30)}.")
        order = order[names[order].isin(wanted) | labels[order].isin(wanted)]
    elif isinstance(chosen, Integral) and not isinstance(chosen, bool) and int(chosen) >= 0:
        order = order[: int(chosen)]
    else:
        raise ValueError(f"Choose variables by a count or by their names, not by {chosen!r}.")
    if not least <= len(order) <= MAX_NAMES:
        raise ValueError(f"This plot can name {least} to {MAX_NAMES} variables, not {len(order):,}.")
    if room is not None and room < len(order):
        report_left_out(labels[order[room:]], len(order))
        return order[:room]
    return order


def report_left_out(left_out: Sequence[str], n_wanted: int) -> None:
    """Tell the user which names there was no room for."""
    logger.warning(
        f"Only {n_wanted - len(left_out)} of {n_wanted} names fit at this size, which leaves out {listing(left_out)}. "
        "Enlarge the figure, use a smaller font, or choose the variables."
    )


def share(n_shown: int, n_variables: int, what: str) -> str:
    """Say how many variables a plot shows, if it leaves some out."""
    return f"{n_shown} of {n_variables:,} {what}" if n_shown < n_variables else ""
