"""The places in a table that may hold its cell names."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._inputs.names import as_names
from .cell_names import cell_name, key, keys
from .entries import WORD, read_entries
from .headings import FEATURE_NAMES, FEATURE_PROPERTY, IDENTIFIER, matching

SEARCHED = 50
"""How many columns may hold the cell names, and how many rows a header that was missed."""

_MAX_ROW_NUMBER = 1e6
"""Larger integers in an index without a name are identifiers, such as the Allen Institute's."""


@dataclass(frozen=True, eq=False)
class Place:
    """Somewhere in a table that may hold its cell names."""

    where: Literal["index", "header"] | int
    """A number is the position of a column."""
    labels: pd.Index
    aliases: dict[str, str] = field(default_factory=dict)
    """What the other tables call the cells, by the keys of the labels, where they use another identifier."""

    @cached_property
    def keys(self) -> set[str]:
        """The keys of the cells."""
        return keys(self.cells(self.labels))

    @property
    def transposed(self) -> bool:
        """Whether the cells are the table's columns."""
        return self.where == "header"

    def cells(self, labels: pd.Index) -> pd.Index:
        """Return the names of the cells that some labels from this place stand for."""
        names = as_names(map(cell_name, as_names(labels)))
        return as_names(self.aliases.get(key(name), name) for name in names) if self.aliases else names

    def with_aliases(self, aliases: dict[str, str]) -> Place:
        """Return this place, with its cells under other names."""
        return replace(self, aliases=aliases)


def is_numbering(labels: pd.Index) -> bool:
    """Tell positions, as pandas and R give to rows without names, from identifiers."""
    return labels.name is None and labels.dtype.kind in "iu" and not (labels >= _MAX_ROW_NUMBER).any()


def places_in(table: pd.DataFrame | AnnData) -> list[Place]:
    """List where a table may keep its cell names."""
    if isinstance(table, AnnData):
        return [Place("index", table.obs_names), Place("header", table.var_names)]
    places = places_along_rows(table)
    if not is_numbering(table.columns):
        names = feature_column(table)
        places.append(Place("header", table.columns if names is None else table.columns.delete(names)))
    return places


def places_along_rows(frame: pd.DataFrame) -> list[Place]:
    """List the index and the columns that could name the rows."""
    places = [] if is_numbering(frame.index) else [Place("index", frame.index)]
    may_name = matching(IDENTIFIER, as_names(frame.columns))
    may_name[:SEARCHED] |= np.array([dtype.kind == "O" for dtype in frame.dtypes.iloc[:SEARCHED]], dtype=bool)
    for position in np.flatnonzero(may_name).tolist():
        column = frame.iloc[:, position]
        if 2 * column.nunique() > column.count():
            places.append(Place(position, pd.Index(column)))
    return places


def feature_column(frame: pd.DataFrame) -> int | None:
    """Find the column that names the features, in a table with numbered rows and cells in its header."""
    if not is_numbering(frame.index):
        return None
    headings = as_names(frame.columns)
    n_filled = frame.count().to_numpy()
    for position, (heading, dtype) in enumerate(zip(headings, frame.dtypes, strict=True)):
        if not n_filled[position] or FEATURE_PROPERTY.fullmatch(heading):
            continue
        if FEATURE_NAMES.fullmatch(heading):
            return position
        if dtype.kind == "O" and position < SEARCHED:
            kinds = read_entries(frame.iloc[:, [position]])[1]
            if 2 * (kinds == WORD).sum() > n_filled[position]:
                return position
    starts_unnamed = len(headings) and n_filled[0] and not headings[0]
    return 0 if starts_unnamed else None
