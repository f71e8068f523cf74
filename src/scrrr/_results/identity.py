"""Telling one result from another, also after objects are subset or concatenated."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

ID_BYTES = 6
"""An id stays exact as a float, which is what an outer join turns it into."""

_NUMERIC = "biuf"
"""NumPy's kinds of booleans, integers and floats."""

_ABOUT_THE_DATA = ("fingerprint", "preprocessing")
"""These are large, and whatever changes a result's map shows in its other arrays."""


def identity_of(content: Mapping[str, Any]) -> int:
    """Return a digest of a result's arrays and tables. The same computation gives the same one."""
    digest = hashlib.sha256()
    for numbers in _numbers(content):
        digest.update(np.ascontiguousarray(numbers).data)
    return int.from_bytes(digest.digest()[:ID_BYTES])


def stamp(entry: Mapping[str, Any], n_cells: int) -> np.ndarray:
    """Return the column for `obsm` that marks the scores of some cells as this result's."""
    return np.full((n_cells, 1), entry["id"], dtype=np.int64)


def _numbers(content: Mapping[str, Any]) -> Iterator[np.ndarray]:
    for key, value in sorted(content.items()):
        if key in _ABOUT_THE_DATA:
            continue
        if isinstance(value, dict):
            yield from _numbers(value)
        elif isinstance(value, pd.DataFrame):
            yield _numeric_part(value).ravel()
        elif isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC:
            yield value.ravel()


def _numeric_part(table: pd.DataFrame) -> np.ndarray:
    # Asking a table of mixed types for all its values would box each one.
    dtypes = set(table.dtypes.to_numpy())
    is_plain = len(dtypes) == 1 and dtypes.pop().kind in _NUMERIC
    return table.to_numpy() if is_plain else table.select_dtypes("number").to_numpy(dtype=float)
