"""Scoring new cells with a stored linear map, once they are known to be preprocessed like the fitted ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import logsumexp

from .._core.matrix import Matrix, dense
from .._core.messages import logger
from .access import layer_of
from .counts import checked_counts, log_normalised, looks_like_counts
from .keys import COUNTS, QUANTILES, RECIPE
from .linear import linear_scores, refuse_broken
from .quantiles import checked_quantiles, quantile_normalised

SAMPLE_SIZE = 200
"""How many cells of each side are compared."""


@dataclass(frozen=True)
class LinearMap:
    """Scores are `(X[:, genes] − mean) @ weights`, for `layer` of the `reference` or data like it."""

    reference: AnnData
    layer: str | None
    mean: np.ndarray
    weights: np.ndarray

    def scores(self, query: AnnData, genes: np.ndarray, layer: str | None, *, check: bool) -> np.ndarray:
        """Score the query, in which the map's genes are at the positions `genes`."""
        source = layer_of(query, self.layer if layer is None and self.layer in query.layers else layer)
        if check and (renormalised := self._requantiled(query, source) or self._renormalised(query, source)):
            kept, source = renormalised
            genes = np.searchsorted(np.flatnonzero(kept), genes)
        elif check:
            self._compare(query, source)
        scores = linear_scores(source, genes, self.weights, self.mean)
        if not np.isfinite(scores).all():
            refuse_broken("The query", source, query.var_names, genes)
        return scores

    def _requantiled(self, query: AnnData, source: Any) -> tuple[np.ndarray, Any] | None:
        """Give the query's cells the quantiles of a quantile-normalised reference, over the same genes.

        Only ranks within a cell count, so depth and logarithms make no difference.
        """
        reference, entry = self.reference, self.reference.uns.get(QUANTILES)
        kept = query.var_names.isin(reference.var_names)
        if entry is None or not len(entry["quantiles"]) == reference.n_vars == kept.sum():
            return None
        fitted = _sample(layer_of(reference, self.layer))
        if not np.allclose(quantile_normalised(fitted, entry["quantiles"]), fitted, rtol=1e-4, atol=1e-6):
            return None  # the reference was transformed afterwards
        source = query.layers.get(COUNTS, source)
        if _sample(source).min() < 0 <= fitted.min():
            raise _mismatch("it has negative values, as after scaling")
        checked_quantiles(source := source[:, np.flatnonzero(kept)], query.var_names[kept])
        return kept, quantile_normalised(source, entry["quantiles"])

    def _renormalised(self, query: AnnData, source: Any) -> tuple[np.ndarray, Any] | None:
        """Repeat the reference's recipe on the query's counts, where that is both possible and needed.

        Depth must be taken over the same genes on both sides. Return a mask of those, and their values.
        """
        reference, recipe, raw = self.reference, self.reference.uns.get(RECIPE), looks_like_counts(source)
        if recipe is None or COUNTS not in reference.layers or not (raw or COUNTS in query.layers):
            return None
        kept = query.var_names.isin(reference.var_names)
        if not raw and kept.all() and query.uns.get(RECIPE, {}).get("target_sum") == recipe["target_sum"]:
            return None  # these may be the reference's own values, of any subset of its genes
        counts = _sample(reference.layers[COUNTS])
        fitted = _sample(layer_of(reference, self.layer))
        if not np.allclose(log_normalised(counts, recipe["target_sum"]), fitted, atol=1e-3):
            return None  # the reference was subset or transformed after its recipe
        shares = counts[:, reference.var_names.isin(query.var_names)].sum(axis=1) / np.maximum(counts.sum(axis=1), 1)
        share = shares[counts.any(axis=1)].mean()
        if share < 0.9:
            return None
        source = source if raw else query.layers[COUNTS]
        if (kind := checked_counts(query, source, "auto").kind) != checked_counts(reference, counts, "auto").kind:
            raise _mismatch(f"it counts {kind}, and the fitted cells do not")
        logger.info("Normalised the query's counts like the fitted cells, over the %d genes of both.", kept.sum())
        return kept, log_normalised(source[:, np.flatnonzero(kept)], recipe["target_sum"] * share)

    def _compare(self, query: AnnData, source: Any) -> None:
        """Refuse a query whose cells, over the genes of both, are unlike most of the reference's."""
        reference, fitted = self.reference, layer_of(self.reference, self.layer)
        ours, theirs = (np.nan_to_num(_sample(X), posinf=0, neginf=0) for X in (fitted, source))
        shared = _unique(reference.var_names).intersection(_unique(query.var_names))
        our_genes, their_genes = (adata.var_names.get_indexer_for(shared) for adata in (reference, query))
        if (same := reference.obs_names == query.obs_names[0]).any():
            cell = Matrix(fitted, same).stack(dense)[0]
            if cell.any() and np.allclose(cell[our_genes], theirs[0, their_genes]):
                return  # these are the reference's own cells, however unusual
        if looks_like_counts(theirs) and not looks_like_counts(ours):
            raise _mismatch("it holds raw counts")
        if None not in (bases := (_log_base(theirs), _log_base(ours))) and bases[0] != bases[1]:
            raise _mismatch(f"its logarithms have base {bases[0]:.3g}, and theirs {bases[1]:.3g}")
        if len(shared):
            _compare_scales(ours[:, our_genes], theirs[:, their_genes])


def _compare_scales(ours: np.ndarray, theirs: np.ndarray) -> None:
    if ours.min() >= 0 > theirs.min() + 1e-6 and (ours == 0).mean() > 0.05:
        raise _mismatch("it has negative values, as after scaling")
    for what, measure, margin in (
        ("root mean square", lambda X: np.sqrt((X**2).mean(axis=1)), 1e-6),
        ("log2 of the sum of 2^x", lambda X: logsumexp(X * np.log(2), axis=1) / np.log(2), 0.3),
    ):
        (low, high), found = np.quantile(measure(ours), [0.025, 0.975]), np.median(measure(theirs))
        margin += (high - low) * (0.2 + 2 / len(ours) + 0.6 / len(theirs))
        if not low - margin <= found <= high + margin:
            raise _mismatch(
                f"over the {ours.shape[1]:,} genes of both, the {what} is {found:.3g} in its median cell, "
                f"and {low:.3g} to {high:.3g} in most fitted cells"
            )


def _mismatch(cause: str) -> ValueError:
    return ValueError(
        f"The query is not preprocessed like the fitted cells: {cause}. Preprocess it in the same way, with depth "
        "taken over the same genes. If you have, pass `check=False`."
    )


def _sample(source: Any) -> np.ndarray:
    n, p = source.shape
    size = min(SAMPLE_SIZE, 2**23 // p + 1)
    return Matrix(source, np.arange(n) % -(-n // size) == 0).stack(dense)


def _unique(names: pd.Index) -> pd.Index:
    return names[~names.duplicated(keep=False)]


def _log_base(X: np.ndarray) -> float | None:
    """Recognise log(1 + scaled counts): undoing the right logarithm leaves multiples of a cell's smallest value."""
    levels = [np.unique(cell[(cell > 0) & (cell < 30)])[:6] for cell in X[:40]]
    levels = [values for values in levels if len(values) >= 3]
    for base in (2.0, np.e, 10.0) if levels else ():
        ratios = [np.expm1(values * np.log(base)) / np.expm1(values[0] * np.log(base)) for values in levels]
        if np.mean([np.abs(ratio - ratio.round()).max() < 1e-3 and ratio[1] > 1.5 for ratio in ratios]) > 0.3:
            return base
    return None
