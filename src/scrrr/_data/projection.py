"""New cells in the space of a stored fit or projection pursuit."""

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .access import layer_of, modality
from .covariates import encode
from .keys import numbered
from .linear import linear_scores
from .query import LinearMap
from .stored import StoredFit, find_variables, stored


def covariate_effects(fit: StoredFit, data: AnnData | MuData, side: str) -> np.ndarray:
    """Return what the covariates of the data's cells add to the fit's `"genes"` or `"responses"`."""
    if (covariates := fit.entry.get("covariates")) is None:
        return np.zeros(len(fit.entry[side]))
    return encode(data, covariates["coding"], modality(data, fit.x.name).obs_names) @ covariates[side]


def fit_scores(fit: StoredFit, query: AnnData | MuData, layer: str | None, *, check: bool) -> np.ndarray:
    """Return XW for the cells of the query."""
    adata, table = modality(query, fit.x.name), fit.x.table
    weights = fit.x.columns("loading") / table["scale"].to_numpy()[:, None]
    linear = LinearMap(fit.x.adata, fit.x.layer, table["mean"].to_numpy(), weights)
    scores = linear.scores(adata, find_variables(table, fit.keys.fit, fit.x.adata, adata), layer, check=check)
    return scores - covariate_effects(fit, query, "genes") @ weights


def pursuit_scores(reference: AnnData, key: str, query: AnnData, layer: str | None, *, check: bool) -> np.ndarray:
    """Return a pursuit's scores for the cells of the query."""
    result = stored(reference, key, "projection_pursuit")
    table, params = result["genes"], result["params"]
    weights = table[numbered("loading", params["n_comps"])].to_numpy()
    linear = LinearMap(reference, params.get("layer"), table["mean"].to_numpy(), weights)
    return linear.scores(query, find_variables(table, key, reference, query), layer, check=check)


def principal_scores(adata: AnnData, key: str) -> np.ndarray:
    """Return the first two of the principal components that a pursuit searched."""
    result = stored(adata, key, "projection_pursuit")
    table: pd.DataFrame = result["genes"]
    source, genes = layer_of(adata, result["params"].get("layer")), find_variables(table, key, adata, adata)
    return linear_scores(source, genes, table.filter(like="pc_").to_numpy(), table["mean"].to_numpy())
