"""Each modality's part in a fit, and the choice of the responses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._matrix.matrix import Matrix, dense
from .._utils.arguments import real_number
from .._utils.memory import require_memory
from .._utils.messages import check_choice, listing
from .._utils.positions import mask_of
from .access import layer_of, modality
from .masks import full_mask, is_name_list

Modalities = str | Sequence[str] | Mapping[str, float] | None
"""One modality of responses, several, or several with their weights."""

BYTES_PER_RESPONSE = 32
"""For each cell and response: the values as they are, paired and standardised, and a permutation's copy."""


@dataclass(frozen=True)
class Side:
    """One modality's part in a fit."""

    name: str
    adata: AnnData
    layer: str | None
    rows: np.ndarray
    """The position of each paired cell, or −1 where this modality lacks it."""
    columns: np.ndarray
    """A mask of the variables in use."""

    @property
    def names(self) -> pd.Index:
        """The names of the variables in use."""
        return self.adata.var_names if self.columns.all() else self.adata.var_names[self.columns]

    def matrix(self, layer: str | None) -> Matrix:
        """Return a layer's paired cells, in the modality's own order, and variables in use."""
        rows = mask_of(self.rows[self.rows >= 0], self.adata.n_obs)
        return Matrix(layer_of(self.adata, layer), rows, self.columns)


@dataclass(frozen=True)
class ResponseSide(Side):
    """A modality that is predicted."""

    values: np.ndarray
    """The responses in use, for every cell of the modality."""
    weight: float

    def paired_values(self) -> np.ndarray:
        """Return the responses of the paired cells, with NaN for those that the modality lacks. Never write to them."""
        if np.array_equal(self.rows, np.arange(len(self.values))):
            return self.values
        values = self.values[self.rows]
        values[self.rows < 0] = np.nan
        return values


def response_weights(mdata: MuData, x: str, y: Modalities) -> dict[str, float]:
    """Return the modalities to predict, each with its weight."""
    others = [name for name in mdata.mod if name != x]
    if y is None:
        if "ephys" not in others and len(others) != 1:
            raise ValueError(f"Say which modality to predict from {x!r} with `y=`. The others are: {listing(others)}.")
        y = "ephys" if "ephys" in others else others[0]
    names = [y] if isinstance(y, str) else [str(name) for name in y]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"`y` must name one or more different modalities, not {listing(names)}.")
    if x in names:
        raise ValueError(f"`x` and `y` are both {x!r}. The other modalities are: {listing(others)}.")
    for name in names:
        modality(mdata, name)
    if not isinstance(y, Mapping):
        return dict.fromkeys(names, 1.0)
    weights = {name: real_number(f"y[{name!r}]", y[name], 0) for name in names}
    if not all(weights.values()):
        raise ValueError("The weights in `y` must be above 0. Leave a modality out to give it none.")
    return weights


def response_side(mdata: MuData, name: str, weight: float, rows: np.ndarray, layer: Any, mask: Any) -> ResponseSide:
    """Read one modality's responses, and refuse infinite ones."""
    adata = mdata.mod[name]
    columns = full_mask(adata, mask, "var", exact=True)
    matrix = Matrix(layer_of(adata, layer), columns=columns)
    n, q = matrix.shape
    what = f"Holding {q:,} responses for {n:,} cells"
    require_memory(BYTES_PER_RESPONSE * n * q + 32 * q * q, what, "Pass fewer with `y_mask_var` or `mask_obs`.")
    side = ResponseSide(name, adata, layer, rows, columns, matrix.stack(dense), weight)
    infinite = np.isinf(side.values).any(axis=0)
    if infinite.any():
        names = listing(side.names[infinite])
        raise ValueError(f"{name!r} has infinite values in {names}. Replace them with NaN to treat them as missing.")
    return side


def per_modality(argument: str, value: Any, names: Sequence[str]) -> dict[str, Any]:
    """Give each modality its own entry of a dict, with `None` where there is none; or give all the same value."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(names, value)
    for name in value:
        check_choice(f"modality in `{argument}`,", name, names, KeyError)
    return {name: value.get(name) for name in names}


def response_masks(mdata: MuData, mask: Any, names: Sequence[str]) -> dict[str, Any]:
    """Share `y_mask_var` out among the modalities. One list may name responses of all."""
    if len(names) == 1 or isinstance(mask, Mapping) or not is_name_list(mask):
        return per_modality("y_mask_var", mask, names)
    wanted = pd.Index(mask)
    masks = {name: wanted[wanted.isin(mdata.mod[name].var_names)] for name in names}
    unknown = wanted.difference(np.concatenate(list(masks.values())), sort=False)
    if len(unknown):
        raise KeyError(f"`y_mask_var` lists names that are in none of {listing(names)}: {listing(unknown)}.")
    for name, own in masks.items():
        if not len(own):
            raise ValueError(f"`y_mask_var` lists no response of {name!r}. Pass a dict, to mask one modality alone.")
    return masks
