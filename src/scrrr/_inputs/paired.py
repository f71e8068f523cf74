"""From a MuData and the data arguments to paired, validated arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, TypedDict

import numpy as np
import pandas as pd
from mudata import MuData

from .._matrix.matrix import Matrix
from .._matrix.moments import Moments, Problem
from .._matrix.predictors import Predictors
from .._matrix.responses import regress_out
from .._preprocessing.counts import looks_like_counts
from .._utils.memory import require_memory
from .._utils.messages import check_choice, listing, logger, warn
from .access import modality
from .covariates import encode, learn_coding
from .masks import Mask, full_mask
from .sides import Modalities, ResponseSide, Side, per_modality, response_masks, response_side, response_weights

FEWEST_CELLS = 3
"""With two, every correlation is ±1."""

BYTES_PER_COVARIANCE = 48
"""A pass holds about six copies of the sums: from the blocks under way, their total, and the standardised result."""


class DataArguments(TypedDict, total=False):
    """The arguments that say which data to use. `tl.sparse_rrr` describes them."""

    x: str
    y: Modalities
    layer: str | None
    y_layer: str | Mapping[str, str | None] | None
    mask_var: Mask
    y_mask_var: Mask | Mapping[str, Mask]
    mask_obs: Mask
    scale: bool
    missing: Literal["observed", "drop"]
    covariates: str | Sequence[str] | None


DEFAULTS: DataArguments = {
    "x": "rna",
    "y": None,
    "layer": None,
    "y_layer": None,
    "mask_var": ...,
    "y_mask_var": None,
    "mask_obs": None,
    "scale": True,
    "missing": "observed",
    "covariates": None,
}


@dataclass(frozen=True)
class Paired:
    """The cells that have genes and any response, in the order of `x`."""

    x: Side
    ys: tuple[ResponseSide, ...]
    cells: pd.Index
    coding: pd.DataFrame | None
    """The coding of the covariates."""
    moments: Moments
    params: dict[str, Any]
    """The data arguments as they are stored, masks aside. With several modalities, `y_weights` goes with `y`."""

    @property
    def spans(self) -> list[slice]:
        """The columns of each response modality in the problem's Y."""
        edges = np.cumsum([0, *(side.columns.sum() for side in self.ys)])
        return [slice(start, stop) for start, stop in pairwise(edges.tolist())]

    @property
    def response_names(self) -> pd.Index:
        """A name for each column of Y. One that two modalities share is written `"modality:name"`."""
        first, *others = self.ys
        if not others:
            return first.names
        names = first.names.append([side.names for side in others])
        owners = np.repeat([side.name for side in self.ys], [len(side.names) for side in self.ys])
        n_owners = pd.Series(owners).groupby(names.to_numpy()).transform("nunique").to_numpy()
        return names.where(n_owners == 1, pd.Index(owners) + ":" + names)


def pair_up(mdata: MuData, arguments: DataArguments) -> Paired:
    """Pair the cells by name, check the data, and take the moments of all cells."""
    if not isinstance(mdata, MuData):
        raise TypeError(f"Expected a MuData, not a {type(mdata).__name__}. `pp.pair` builds one from tables.")
    for name in arguments:
        check_choice("argument", name, DEFAULTS, TypeError)
    given: Any = {**DEFAULTS, **arguments}
    check_choice("`missing`", given["missing"], ["observed", "drop"])
    check_choice("`scale`", given["scale"], [True, False])
    scale = bool(given["scale"])

    x, ys = _sides(mdata, given)
    ys = [_without_empty_responses(side) for side in ys]
    Y = ys[0].paired_values() if len(ys) == 1 else np.hstack([side.paired_values() for side in ys])
    keep = _cells_to_keep(Y, ys, given["missing"])
    if keep.sum() < FEWEST_CELLS:
        raise ValueError(f"A fit needs at least {FEWEST_CELLS} cells with both modalities, and {keep.sum()} are left.")
    if not keep.all():
        x = replace(x, rows=x.rows[keep])
        ys = [replace(side, rows=side.rows[keep]) for side in ys]
        Y = Y[keep]
    cells = x.adata.obs_names if len(x.rows) == x.adata.n_obs else x.adata.obs_names[x.rows]

    covariates = [] if given["covariates"] is None else np.atleast_1d(given["covariates"]).tolist()
    coding = learn_coding(mdata, covariates, cells) if covariates else None
    Z = np.hstack([np.ones((len(cells), 1)), encode(mdata, coding, cells)])
    variance = _balanced_variances(ys, Y, Z, scale=scale) if len(ys) > 1 else None
    moments = checked_moments(repr(x.name), x.names, x.matrix(x.layer), Y, Z, scale, y_variance=variance)

    params = {"x": x.name, "layer": x.layer, "y_layer": ys[0].layer, "missing": given["missing"], "y": ys[0].name}
    params |= {"scale": scale, "covariates": covariates or None}
    if len(ys) > 1:
        params["y"] = [side.name for side in ys]
        params["y_weights"] = [side.weight for side in ys]
        params["y_layer"] = {side.name: side.layer for side in ys if side.layer is not None} or None
    return Paired(x, tuple(ys), cells, coding, moments, params)


