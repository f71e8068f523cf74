"""Laying out a fit of any method in the slots of the storage format."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from .._inputs.access import layer_of
from .._inputs.covariates import encode
from .._inputs.paired import Paired
from .._inputs.sides import ResponseSide
from .._matrix.imputation import response_scores
from .._models.protocols import Fit, Model
from .._models.scoring import explained, predictions, scores
from .._utils.positions import mask_of
from .encoder import Encoder
from .entries import new_entry
from .fingerprint import fingerprint
from .identity import stamp
from .keys import Keys
from .preprocessing import preprocessing_record
from .tables import full_length, names_array, ranks, storable, table
from .writing import Changes

CELLS_FOR_SHARES = 20_000
"""Enough to share R² out among the components to three digits."""

CELLS_FOR_SLOPES = 100
"""Enough for the mean slopes of a curved map, which only summarise it. A linear one has the same in every cell."""

SLOPE_STEP = 0.1
"""The step of the central differences for those slopes, in standard deviations of the widest score."""


def fit_changes(mdata: MuData, keys: Keys, data: Paired, model: Model, fit: Fit) -> Changes:
    """Lay out a fit, replacing all that came from an earlier one. Its entry is `uns[keys.fit]` of the result."""
    layout = _Layout(mdata, data, fit)
    annotations = model.cell_annotations(fit, data.moments)
    settings = storable({field.name: getattr(model, field.name) for field in fields(model)})
    resolved = storable(fit.resolved)
    content = {
        "method": model.method,
        "params": data.params | settings | resolved,
        "settings": settings,
        "resolved": resolved,
        **layout.content(),
        **fit.diagnostics,
    }
    if annotations:
        content["annotations"] = np.array(list(annotations), dtype=object)
    entry = new_entry("fit", content)

    x = data.x
    changes = Changes(replaces=keys, uns={keys.fit: entry})
    changes.obsm[x.name, keys.scores] = layout.gene_scores
    changes.var[x.name, keys.selected] = mask_of(layout.genes, x.adata.n_vars)
    if fit.linear_encoder:
        changes.varm[x.name, keys.fit] = full_length(x.adata, layout.genes, fit.W)
    elif not x.adata.var_names.is_unique:
        changes.varm[x.name, keys.slopes] = full_length(x.adata, layout.genes, fit.W)
    for name, values in annotations.items():
        changes.obs[x.name, keys.annotation(name)] = _for_all_cells(values, x.rows, x.adata.n_obs)
    for side, span, YV in zip(data.ys, data.spans, layout.response_scores, strict=True):
        changes.obsm[side.name, keys.scores] = YV
        changes.varm[side.name, keys.fit] = full_length(side.adata, np.flatnonzero(side.columns), fit.V[:, span])
    for part in (x, *data.ys):
        changes.obsm[part.name, keys.identity] = stamp(entry, part.adata.n_obs)
    return changes


@dataclass(frozen=True)
class _Layout:
    """The scores of a fit for every cell of each modality, and the tables that describe it in the fitted cells."""

    mdata: MuData
    data: Paired
    fit: Fit

    def content(self) -> dict[str, Any]:
        """Return all of the entry that does not depend on the method."""
        data = self.data
        fit = self.fit
        content = {
            "r2": float(self._gains.sum() / data.moments.y_squares.sum()),
            "components": self._components(),
            "modalities": self._modalities(),
            "genes": self._gene_table(),
            "responses": self._response_table(),
            "response_names": np.concatenate([names_array(side.names) for side in data.ys]),
            "linear_encoder": bool(fit.linear_encoder),
            "arrays": {name: np.array(values) for name, values in fit.to_arrays().items()},
            "cells": names_array(data.cells),
            "candidates": names_array(data.x.names),
            "fingerprint": fingerprint(data.moments) | {"selected": np.array(fit.genes)},
            "preprocessing": preprocessing_record(data.x.adata, layer_of(data.x.adata, data.x.layer)),
            "converged": bool(fit.converged),
        }
        if not self._encoder.is_wide:
            content["gene_covariance"] = self._gene_covariance
        if fit.offsets is not None:
            content["offsets"] = np.array(fit.offsets)
        if data.coding is not None:
            effects = {"genes": self._encoder.effect, "responses": self._response_effects[1:]}
            content["covariates"] = {"coding": data.coding, **effects}
        return content

    @cached_property
    def genes(self) -> np.ndarray:
        """The positions of the selected genes in their modality."""
        return np.flatnonzero(self.data.x.columns)[self.fit.genes]

    @cached_property
    def gene_scores(self) -> np.ndarray:
        """For every cell that has genes."""
        x = self.data.x
        moments = self.data.moments
        if len(x.rows) == x.adata.n_obs:  # the fit may still hold its genes, which saves a pass
            return scores(moments.problem, moments.x, [self.fit], np.ones(len(x.rows), dtype=bool))
        Z = encode(self.mdata, self.data.coding, x.adata.obs_names)
        return self._encoder.scores_of(layer_of(x.adata, x.layer), self.genes, Z)

    @cached_property
    def response_scores(self) -> list[np.ndarray]:
        """For every cell of each response modality, from that modality's responses alone."""
        data = self.data
        return [self._scores_of(side, span) for side, span in zip(data.ys, data.spans, strict=True)]

    def _scores_of(self, side: ResponseSide, span: slice) -> np.ndarray:
        scaling = self.data.moments.y
        Z = encode(self.mdata, self.data.coding, side.adata.obs_names)
        Y = (side.values - scaling.effect[0, span] - Z @ scaling.effect[1:, span]) / scaling.scale[span]
        return response_scores(self.data.moments, Y, self._V[:, span], span)

    @cached_property
    def _V(self) -> np.ndarray:
        """A response that is constant in the fitted cells has no part in the scores of others."""
        return self.fit.V * (self.data.moments.y_squares > 0)

    @cached_property
    def _encoder(self) -> Encoder:
        moments = self.data.moments
        fit = self.fit
        return Encoder(
            mean=moments.x_mean[fit.genes],
            scale=moments.x.scale[fit.genes],
            effect=moments.x.effect[1:, fit.genes],
            W=fit.W,
            nonlinear=None if fit.linear_encoder else fit.transform,
        )

    @cached_property
    def _gene_covariance(self) -> np.ndarray:
        return self.data.moments.gram(self.fit.genes)

    @cached_property
    def _XW(self) -> np.ndarray:
        """The genes' scores in the fitted cells."""
        return self.gene_scores[self.data.x.rows]

    @cached_property
    def _YVs(self) -> list[np.ndarray]:
        """Each modality's scores in the fitted cells, with NaN for those that it lacks."""
        pairs = zip(self.data.ys, self.response_scores, strict=True)
        return [np.where(side.rows[:, None] >= 0, YV[side.rows], np.nan) for side, YV in pairs]

    @cached_property
    def _Y(self) -> np.ndarray:
        """The standardised responses of the fitted cells, with NaN in the gaps."""
        moments = self.data.moments
        missing = moments.problem.missing
        Y = moments.Y
        return Y if missing is None else np.where(missing, np.nan, Y)

    @cached_property
    def _gains(self) -> np.ndarray:
        return explained(self.data.moments, self.fit)

    @cached_property
    def _response_effects(self) -> np.ndarray:
        """The intercept and the effects of the covariates, in the responses' own units."""
        scaling = self.data.moments.y
        offsets = self.fit.offsets
        return scaling.effect if offsets is None else scaling.effect + offsets.T * scaling.scale

    def _components(self) -> pd.DataFrame:
        moments = self.data.moments
        if len(self.data.ys) == 1:
            [(sd, corr)] = self._agreements
        else:
            sd, corr = self._agreement(response_scores(moments, self._Y, self._V))
        r2 = self._component_shares() * self._gains.sum() / moments.y_squares.sum()
        return table(ranks(len(r2)), r2=r2, corr=corr, x_sd=self._x_sd, y_sd=sd)

    def _agreement(self, YV: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the standard deviations of some response scores, and their correlations with the genes' scores."""
        sd = np.nanstd(YV, axis=0) if np.isnan(YV).any() else YV.std(axis=0)
        return sd, _correlations(self._XW, YV).diagonal()

    @cached_property
    def _agreements(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self._agreement(YV) for YV in self._YVs]

    @cached_property
    def _x_sd(self) -> np.ndarray:
        return self._XW.std(axis=0)

    def _component_shares(self) -> np.ndarray:
        """Share out the explained variance: each component gets what it adds to the ones before it."""
        n_cells, rank = self._XW.shape
        if rank == 1:
            return np.ones(1)
        cells = _evenly(n_cells, CELLS_FOR_SHARES)
        XW = self._XW[cells]
        Y = self._Y[cells]
        Z = self.data.moments.problem.Z[cells]
        mean = XW.mean(axis=0)
        # The scores are sums of uncorrelated parts, of which component k brings the kth.
        parts, loadings = np.linalg.qr(XW - mean)
        errors = []
        for known in range(rank + 1):
            residuals = Y - predictions(self.fit, mean + parts[:, :known] @ loadings[:known], Z)
            if self.data.moments.problem.missing is not None:
                residuals = np.nan_to_num(residuals, copy=False)
            errors.append(np.vdot(residuals, residuals))
        gains = -np.diff(errors)
        return gains / gains.sum() if gains.sum() else np.zeros(len(gains))

    def _modalities(self) -> pd.DataFrame:
        data = self.data
        return table(
            pd.Index([side.name for side in data.ys]),
            n_responses=np.array([span.stop - span.start for span in data.spans]),
            r2=np.array([self._gains[span].sum() / data.moments.y_squares[span].sum() for span in data.spans]),
            sd=np.column_stack([sd for sd, _ in self._agreements]),
            corr=np.column_stack([corr for _, corr in self._agreements]),
        )

    def _gene_table(self) -> pd.DataFrame:
        moments = self.data.moments
        encoder = self._encoder
        if encoder.is_wide or not self.fit.linear_encoder:
            covariances = moments.covariances_with(self._XW)[:, self.fit.genes]
        else:
            covariances = encoder.W @ self._gene_covariance
        gene_sd = np.sqrt(moments.x_variance[self.fit.genes])
        corr = _ratio(covariances, np.outer(self._x_sd, gene_sd))
        names = self.data.x.adata.var_names[self.genes]
        return table(names, mean=encoder.mean, scale=encoder.scale, loading=encoder.W, corr=corr)

    def _response_table(self) -> pd.DataFrame:
        data = self.data
        moments = data.moments
        corr = [_correlations(YV, self._Y[:, span]) for YV, span in zip(self._YVs, data.spans, strict=True)]
        return table(
            data.response_names,
            mean=self._response_effects[0],
            scale=moments.y.scale,
            loading=self.fit.V,
            corr=np.hstack(corr),
            r2=_ratio(self._gains, moments.y_squares),
            coef=self._mean_slopes(),
            weight=self._response_weights(),
        )

    def _response_weights(self) -> np.ndarray:
        """Return what each response was multiplied by, once standardised, to give its modality its weight."""
        moments = self.data.moments
        variance = moments.problem.y_variance
        if variance is None:
            return np.ones(len(moments.y_squares))
        return np.sqrt(np.where(variance > 0, variance, 1)) if moments.problem.scale else 1 / moments.y.scale

    def _mean_slopes(self) -> np.ndarray:
        """Return components x responses: how the predictions change with each score."""
        XW = self._XW[_evenly(len(self._XW), CELLS_FOR_SLOPES)]
        step = SLOPE_STEP * self._x_sd.max() or SLOPE_STEP
        shifts = step * np.eye(XW.shape[1])
        rises = [self.fit.predict(XW + shift) - self.fit.predict(XW - shift) for shift in shifts]
        return np.mean(rises, axis=1) / (2 * step)


def _correlations(components: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Correlate each column of `components` with each of `values`, over the cells in which that value is not NaN.

    Both must be centred roughly, and `components` may be NaN only where all `values` are.
    """
    missing = np.isnan(values)
    if missing.any():
        values = np.where(missing, 0, values)
        components = np.nan_to_num(components)
        observed = ~missing
    else:
        observed = np.ones((len(values), 1))
    n = observed.sum(axis=0)
    score_sums = components.T @ observed
    value_sums = np.ones(len(values)) @ values
    products = components.T @ values - score_sums * value_sums / n
    score_squares = (components**2).T @ observed - score_sums**2 / n
    value_squares = np.einsum("ij,ij->j", values, values) - value_sums**2 / n
    return _ratio(products, np.sqrt(np.maximum(score_squares * value_squares, 0)))


def _ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.divide(a, b, where=b > 0, out=np.zeros(a.shape))


def _evenly(n_cells: int, at_most: int) -> slice:
    return slice(None, None, -(-n_cells // at_most))


def _for_all_cells(values: np.ndarray, rows: np.ndarray, n_cells: int) -> Any:
    """Spread values of the fitted cells over their modality. The other cells get a missing value."""
    if len(rows) == n_cells:
        return np.array(values)
    dtype = {"b": "boolean", "i": "float64", "f": "float64"}.get(values.dtype.kind, "category")
    return pd.Series(values, index=rows, dtype=dtype).reindex(range(n_cells)).array
