"""Scoring new cells with a stored linear map, once they are known to be preprocessed like the fitted ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import logsumexp

from .._core.matrix import Matrix, dense
from .._core.messages import listing, logger
from .access import layer_of
from .counts import checked_counts, log_normalised, looks_like_counts
from .keys import COUNTS, RECIPE
from .linear import linear_scores

SAMPLE_SIZE = 200
"""How many cells of each side are compared."""


@dataclass(frozen=True)
class LinearMap:
    """Scores are `(X[:, genes] − mean) @ weights`, for `layer` of the `reference` or data like it."""

    reference: AnnData
    layer: str | None
    mean: np.ndarray
    scale: np.ndarray
    loadings: np.ndarray

    def scores(self, query: AnnData, genes: np.ndarray, layer: str | None, *, check: bool) -> np.ndarray:
        """Score the query, in which the map's genes are at the positions `genes`."""
        source, weights = layer_of(query, layer), self.loadings / self.scale[:, None]
        if check and (renormalised := self._renormalised(query, source)) is not None:
            kept, source = renormalised
            genes = np.searchsorted(np.flatnonzero(kept), genes)
        elif check:
            self._compare(query, source)
        scores = linear_scores(source, genes, weights, self.mean)
        if not np.isfinite(scores).all():
            broken = ~np.isfinite(linear_scores(source, genes, np.eye(len(genes)), 0 * self.mean)).all(axis=0)
            raise ValueError(
                f"The query has NaN or infinite values in {listing(query.var_names[genes[broken]])}."
            )
        return scores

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
        shares = counts[:, reference.var_names.isin(query.var_names)].sum(axis=1) / np.maximum(
            counts.sum(axis=1), 1
        )
        share = shares[counts.any(axis=1)].mean()
        if share < 0.9:
            return None
        source = source if raw else query.layers[COUNTS]
        if (kind := checked_counts(query, source, "auto").kind) != checked_counts(
            reference, counts, "auto"
        ).kind:
            raise _mismatch(f"it counts {kind}, and the fitted cells do not")
        logger.info(
            "Normalised the query's counts like the fitted cells, over the %d genes of both.", kept.sum()
        )
        return kept, log_normalised(source[:, np.flatnonzero(kept)], recipe["target_sum"] * share)

    def _compare(self, query: AnnData, source: Any) -> None:
        """Refuse a query whose cells, over the genes of both, are unlike any of the reference's."""
        ours, theirs = (
            _sample(layer_of(self.reference, self.layer)),
            np.nan_to_num(_sample(source), posinf=0, neginf=0),
        )
        if looks_like_counts(theirs) and not looks_like_counts(ours):
            raise _mismatch("it holds raw counts")
        if None not in (bases := (_log_base(theirs), _log_base(ours))) and bases[0] != bases[1]:
            raise _mismatch(
                f"it takes logarithms to base {bases[0]:.3g}, and the fitted cells to base {bases[1]:.3g}"
            )
        shared = _unique(self.reference.var_names).intersection(_unique(query.var_names))
        if shared.empty:
            return
        ours, theirs = (
            values[:, names.isin(shared)][:, np.argsort(names[names.isin(shared)])]
            for values, names in ((np.nan_to_num(ours), self.reference.var_names), (theirs, query.var_names))
        )
        if ours.min() >= 0 > theirs.min() + 1e-6 and (ours == 0).mean() > 0.05:
            raise _mismatch("it has negative values, as after scaling")
        for what, measure, margin in (
            ("root mean square", lambda X: np.sqrt((X**2).mean(axis=1)), 0.0),
            ("log2 of the sum of 2^x", lambda X: logsumexp(X * np.log(2), axis=1) / np.log(2), 0.15),
        ):
            known, found = measure(ours), np.median(measure(theirs))
            margin += np.ptp(known) * (0.1 + 1 / np.sqrt(len(theirs) * len(ours)) + 0.4 / len(theirs))
            if not known.min() - margin - 1e-6 <= found <= known.max() + margin + 1e-6:
                raise _mismatch(
                    f"over the {len(shared):,} genes of both, the {what} is {found:.3g} in its median cell, and "
                    f"{known.min():.3g} to {known.max():.3g} in the fitted cells"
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
