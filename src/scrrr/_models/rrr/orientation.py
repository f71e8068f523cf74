"""Choosing among the rotations, orders and signs of the components, which all fit equally well."""

import numpy as np

from ..._matrix.kernels import dots, product
from ..._utils.compilation import kernel
from ..solver.gram import GramProblem
from ..solver.penalties import RowPenalty
from ..solver.procrustes import orthogonalise_rows

EMPTY = 1e-13
"""A component with less than this share of the scores' variance holds only rounding error."""

LAST = -1e300
"""The gain that puts an empty component behind all others."""


@kernel
def orient(G: np.ndarray, C: np.ndarray, W: np.ndarray, V: np.ndarray, rotate: bool) -> np.ndarray:
    """Order the components by explained variance, and make the largest entry of each row of V positive, in place.

    With `rotate`, first turn W and V together until the scores are uncorrelated. Return the final W G.
    """
    rank, n_genes = W.shape
    n_responses = V.shape[1]
    GW = np.empty(W.shape)
    product(W, G, GW)
    covariance = np.empty((rank, rank))
    dots(W, GW, covariance)

    rotation = np.zeros((rank, rank))
    total_variance = 0.0
    for c in range(rank):
        rotation[c, c] = 1.0
        total_variance += covariance[c, c]
    if rotate:  # the singular vectors of a covariance are its eigenvectors
        orthogonalise_rows(covariance, rotation)
    turned_W = np.empty(W.shape)
    turned_GW = np.empty(W.shape)
    turned_V = np.empty(V.shape)
    product(rotation, W, turned_W)
    product(rotation, GW, turned_GW)
    product(rotation, V, turned_V)

    WC = np.empty(V.shape)
    dots(turned_W, C, WC)
    gain = np.empty(rank)
    for c in range(rank):
        variance = agreement = 0.0
        for a in range(rank):
            variance += covariance[c, a] * rotation[c, a]
        for j in range(n_responses):
            agreement += WC[c, j] * turned_V[c, j]
        gain[c] = 2 * agreement - variance if variance > EMPTY * total_variance else LAST

    for c in range(rank):
        best = 0
        for other in range(rank):
            if gain[other] > gain[best]:
                best = other
        largest = 0.0
        for j in range(n_responses):
            if abs(turned_V[best, j]) > abs(largest):
                largest = turned_V[best, j]
        sign = np.copysign(1.0, largest)
        for j in range(n_responses):
            V[c, j] = sign * turned_V[best, j]
        for gene in range(n_genes):
            W[c, gene] = sign * turned_W[best, gene] if gain[best] > LAST else 0.0
            GW[c, gene] = sign * turned_GW[best, gene] if gain[best] > LAST else 0.0
        gain[best] = -np.inf
    return GW


def order_on_observed(gram: GramProblem, W: np.ndarray, V: np.ndarray) -> np.ndarray:
    """Order the components by what each explains of the observed responses.

    `orient` takes the gaps for zeros, and so counts all that a component predicts there as an error.
    """
    no_penalty = RowPenalty(0.0, 0.0)
    losses = [gram.objective(w[None], v[None], no_penalty) if w.any() else np.inf for w, v in zip(W, V, strict=True)]
    return np.argsort(losses, kind="stable")
