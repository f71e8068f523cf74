"""Reduced-rank ridge regression among a few genes. Both functions update W and V in place, and count their steps."""

import numpy as np
from scipy.linalg import lapack  # its wrappers' checks would take longer than these small problems do

from ..._matrix.kernels import assign, dots
from ..._utils.compilation import kernel
from ..solver.descent import MAX_SWEEPS
from ..solver.gram import GramProblem
from ..solver.procrustes import procrustes

V_TOLERANCE = 1e-9
"""The change in a row of V at which alternating stops."""

WORTH_REDUCING = 1.5
"""With so many responses for each gene, a QR decomposition takes less time than it saves on the eigenvectors."""

QR_BLOCK = 16
"""The columns that LAPACK reflects at once."""


def ridge_rrr(
    gram: GramProblem, W: np.ndarray, V: np.ndarray, penalty: float, tolerance: float, *, relaxed: bool
) -> int:
    """Set B = (G + λI)⁻¹C, V to its leading directions, and W = BV. `tolerance` is that of EM.

    If `relaxed`, V holds the right singular vectors of XB, as in the paper. Otherwise W and V minimise the ridge
    objective. The two differ slightly. Components come in no particular order.
    """
    factor = cholesky(gram.G, penalty)
    rank, n_genes = W.shape
    has_many_responses = V.shape[1] > WORTH_REDUCING * (n_genes + rank)

    def m_step(C: np.ndarray, _: float) -> int:
        reduced = triangular_factor(C) if has_many_responses else C  # as if the responses were rotated into a few
        B = solve(factor, reduced)
        GB = reduced - penalty * B if relaxed else reduced
        directions = leading_eigenvectors(B @ GB.T, min(rank, len(reduced)))
        if has_many_responses:
            # Back among all responses, each direction is C times some weights on the genes, up to its length.
            strongest_first = directions[::-1]
            gene_weights = solve(factor, strongest_first @ GB)
            candidates = np.concatenate([gene_weights @ C.T, V])  # the old V fills in if genes are too few
            V[:] = orthonormal_basis(candidates[:rank].T).T
            W[:] = solve(factor, V @ C)
        else:
            V[:] = directions
            np.matmul(directions, B, out=W)
        return 1

    return gram.run_em(W, V, m_step, tolerance)


def ridge_by_component(gram: GramProblem, W: np.ndarray, V: np.ndarray, penalty: float, tolerance: float) -> int:
    """Refit each component on the genes that it has in W, in turn with V steps."""
    supports = [np.flatnonzero(loadings) for loadings in W]
    factors = [cholesky(gram.G[np.ix_(genes, genes)], penalty) for genes in supports]

    def m_step(C: np.ndarray, _: float) -> int:
        B = np.zeros((*W.shape, len(C)))
        for c, (genes, factor) in enumerate(zip(supports, factors, strict=True)):
            B[c, genes] = solve(factor, C[:, genes]).T
        return 1 if alternate_components(B, C, W, V) else MAX_SWEEPS

    return gram.run_em(W, V, m_step, tolerance)


def cholesky(G: np.ndarray, penalty: float) -> np.ndarray:
    """Return the lower factor of G + λI. Where rounding makes that indefinite, λ is raised just enough."""
    while True:
        shifted = G.copy()  # symmetric, so its transpose is the same matrix in LAPACK's order
        shifted.ravel()[:: len(G) + 1] += penalty
        factor, failed = lapack.dpotrf(shifted.T, lower=True, clean=False, overwrite_a=True)
        if not failed:
            return factor
        penalty = max(10 * penalty, np.finfo(float).eps * G.trace(), np.finfo(float).tiny)
        if not np.isfinite(penalty):
            raise FloatingPointError("The genes' covariances overflow. Rescale the genes.")


def solve(factor: np.ndarray, C: np.ndarray) -> np.ndarray:
    """Return the ridge coefficients B, as responses x genes, from the `cholesky` factor."""
    return lapack.dpotrs(factor, C.T, lower=True)[0].T if C.size else C


def triangular_factor(A: np.ndarray) -> np.ndarray:
    """Return the R of a thin QR decomposition."""
    n_columns = A.shape[1]
    return np.triu(lapack.dgeqrt(min(QR_BLOCK, n_columns), A)[0][:n_columns])


def orthonormal_basis(A: np.ndarray) -> np.ndarray:
    """Return the Q of a thin QR decomposition. A is overwritten."""
    reflectors, scales, *_ = lapack.dgeqrf(A, overwrite_a=True)
    return lapack.dorgqr(reflectors, scales, overwrite_a=True)[0]


def leading_eigenvectors(S: np.ndarray, count: int) -> np.ndarray:
    """Return those of a symmetric S as rows, weakest first. S is overwritten."""
    _, vectors, *_ = lapack.dsyevr(S.T, range="I", il=len(S) - count + 1, iu=len(S), overwrite_a=True)
    return vectors.T


@kernel
def alternate_components(B: np.ndarray, C: np.ndarray, W: np.ndarray, V: np.ndarray) -> bool:
    """Alternate the ridge steps W[c] = B[c] V[c] with V steps, and report convergence."""
    rank, n_responses = V.shape
    WC = np.empty(V.shape)
    previous = np.empty(V.shape)
    singular_vectors = np.eye(rank)
    squared_change = np.inf
    for _ in range(MAX_SWEEPS):
        for c in range(rank):
            dots(V[c : c + 1], B[c], W[c : c + 1])
        if squared_change < rank * V_TOLERANCE**2:
            return True

        assign(previous, V)
        dots(W, C, WC)
        procrustes(WC, V, singular_vectors)
        squared_change = 0.0
        for c in range(rank):
            for j in range(n_responses):
                squared_change += (V[c, j] - previous[c, j]) ** 2
    return False
