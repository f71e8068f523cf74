"""The KKT conditions: a gene stays out of the model while the norm of its gradient is at most l1."""

import numpy as np

from ..._matrix.kernels import nonzero_columns, product
from ..._utils.compilation import kernel
from .descent import SolverOptions
from .penalties import Penalty


@kernel
def is_rank_deficient(W: np.ndarray, options: SolverOptions) -> bool:
    """Tell whether there are fewer genes than components, so that a row of V is spare and can turn to any gene."""
    return options.update_v and options.penalty.rotates() and len(nonzero_columns(W)) < len(W)


@kernel
def gradient_norms(G: np.ndarray, C: np.ndarray, W: np.ndarray, V: np.ndarray, options: SolverOptions) -> np.ndarray:
    """Return the norm of each gene's gradient, for complete responses."""
    CV = np.empty(W.shape)
    product(V, C, CV)
    gradient = np.empty(W.shape)
    product(W, G, gradient)
    for c in range(len(W)):
        for gene in range(W.shape[1]):
            gradient[c, gene] -= CV[c, gene]

    norms = dual_norms(gradient, options.penalty)
    if is_rank_deficient(W, options):
        add_spare_direction(norms, C, CV)
    return norms


@kernel
def dual_norms(gradient: np.ndarray, penalty: Penalty) -> np.ndarray:
    """Call the penalty's method at compiled speed."""
    return penalty.dual_norms(gradient)


@kernel
def add_spare_direction(norms: np.ndarray, C: np.ndarray, CV: np.ndarray) -> None:
    """Add to each gene's norm its covariances outside the span of V, which a spare row of V could take up."""
    for gene in range(len(norms)):
        squares = norms[gene] ** 2
        for j in range(len(C)):
            squares += C[j, gene] ** 2
        for c in range(len(CV)):
            squares -= CV[c, gene] ** 2
        norms[gene] = np.sqrt(abs(squares))
