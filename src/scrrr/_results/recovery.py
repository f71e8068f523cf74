"""From a stored fit back to its data, settings and `Fit`, for the tools that resample it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
from mudata import MuData

from .._inputs.paired import Paired, pair_up
from .._models.protocols import Fit, Model
from .._models.registry import model_type
from .._models.scoring import explained
from .._utils.messages import listing
from .._utils.positions import mask_of
from .entries import Entry, stale
from .fingerprint import TOLERANCE, Fingerprint, changed, fingerprint, matched
from .migration import is_format_1
from .stored import StoredFit, load_fit
from .tables import plain

FORMAT_1_R2_TOLERANCE = 1e-3
"""With gaps, format 1 has the R² from one step before the solver stopped."""


@dataclass(frozen=True)
class RecoveredFit:
    """A stored fit on data whose genes and responses may have been reordered since. See `Fit` for its members."""

    stored: Fit
    genes: np.ndarray
    gene_order: np.ndarray
    """For each of `genes`, its place in the stored fit."""
    response_order: np.ndarray
    """The same for each response."""
    offsets: np.ndarray | None
    converged: bool
    resolved: Mapping[str, Any]

    @property
    def W(self) -> np.ndarray:
        """In the present order of the genes."""
        return self.stored.W.take(self.gene_order, axis=1)

    @property
    def V(self) -> np.ndarray:
        """In the present order of the responses."""
        return self.stored.V.take(self.response_order, axis=1)

    @property
    def linear_encoder(self) -> bool:
        """As stored."""
        return self.stored.linear_encoder

    @property
    def diagnostics(self) -> Mapping[str, float]:
        """None, since no solver ran."""
        return {}

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the scores."""
        return self.stored.transform(X[:, np.argsort(self.gene_order)])

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Return the responses."""
        return self.stored.predict(scores)[:, self.response_order]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Refuse: the arrays have the stored order."""
        raise TypeError("A recovered fit is stored already.")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Refuse: only the method's own class reads its arrays."""
        raise TypeError("Use `recover_fit`.")


def stored_model(entry: Entry) -> Model:
    """Rebuild the settings of a stored fit, as it was given them."""
    kind = model_type(entry["method"])
    settings = plain(entry["settings"])
    values = {field.name: settings[field.name] for field in fields(kind) if field.name in settings}
    return kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in values.items()})


def recover_fit(mdata: MuData, key: str) -> tuple[Entry, Paired, Fit]:
    """Return a stored fit's entry, its data and its `Fit`. Refuse it if the data has changed."""
    fit = load_fit(mdata, key)
    entry = fit.entry
    if "cells" not in entry:
        raise ValueError(f"{key!r} is a model without its cells. This needs the data that it was fitted to.")
    candidates = pd.Index(entry["candidates"])
    cells = pd.Index(entry["cells"])
    masks = {fit.x.name: _named(fit, fit.x.adata.var_names, candidates)}
    masks |= {side.name: _named(fit, side.adata.var_names, side.table.index) for side in fit.ys}
    cell_mask = pd.Series(_named(fit, fit.x.adata.obs_names, cells), index=fit.x.adata.obs_names)
    data = _paired(fit, masks, cell_mask)
    if len(data.cells) != len(cells):
        raise stale(key, f"it no longer has the responses of {listing(cells.difference(data.cells, sort=False))}")

    if is_format_1(entry):
        return entry, data, _checked_without_fingerprint(fit, data)
    now = fingerprint(data.moments)
    genes, responses = _positions(fit, data, now)
    if len(genes) < len(data.x.names) or len(responses) < len(data.response_names):
        data = _paired(fit, _without_namesakes(data, genes, responses), cell_mask)
        now = fingerprint(data.moments)
        genes, responses = _positions(fit, data, now)
    _check_fingerprint(fit, data, now, genes, responses)
    return entry, data, _recovered(fit, genes[entry["fingerprint"]["selected"]], responses)


def _named(fit: StoredFit, now: pd.Index, then: pd.Index) -> np.ndarray:
    """Return a mask of the names that the fit used, which must all be there."""
    if now.equals(then):
        return np.ones(len(now), dtype=bool)
    gone = then[~then.isin(now)]
    if len(gone):
        raise stale(fit.keys.fit, f"the data no longer has {listing(gone)}")
    return now.isin(then)


