"""New cells in the space of a stored fit or projection pursuit."""

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .access import modality
from .covariates import encode
from .query import LinearMap
from .stored import StoredFit, find_variables


def covariates_of(fit: StoredFit, data: AnnData | MuData, cells: pd.Index, side: str) -> np.ndarray | float:
    """Return what the cells' covariates add to the fit's `"genes"` or `"responses"`."""
    stored = fit.entry.get("covariates")
    return 0.0 if stored is None else encode(data, stored["coding"], cells) @ stored[side]


def fit_scores(fit: StoredFit, query: AnnData | MuData, layer: str | None, *, check: bool) -> np.ndarray:
    """Return XW for the cells of the query."""
    adata, table, W = modality(query, fit.x.name), fit.x.table, fit.x.columns("loading")
    linear = LinearMap(fit.x.adata, fit.x.layer, table["mean"].to_numpy(), table["scale"].to_numpy(), W)
    layer = fit.x.layer if layer is None and fit.x.layer in adata.layers else layer
    scores = linear.scores(adata, find_variables(fit.x, adata), layer, check=check)
    shift = np.broadcast_to(covariates_of(fit, query, adata.obs_names, "genes"), (adata.n_obs, len(W)))
    return scores - shift @ (W / linear.scale[:, None]) if "covariates" in fit.entry else scores