def _sides(mdata: MuData, given: Mapping[str, Any]) -> tuple[Side, list[ResponseSide]]:
    """Find the cells that the mask keeps and any response modality has, and the variables in use."""
    x = given["x"]
    x_data = modality(mdata, x)
    weights = response_weights(mdata, x, given["y"])
    partners = {name: _partners(mdata, x, name, alone=len(weights) == 1) for name in weights}
    paired = np.any([rows >= 0 for rows in partners.values()], axis=0)
    x_rows = np.flatnonzero(paired & full_mask(x_data, given["mask_obs"], "obs", within=mdata))

    layers = per_modality("y_layer", given["y_layer"], list(weights))
    masks = response_masks(mdata, given["y_mask_var"], list(weights))
    genes = Side(x, x_data, given["layer"], x_rows, full_mask(x_data, given["mask_var"], "var"))
    responses = [
        response_side(mdata, name, weight, partners[name][x_rows], layers[name], masks[name])
        for name, weight in weights.items()
    ]
    return genes, responses


def _partners(mdata: MuData, x: str, y: str, *, alone: bool) -> np.ndarray:
    """Return the position in `y` of each cell of `x`, or −1."""
    x_names = mdata.mod[x].obs_names
    y_names = mdata.mod[y].obs_names
    if not (x_names.is_unique and y_names.is_unique):
        x_twice, y_twice = (listing(names[names.duplicated()].unique()) for names in (x_names, y_names))
        raise ValueError(
            f"Cells are paired by name, but some are duplicates. In {x!r}: {x_twice}. In {y!r}: {y_twice}."
        )
    partners = np.arange(len(x_names)) if x_names.equals(y_names) else y_names.get_indexer(x_names)
    n_shared = (partners >= 0).sum()
    if not n_shared:
        raise ValueError(
            f"The modalities share no cell names. {x!r} has {listing(x_names, 3)}; {y!r} has {listing(y_names, 3)}. "
            "`pp.pair` matches names that differ in case, spaces or underscores."
        )
    if n_shared < max(len(x_names), len(y_names)):
        only = len(x_names) - n_shared, x, len(y_names) - n_shared, y
        if alone:
            logger.warning("Cells in one modality only are scored but not fitted: %d in %r and %d in %r.", *only)
        else:
            logger.info("Some cells are in only one of these two modalities: %d in %r and %d in %r.", *only)
    return partners


def _without_empty_responses(side: ResponseSide) -> ResponseSide:
    """Leave out the responses that no paired cell has."""
    empty = np.isnan(side.values)[side.rows[side.rows >= 0]].all(axis=0)
    if empty.all():
        raise ValueError(f"None of the chosen cells has both genes and a value in {side.name!r}.")
    if not empty.any():
        return side
    logger.warning("Left out responses that are missing in every cell: %s.", listing(side.names[empty]))
    columns = side.columns.copy()
    columns[np.flatnonzero(columns)[empty]] = False
    return replace(side, columns=columns, values=side.values[:, ~empty])


def _cells_to_keep(Y: np.ndarray, ys: Sequence[ResponseSide], rule: str) -> np.ndarray:
    """Apply the rule for missing responses, and say what it did."""
    missing = np.isnan(Y)
    keep = ~missing.all(axis=1) if rule == "observed" else ~missing.any(axis=1)
    if missing.any():
        names = np.concatenate([side.names for side in ys])[missing.any(axis=0)]
        done = "Using the observed entries" if rule == "observed" else "Using complete cells only"
        cost = "" if keep.all() else f", which leaves out {(~keep).sum():,} of {len(keep):,} cells"
        logger.warning("Values are missing in %s. %s%s.", listing(names), done, cost)
    return keep


def _balanced_variances(ys: Sequence[ResponseSide], Y: np.ndarray, Z: np.ndarray, *, scale: bool) -> np.ndarray:
    """Return variances for the responses that add up, in a cell with a modality, to a multiple of its weight.

    The smallest modality keeps its variances at the highest weight, so penalties stay of their usual size.
    """
    residuals = regress_out(Y, Z)
    own = 1.0 * (residuals.squares > 0) if scale else residuals.squares / residuals.observed
    owners = np.repeat(np.arange(len(ys)), [side.columns.sum() for side in ys])
    # Some features exist only for some kinds of cells. What counts is a cell that has the modality.
    present = np.array([~np.isnan(Y[:, owners == owner]).all(axis=1) for owner in range(len(ys))]).mean(axis=1)
    totals = np.bincount(owners, own * residuals.observed) / present
    if not totals.all():
        constant = ys[int(totals.argmin())].name
        raise ValueError(f"All responses in {constant!r} are constant, or fully explained by the covariates.")
    weights = np.array([side.weight for side in ys])
    return own * (weights / weights.max() * totals.min() / totals)[owners]


def checked_moments(
    name: str,
    genes: pd.Index,
    X: Matrix,
    Y: np.ndarray,
    Z: np.ndarray,
    scale: bool,
    *,
    y_variance: np.ndarray | None = None,
) -> Moments:
    """Take the moments of all cells, and refuse genes that are not finite or all constant."""
    what = f"The covariances of {len(genes):,} genes with {Y.shape[1]:,} responses"
    n_covariances = len(genes) * (Y.shape[1] + Z.shape[1])
    require_memory(BYTES_PER_COVARIANCE * n_covariances, what, "Pass fewer with `mask_var` or `y_mask_var`.")
    with np.errstate(invalid="ignore", over="ignore"):
        moments = Moments(Problem(Predictors.of(X), Y, Z, scale, y_variance))
    finite = np.isfinite(moments.x_variance)
    if not finite.all():
        raise ValueError(f"{name} has NaN or infinite values in {listing(genes[~finite])}.")
    if not moments.usable.any() or (Y.size and not moments.y_squares.any()):
        side = "responses" if moments.usable.any() else "genes"
        raise ValueError(f"All {side} are constant in these cells, or fully explained by the covariates.")
    if looks_like_counts(X.source):
        warn(f"{name} looks like raw counts. Normalise it first, with `pp.recipe_patchseq`.")
    return moments