def _paired(fit: StoredFit, masks: Mapping[str, np.ndarray], cells: pd.Series) -> Paired:
    arguments: Any = {name: fit.params.get(name) for name in ("x", "layer", "scale", "missing", "covariates")}
    weights = fit.params.get("y_weights", [1.0])
    arguments["y"] = {side.name: weight for side, weight in zip(fit.ys, weights, strict=True)}
    arguments["y_layer"] = {side.name: side.layer for side in fit.ys}
    arguments["y_mask_var"] = {side.name: masks[side.name] for side in fit.ys}
    arguments["mask_var"] = masks[fit.x.name]
    arguments["mask_obs"] = cells
    return pair_up(fit.x.mdata, arguments)


def _positions(fit: StoredFit, data: Paired, now: Fingerprint) -> tuple[np.ndarray, np.ndarray]:
    """Return where each stored candidate, and each stored response, is in the data."""
    then = fit.entry["fingerprint"]
    genes = matched(pd.Index(fit.entry["candidates"]), then["genes"], data.x.names, now["genes"])
    responses = []
    for stored, side, span in zip(fit.ys, data.ys, data.spans, strict=True):
        _named(fit, side.names, stored.table.index)  # pairing leaves out a response that is now missing throughout
        found = matched(stored.table.index, then["responses"][stored.span], side.names, now["responses"][span])
        responses.append(span.start + found)
    return genes, np.concatenate(responses)


def _without_namesakes(data: Paired, genes: np.ndarray, responses: np.ndarray) -> dict[str, np.ndarray]:
    """Return masks without the variables that only share a name with one that the fit used."""
    kept = {data.x.name: genes}
    for side, span in zip(data.ys, data.spans, strict=True):
        kept[side.name] = responses[(responses >= span.start) & (responses < span.stop)] - span.start
    return {
        side.name: mask_of(np.flatnonzero(side.columns)[kept[side.name]], len(side.columns))
        for side in (data.x, *data.ys)
    }


def _check_fingerprint(
    fit: StoredFit, data: Paired, now: Fingerprint, genes: np.ndarray, responses: np.ndarray
) -> None:
    then = fit.entry["fingerprint"]
    names = data.x.names[genes].append(data.response_names[responses])
    in_values, in_link = changed(
        np.vstack([then["genes"], then["responses"]]), np.vstack([now["genes"][genes], now["responses"][responses]])
    )
    if in_values.any():
        or_covariates = "" if data.coding is None else ", or the covariates,"
        raise stale(fit.keys.fit, f"the values of {listing(names[in_values])}{or_covariates} have changed since")
    if in_link.any():
        raise stale(fit.keys.fit, "its cells no longer have the same genes and responses")


def _checked_without_fingerprint(fit: StoredFit, data: Paired) -> Fit:
    """Recover a fit in format 1, which must still have its means and explain what it did."""
    genes = (np.cumsum(data.x.columns) - 1)[fit.x.positions()]
    responses = (np.cumsum(data.ys[0].columns) - 1)[fit.ys[0].positions()]
    moments = data.moments
    if len(responses) != len(moments.y_squares):
        raise stale(fit.keys.fit, "the data has other responses now")
    recovered = _recovered(fit, genes, responses)
    if moments.problem.missing is not None:  # with gaps, the stored means include the fit's offsets
        effects = [fit.responses["mean"].to_numpy(), *fit.covariate_effects("responses")]
        offsets = (np.array(effects)[:, np.argsort(responses)] - moments.y.effect) / moments.y.scale
        recovered = _recovered(fit, genes, responses, offsets.T)

    shift = (moments.x_mean[genes] - fit.x.table["mean"]) / fit.x.table["scale"]
    r2 = explained(moments, recovered).sum() / moments.y_squares.sum()
    same_scale = np.allclose(moments.y.scale[responses], fit.responses["scale"], rtol=TOLERANCE)
    if not (same_scale and np.abs(shift).max() < TOLERANCE and abs(r2 - fit.entry["r2"]) < FORMAT_1_R2_TOLERANCE):
        raise stale(fit.keys.fit, "the data has changed since")
    return recovered


def _recovered(
    fit: StoredFit, genes: np.ndarray, responses: np.ndarray, offsets: np.ndarray | None = None
) -> RecoveredFit:
    """Place a stored fit among the present variables. `offsets` are in the present order."""
    entry = fit.entry
    response_order = np.argsort(responses)
    if "offsets" in entry:
        offsets = entry["offsets"][response_order]
    return RecoveredFit(
        stored=fit.fit,
        genes=np.sort(genes),
        gene_order=np.argsort(genes),
        response_order=response_order,
        offsets=offsets,
        converged=bool(entry["converged"]),
        resolved=entry["resolved"],
    )
