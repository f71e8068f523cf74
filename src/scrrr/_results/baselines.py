"""From the argument `baselines` to named ways of predicting a stored fit's responses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from .._inputs.access import obs_column, obs_columns
from .._inputs.covariates import encode, learn_coding
from .._inputs.names import as_names
from .._inputs.paired import Paired
from .._matrix.moments import Moments
from .._matrix.predictors import Predictors
from .._models.protocols import Fit, Model
from .._resampling.baselines import Baseline, from_annotations, from_genes, from_regressor, matched_genes, pls, ridge
from .._utils.messages import check_choice, listing, logger
from .._utils.positions import mask_of
from .entries import result_keys
from .performance import RANDOM_GENES
from .recovery import recover_fit, stored_model

Baselines = str | Sequence[Any] | Mapping[str, Any] | Any
"""One baseline, several, or several under names of the user's own."""

BUILT_IN = "ridge", "pls", RANDOM_GENES


def named(baselines: Baselines, key: str) -> dict[str, Any]:
    """Give each baseline a name, which must not be that of the fit."""
    if isinstance(baselines, Mapping):
        given = {str(name): baseline for name, baseline in baselines.items()}
    else:
        given = {}
        several = isinstance(baselines, Iterable) and not isinstance(baselines, str) and not _is_estimator(baselines)
        for baseline in baselines if several else [] if baselines is None else [baselines]:
            name = _name(baseline)
            if name in given:
                raise ValueError(f"Two baselines are called {name!r}. Pass a dict, to give each a name.")
            given[name] = baseline
    if key in given:
        raise ValueError(f"{key!r} is the fit that is evaluated, and cannot name a baseline too.")
    return given


def _is_estimator(baseline: Any) -> bool:
    return all(callable(getattr(baseline, method, None)) for method in ("get_params", "fit", "predict"))


def _name(baseline: Any) -> str:
    return type(baseline).__name__ if _is_estimator(baseline) else " + ".join(_names_in(baseline))


def _names_in(baseline: Any) -> list[str]:
    names = list(baseline) if isinstance(baseline, list | tuple | pd.Index) else [baseline]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(
            f"A baseline is a column of `obs` or a list of them, {listing(BUILT_IN)}, the key of another fit, or a "
            f"scikit-learn regressor. Got a {type(baseline).__name__}."
        )
    return names


