"""Writing a fit's held-out scores into a MuData, as `docs/evidence.md` lays them out."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from math import ceil

import numpy as np
import pandas as pd

from .._inputs.paired import Paired
from .._inputs.sides import Side
from .._models.protocols import Fit
from .._resampling.conformal import MOST_CELLS, Calibration, describing_genes
from .._resampling.evaluation import HeldOut, Record, Standing, correlation, standing
from .._utils.positions import mask_of
from .cell_errors import CellErrors
from .entries import Entry, new_entry
from .keys import Keys, numbered
from .recovery import RecoveredFit
from .tables import names_array, table
from .writing import Changes


@dataclass(frozen=True)
class Evaluation:
    """A fit's held-out cells and its baselines, ready to be laid out."""

    keys: Keys
    data: Paired
    fit: Fit
    held_out: HeldOut
    units: np.ndarray
    """For each tested cell, the number of its group, or its own."""
    baselines: Mapping[str, Record]

    def changes(self, parent: Entry, details: Entry) -> Changes:
        """Return all slots. `parent` is the fit's entry, and `details` has `params` and whatever else is to be kept."""
        content = {**details, **self._tables(), "intervals": asdict(self._calibration())}
        content["params"] = {**details["params"], "n_splits": len(self.held_out.folds), "n_cells": len(self.units)}
        content["means"] = self.data.moments.y.effect[0, self._stored_responses]
        importance = self.held_out.importance(self.fit.genes)
        if importance is not None:
            content["importance"] = importance[np.argsort(self._gene_places)]

        keys = self.keys
        held_out = self.held_out
        x = self.data.x
        changes = Changes(uns={keys.evaluation: new_entry("evaluate", content, parent=parent)})
        changes.obsm[x.name, keys.evaluation] = self._along_cells(x, self._cell_errors().packed())
        changes.obsm[x.name, keys.test_scores] = self._along_cells(x, held_out.own.scores)
        for number, (side, span) in enumerate(zip(self.data.ys, self.data.spans, strict=True)):
            scores = held_out.aligned(fold.modality_scores[number] for fold in held_out.folds)
            changes.obsm[side.name, keys.test_scores] = self._along_cells(side, scores)
            layer = np.full(side.adata.shape, np.nan)
            layer[:, side.columns] = self._along_cells(side, held_out.predicted[:, span])
            changes.layers[side.name, keys.test] = layer
        return changes

    @property
    def _records(self) -> dict[str, Record]:
        return {self.keys.fit: self.held_out.own, **self.baselines}

    @property
    def _gene_places(self) -> np.ndarray:
        """The row of each of the fit's genes in its stored table. The data may have been reordered since."""
        return self.fit.gene_order if isinstance(self.fit, RecoveredFit) else np.arange(len(self.fit.genes))

    @property
    def _stored_responses(self) -> np.ndarray | slice:
        """What puts the responses in the order of the stored table."""
        return np.argsort(self.fit.response_order) if isinstance(self.fit, RecoveredFit) else slice(None)

    def _tables(self) -> dict[str, pd.DataFrame]:
        records = self._records
        order = self._stored_responses
        errors = np.array([record.errors.T[order] for record in records.values()])
        totals = self.held_out.totals.T[order]
        correlations = np.array([correlation(record.products) for record in records.values()])
        overall = score_table(standing(errors.sum(axis=1), totals.sum(axis=0), self.units), correlations)

        responses = self._by_part("response", names_array(self.data.response_names)[order], errors, totals)

        modalities = pd.Index([side.name for side in self.data.ys])
        by_modality = np.array([self.held_out.modality_correlation(number) for number in range(len(modalities))])
        starts = [span.start for span in self.data.spans]
        modality_errors = np.add.reduceat(errors, starts, axis=1)
        modality_totals = np.add.reduceat(totals, starts, axis=0)
        return {
            "scores": overall.set_axis(list(records)),
            "responses": responses,
            "modality_scores": self._by_part("modality", names_array(modalities), modality_errors, modality_totals),
            "modalities": table(modalities, corr=by_modality.T),
        }

    def _by_part(self, column: str, names: np.ndarray, errors: np.ndarray, totals: np.ndarray) -> pd.DataFrame:
        """Return a row for each model and named part of the responses. `errors` is models x parts x cells."""
        scores = score_table(standing(errors, totals, self.units))
        scores.insert(0, "model", np.repeat(np.array(list(self._records), dtype=object), len(names)))
        scores.insert(1, column, np.tile(names, len(errors)))
        return scores.set_axis(scores.index.astype(str))

    def _cell_errors(self) -> CellErrors:
        held_out = self.held_out
        reference = held_out.first([fold.reference for fold in held_out.folds])
        y = self.data.moments.y
        return CellErrors(
            self.units,
            references=((reference - y.effect[0]) / y.scale)[:, self._stored_responses],
            deviations=held_out.residuals(reference, held_out.cells)[:, self._stored_responses],
            errors=np.column_stack([record.errors.sum(axis=1) for record in self._records.values()]),
            response_scores=held_out.aligned(fold.response_scores for fold in held_out.folds),
            scores=np.stack([record.scores for record in self._records.values()], axis=1),
        )

    def _calibration(self) -> Calibration:
        """Learn the prediction intervals. Of many cells, take some that are evenly spaced by name."""
        whole = self.data.moments
        tested = self.held_out.cells
        rows = np.arange(len(tested))
        if len(rows) > MOST_CELLS:
            by_name = np.argsort(self.data.cells[tested].to_numpy(dtype=str))
            rows = np.sort(by_name[:: ceil(len(rows) / MOST_CELLS)])
        cells = mask_of(tested[rows], len(self.data.cells))

        genes = describing_genes(self.fit.W)
        X = whole.standardised(cells, self.fit.genes[genes])
        errors = (whole.problem.Y[cells] - self.held_out.predicted[rows]) / whole.y.scale
        errors = errors[:, self._stored_responses]
        return Calibration.of(self._gene_places[genes], X, whole.problem.Z[cells], errors, self.units[rows])

    def _along_cells(self, side: Side, values: np.ndarray) -> np.ndarray:
        """Lay out the values of the tested cells along a modality, with NaN for its other cells."""
        rows = side.rows[self.held_out.cells]
        full = np.full((side.adata.n_obs, values.shape[1]), np.nan, dtype=values.dtype)
        full[rows[rows >= 0]] = values[rows >= 0]
        return full


def score_table(scores: Standing, correlations: np.ndarray | None = None) -> pd.DataFrame:
    """Lay out the columns of `get.performance`. `correlations` is models x components."""
    columns = {"r2": scores.r2.value, "r2_se": scores.r2.se}
    if correlations is not None:
        columns |= zip(numbered("corr", correlations.shape[1]), correlations.T, strict=True)
    columns |= {"difference": scores.difference.value, "difference_se": scores.difference.se}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})
