"""Sparsity in the responses: keeping those that a few components of the genes predict best."""

from dataclasses import replace

import numpy as np

from ..._matrix.moments import Moments
from ..linear import LinearFit
from ..sparsity import DEFAULT_N_GENES
from .forward import GramRows, pilot_fit

MAX_ROUNDS = 10
"""The choice mostly stands after two or three. Greedy fits can also make it go round in a circle."""


def best_responses(moments: Moments, rank: int, n_responses: int) -> np.ndarray:
    """Return the positions of the responses to keep, in rising order.

    Two steps alternate: a pilot fit to the kept responses, and keeping those of all that its scores explain best.
    """
    sample = moments
    rows: GramRows = {}  # which are the same whatever the responses
    tried: list[list[int]] = []
    for _ in range(MAX_ROUNDS):
        explained = _explained_by_scores(moments, pilot_fit(sample, rank, DEFAULT_N_GENES, rows))
        kept = np.sort(np.argsort(-explained, kind="stable")[:n_responses])
        if kept.tolist() in tried:
            break
        tried.append(kept.tolist())
        sample = moments.among_responses(kept)
    return kept


def with_all_responses(fit: LinearFit, kept: np.ndarray, n_responses: int) -> LinearFit:
    """Give a fit to some responses zeros for the others, which predicts those by their means."""

    def padded(values: np.ndarray) -> np.ndarray:
        full = np.zeros((len(values), n_responses))
        full[:, kept] = values
        return full

    offsets = None if fit.offsets is None else padded(fit.offsets.T).T
    return replace(fit, V=padded(fit.V), coef=padded(fit.coef), offsets=offsets)


def _explained_by_scores(moments: Moments, fit: LinearFit) -> np.ndarray:
    """Return how much regressing on a fit's scores would lower each response's ‖y‖² / n."""
    assert fit.GW is not None
    covariances = fit.W @ moments.C[:, fit.genes].T
    slopes = np.linalg.pinv(fit.GW @ fit.W.T, hermitian=True) @ covariances
    # Gaps shrink both factors by the share that is observed, and the loss only once.
    observed = moments.responses.observed
    return np.divide((slopes * covariances).sum(axis=0), observed, where=observed > 0, out=np.zeros(len(observed)))