@dataclass(frozen=True)
class Builder:
    """Builds the baselines of one fit."""

    mdata: MuData
    data: Paired
    model: Model
    fit: Fit
    n_random: int
    rng: np.random.Generator

    def is_random_genes(self, baseline: Any) -> bool:
        """Tell whether a baseline stands for many sets of genes."""
        return isinstance(baseline, str) and baseline == RANDOM_GENES and baseline not in result_keys(self.mdata, "fit")

    def build(self, baseline: Any) -> Iterable[Baseline]:
        """Check a baseline, and return its draws: one, or else the sets of random genes, each loaded in its turn."""
        if self.is_random_genes(baseline):
            return self._random_genes()
        if _is_estimator(baseline):
            return [self._regressor(baseline)]
        if isinstance(baseline, str):
            fits = result_keys(self.mdata, "fit")
            check_choice("baseline", baseline, [*BUILT_IN, *fits, *obs_columns(self.mdata)], KeyError)
            if baseline in fits:
                return [self._other_fit(baseline)]
            if baseline in BUILT_IN:
                fitter: Any = ridge if baseline == "ridge" else partial(pls, self.model.rank)
                return [Baseline(partial(from_genes, fitter), self.data.moments)]
        columns = np.hstack([self._coded(name) for name in _names_in(baseline)])
        return [Baseline(partial(from_annotations, columns), self.data.moments)]

    def _coded(self, name: str) -> np.ndarray:
        """Code a column as a covariate is coded. A cell without a value counts as average."""
        cells = self.data.cells
        codes, levels = pd.factorize(obs_column(self.mdata, name, cells), use_na_sentinel=False)
        known = (as_names(levels) != "")[codes]
        if not known.any():
            raise ValueError(f"The baseline {name!r} is missing for all fitted cells.")
        if not known.all():
            logger.warning("The baseline %r is missing for %d cells, which count as average.", name, (~known).sum())
        coding = learn_coding(self.mdata, [name], cells[known])
        columns = np.zeros((len(cells), len(coding)))
        columns[known] = encode(self.mdata, coding, cells[known])
        return columns

    def _regressor(self, regressor: Any) -> Baseline:
        from sklearn.base import clone, is_classifier
        from sklearn.utils import get_tags

        if isinstance(regressor, type):
            raise TypeError(f"Pass the baseline as an instance: `{regressor.__name__}()`.")
        if is_classifier(regressor):
            raise TypeError(f"A baseline must be a regressor, and {regressor!r} is a classifier.")
        seed = int(self.rng.integers(2**31))
        settings = regressor.get_params()
        unseeded = [name for name in settings if name.endswith("random_state") and settings[name] is None]
        seeded = clone(regressor).set_params(**dict.fromkeys(unseeded, seed))
        multi_output = get_tags(seeded).target_tags.multi_output
        return Baseline(partial(from_regressor, partial(clone, seeded), multi_output=multi_output), self.data.moments)

    def _other_fit(self, key: str) -> Baseline:
        """Fit another stored model to the same training cells, with its own genes and covariates."""
        entry, other, _ = recover_fit(self.mdata, key)
        rows = other.cells.get_indexer(self.data.cells)
        responses = _response_labels(other).get_indexer(_response_labels(self.data))
        for what, names, found in ("cells", self.data.cells, rows), ("responses", self.data.response_names, responses):
            if (found < 0).any():
                raise ValueError(
                    f"The baseline {key!r} was fitted without some of this fit's {what}: {listing(names[found < 0])}. "
                    f"Fit both to the same {what} and layers."
                )
        return Baseline(partial(from_genes, stored_model(entry).fit), other.moments, rows, responses)

    def _random_genes(self) -> Iterator[Baseline]:
        """Let the model choose among other genes, as many as it had to choose from, and as highly expressed."""
        x = self.data.x
        everything = Predictors.of(replace(x, columns=np.ones(x.adata.n_vars, dtype=bool)).matrix(x.layer))
        shares = np.full(len(x.rows), 1 / len(x.rows))
        with np.errstate(invalid="ignore"):  # genes that are not candidates may have any values
            expression = everything.products(shares, np.ones((len(shares), 1)))[0] + everything.shift

        targets = np.flatnonzero(x.columns)
        others = np.isfinite(expression) & ~x.columns
        if others.sum() < len(targets):
            targets = targets[self.fit.genes]
            others = np.isfinite(expression)
            others[targets] = False
            if others.sum() < len(targets):
                raise ValueError("The fit has most of the data's genes, so there are too few to draw random sets from.")
            logger.warning(
                "Most genes were candidates, so random sets stand for the %d selected ones, and are not selected "
                "from. To test a list of genes, fit it with `mask_var`.",
                len(targets),
            )
        sets = list(matched_genes(expression, targets, np.flatnonzero(others), self.n_random, self.rng))
        return map(self._among, sets)

    def _among(self, genes: np.ndarray) -> Baseline:
        x = self.data.x
        matrix = replace(x, columns=mask_of(genes, x.adata.n_vars)).matrix(x.layer)
        whole = Moments(replace(self.data.moments.problem, X=Predictors.of(matrix)))
        return Baseline(partial(from_genes, self.model.fit), whole)


def _response_labels(data: Paired) -> pd.Index:
    """Identify each response by its modality, its layer and its position there."""
    labels = [(side.name, side.layer, column) for side in data.ys for column in np.flatnonzero(side.columns)]
    return pd.Index(labels, tupleize_cols=False)
