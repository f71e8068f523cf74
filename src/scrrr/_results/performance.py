"""Reading a fit's held-out scores back."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from natsort import natsorted

from .._inputs.access import aligned, layer_of, obs_column
from .._inputs.names import as_names
from .._matrix.matrix import Matrix, dense
from .._utils.messages import listing
from .._utils.positions import mask_of
from .cell_errors import CellErrors
from .evaluation import score_table
from .stored import Side, StoredFit
from .tables import by_component

RANDOM_GENES = "random_genes"
"""The baseline, and the R² of each of its sets in an evaluation's entry."""

PARTS = {"response": "responses", "modality": "modality_scores"}
"""The values of `by` that divide the responses and not the cells, and their tables in an evaluation's entry."""


class OutOfFold(NamedTuple):
    """The tested cells that the data still has. Arrays are cells x responses, in their original units."""

    cells: pd.Index
    responses: pd.Index
    observed: np.ndarray
    predicted: np.ndarray
    baseline: np.ndarray | None
    """What the covariates predict alone, if there are any."""


def held_out_correlations(fit: StoredFit, modality: str | None = None) -> np.ndarray | None:
    """Return each component's correlation with all responses or those of a modality, if the fit was evaluated."""
    if not fit.has("evaluate"):
        return None
    entry = fit.derived("evaluate")
    rows = entry["scores"].iloc[:1] if modality is None else entry["modalities"].loc[[modality]]
    return by_component(rows, "corr")[:, 0]


def out_of_fold(fit: StoredFit) -> OutOfFold:
    """Return the responses of the tested cells as they were then, and what a fit without each cell predicts."""
    cells, errors = _cell_errors(fit)
    scale = fit.responses["scale"].to_numpy()
    baseline = fit.derived("evaluate")["means"] + errors.references * scale
    observed = baseline + errors.deviations * scale
    predicted = np.hstack([_predictions(side, cells) for side in fit.ys])
    return OutOfFold(cells, fit.responses.index, observed, predicted, baseline if "covariates" in fit.entry else None)


def _predictions(side: Side, cells: pd.Index) -> np.ndarray:
    if not side.adata.n_obs:
        return np.full((len(cells), len(side.table)), np.nan)
    columns, order = np.unique(side.positions(), return_inverse=True)
    wanted = mask_of(columns, side.adata.n_vars)
    values = Matrix(layer_of(side.adata, side.keys.test), columns=wanted).stack(dense)[:, order]
    return aligned(pd.DataFrame(values, index=side.adata.obs_names), cells).to_numpy(dtype=float)


def performance_table(fit: StoredFit, by: str | None) -> pd.DataFrame:
    """Return the table of `get.performance`."""
    entry = fit.derived("evaluate")
    if by in PARTS:
        return entry[PARTS[by]].set_index(["model", by])
    if by is not None:
        return _within_levels(fit, by)
    scores = entry["scores"].rename_axis("model").copy()
    if RANDOM_GENES in entry:
        sets = entry[RANDOM_GENES]
        as_good = (sets["r2"] >= scores["r2"].iloc[0]).sum()
        scores.loc[sets["model"], "pvalue"] = (as_good + 1) / (len(sets["r2"]) + 1)
    return scores


def _within_levels(fit: StoredFit, by: str) -> pd.DataFrame:
    models = fit.derived("evaluate")["scores"].index
    cells, errors = _cell_errors(fit)
    labels = obs_column(fit.x.mdata, by, cells)
    codes, levels = pd.factorize(labels, sort=isinstance(labels.dtype, pd.CategoricalDtype))
    order = np.flatnonzero(as_names(levels) != "").tolist()
    if not order:
        raise ValueError(f"`by={by!r}` is missing for all tested cells.")
    if 2 * len(order) > len(cells):
        raise ValueError(
            f"`by={by!r}` has {len(order):,} levels for {len(cells):,} tested cells: {listing(levels)}. "
            "Scores need several cells in each. Bin numbers with `pd.qcut`."
        )
    if not isinstance(labels.dtype, pd.CategoricalDtype):
        order = natsorted(order, key=lambda code: levels[code])

    members = pd.Series(codes).groupby(codes).indices
    tables = []
    for code in order:
        own = errors[members[code]]
        tables.append(score_table(own.standing(), own.correlations()).assign(n_cells=len(own.units)))
    model_by_model = pd.concat(tables).sort_index(kind="stable")
    names = [levels[code] for code in order]
    return model_by_model.set_axis(pd.MultiIndex.from_product([models, names], names=["model", by]))


def _cell_errors(fit: StoredFit) -> tuple[pd.Index, CellErrors]:
    """Return the tested cells that the data still has, and what is kept of each."""
    n_models = len(fit.derived("evaluate")["scores"])
    if "cells" not in fit.entry:
        raise ValueError(f"{fit.keys.fit!r} is a model without cells. It has scores overall and by response only.")
    fit.x.scores()  # which refuses cells that come from another fit
    adata = fit.x.adata
    key = fit.keys.evaluation
    width = CellErrors.width(n_responses=len(fit.responses), n_models=n_models, rank=fit.rank)
    if key not in adata.obsm or adata.obsm[key].shape[1] != width:
        raise ValueError(f"`obsm[{key!r}]` of {fit.x.name!r} is missing or stale. Run `tl.evaluate` again.")
    matrix = np.asarray(adata.obsm[key])
    tested = ~np.isnan(matrix[:, 0])
    if not tested.any():
        raise ValueError(f"The data has none of the cells on which {fit.keys.fit!r} was tested.")
    return adata.obs_names[tested], CellErrors.unpacked(matrix[tested], n_models=n_models, rank=fit.rank)
