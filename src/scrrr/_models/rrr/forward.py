"""Forward selection: genes enter one at a time, each the one that most lowers the loss of ridge RRR.

The selected genes S are made orthonormal under G + ρI by a Cholesky factor L, which grows by a row per step.
The best model of rank r on S then has the r leading right singular vectors of L⁻¹C[S] as its V. A step needs one
new row of G, and gives every other gene's gain along that V at once.
"""

from functools import partial

import numpy as np
from scipy.linalg import lapack  # its wrappers' checks would take longer than a step does

from ..._matrix.missing import predict
from ..._matrix.moments import Moments
from ..._utils.memory import require_memory
from ..linear import LinearFit
from ..solver.gram import GramProblem
from .calibration import calibrated_ridge
from .refit import ridge_fit
from .ridge import leading_eigenvectors, orthonormal_basis, ridge_rrr

type GramRows = dict[int, np.ndarray]
"""The rows of G that have been computed, by gene."""

PILOT_GENES = 10
"""The size of the first selection, which measures the noise. It is fixed, so that a longer list extends a shorter."""

PILOT_RIDGE = 1.0
"""The ridge of that selection, as a share of the genes' variance. It is safe for a few dozen cells."""

SELECTION_FACTOR = 6.0
"""Selecting takes this many times the ridge of the pilot's refit. With less, small data sets pick genes that only
cancel each other's noise."""

COLLINEAR = 1e-8
"""A gene with less than this share of its variance left is a combination of the selected ones, up to rounding."""

TIE = 1e-9
"""Gains that agree to this share are equal but for rounding. The first such gene enters, however X is stored."""

FILLING_TOLERANCE = 1e-3
"""How exactly missing responses are predicted between steps, relative to the largest covariance."""

FEW_GAPS = 0.02
"""If no response lacks more than this share of the cells, gaps are only predicted anew when the genes have doubled."""

FORECAST_CANDIDATES = 256
FORECAST_STEPS = 32
"""On large data, so many steps are rehearsed among so many genes. Their Gram matrix costs about as much as a pass."""

ROWS_PER_PASS = 8
"""Rows of G that a pass over small data fetches for the genes that may enter next. They cost twice as much as one."""


def forward_selection(moments: Moments, rank: int, n_genes: int, ridge: float | None = None) -> np.ndarray:
    """Return the positions of `n_genes` genes in their order of entry, or of fewer if no other adds anything.

    `ridge` is added to the diagonal of G, which is 1 for scaled genes. By default it follows from the noise.
    """
    what = f"Forward selection of {n_genes:,} among {len(moments.usable):,} genes"
    require_memory(48 * n_genes * len(moments.usable), what, "Pass fewer `n_genes`, or fewer genes with `mask_var`.")
    if not moments.C.any():
        return np.zeros(0, dtype=np.int64)
    rows: GramRows = {}
    if ridge is None:
        pilot = _select(moments, rank, PILOT_GENES, _pilot_ridge(moments), rows)
        gram = GramProblem(_gram_among(pilot, rows), moments.C.take(pilot, axis=1))
        ridge = SELECTION_FACTOR * calibrated_ridge(moments, rank, gram)
    return _select(moments, rank, n_genes, ridge, rows)


def pilot_fit(moments: Moments, rank: int, n_genes: int, rows: GramRows) -> LinearFit:
    """Return a quick and cautious fit, whose residuals show how well cells and responses can be predicted."""
    genes = _select(moments, rank, n_genes, _pilot_ridge(moments), rows)
    return ridge_fit(moments, genes, rank, partial(calibrated_ridge, moments, rank))


def _pilot_ridge(moments: Moments) -> float:
    return PILOT_RIDGE * moments.x_variance[moments.usable].sum() / max(moments.usable.sum(), 1)


class _Factorisation:
    """The Cholesky factor of G + ρI among the selected genes, with a column for every other gene too."""

    def __init__(self, variance: np.ndarray, ridge: float, most: int) -> None:
        self.genes: list[int] = []
        self.ridge = ridge
        self._variance = variance
        self._rows = np.empty((most, len(variance)))
        self._unexplained = variance + ridge
        self._free = variance > 0

    def add(self, gene: int, covariances: np.ndarray) -> None:
        """Select a gene, given its row of G."""
        earlier = self._rows[: len(self.genes)]
        row = covariances - earlier[:, gene] @ earlier
        row[gene] += self.ridge
        row /= np.sqrt(self._unexplained[gene])
        self._rows[len(self.genes)] = row
        self.genes.append(gene)
        self._unexplained -= row**2
        self._free &= self._unexplained > COLLINEAR * self._variance
        self._free[gene] = False

    def gains(self, C: np.ndarray, rank: int) -> np.ndarray:
        """Return by how much each gene would lower the loss. Until V has all its rows, every direction counts."""
        rows = self._rows[: len(self.genes)]
        if self.genes:
            effects, _ = lapack.dtrtrs(rows.take(self.genes, axis=1).T, C.take(self.genes, axis=1).T, lower=True)
            if len(self.genes) >= rank:
                V = _right_singular_vectors(effects, rank)
                C = V @ C
                effects = effects @ V.T
            C = C - effects.T @ rows
        squares = np.einsum("ji,ji->i", C, C)
        return np.divide(squares, self._unexplained, where=self._free, out=np.zeros(len(squares)))


def _right_singular_vectors(A: np.ndarray, count: int) -> np.ndarray:
    """Return the leading ones as rows, from the smaller of AᵀA and AAᵀ. That is several times quicker than an SVD."""
    if A.shape[1] <= len(A):
        return leading_eigenvectors(A.T @ A, count)
    strongest_first = leading_eigenvectors(A @ A.T, count)[::-1]
    return orthonormal_basis((strongest_first @ A).T).T


def _select(moments: Moments, rank: int, n_genes: int, ridge: float, rows: GramRows) -> np.ndarray:
    """Take the steps, and add to `rows` those that they need."""
    factorisation = _Factorisation(moments.x_variance * moments.usable, ridge, n_genes)
    C = moments.C
    has_gaps = moments.incomplete.any()
    many_gaps = moments.responses.observed.min() < 1 - FEW_GAPS
    for step in range(n_genes):
        has_doubled = step.bit_count() == 1
        if step and has_gaps and (many_gaps or has_doubled):
            C = _filled(moments, rank, np.array(factorisation.genes), ridge, rows)
        gains = factorisation.gains(C, rank)
        if not gains.any():
            break
        gene = _best(gains)
        if gene not in rows:
            n_left = min(n_genes - step, len(gains))
            if moments.problem.X.small:
                n_ahead = min(n_left, ROWS_PER_PASS)
                likely = np.argpartition(-gains, n_ahead - 1)[:n_ahead].tolist()
            else:
                likely = _forecast(moments, C, rank, factorisation, gains, min(n_left, FORECAST_STEPS))
            new = sorted({gene, *likely} - rows.keys())
            rows.update(zip(new, moments.gram_rows(np.array(new)), strict=True))
        factorisation.add(gene, rows[gene])
    return np.array(factorisation.genes, dtype=np.int64)


def _best(gains: np.ndarray) -> int:
    return int(np.argmax(gains >= (1 - TIE) * gains.max()))


def _gram_among(genes: np.ndarray, rows: GramRows) -> np.ndarray:
    return np.array([rows[gene][genes] for gene in genes.tolist()])


def _forecast(
    moments: Moments, C: np.ndarray, rank: int, so_far: _Factorisation, gains: np.ndarray, n_steps: int
) -> list[int]:
    """Guess the next genes from the most promising ones, so that one pass over large data serves several steps."""
    candidates = np.union1d(np.argsort(-gains)[:FORECAST_CANDIDATES], np.array(so_far.genes, dtype=np.int64))
    G = moments.gram(candidates)
    C = C[:, candidates]
    rehearsal = _Factorisation(G.diagonal().copy(), so_far.ridge, len(so_far.genes) + n_steps)
    for position in np.searchsorted(candidates, so_far.genes).tolist():
        rehearsal.add(position, G[position])
    for _ in range(n_steps):
        gains = rehearsal.gains(C, rank)
        if gains.any():
            position = _best(gains)
            rehearsal.add(position, G[position])
    return candidates[rehearsal.genes].tolist()


def _filled(moments: Moments, rank: int, genes: np.ndarray, ridge: float, rows: GramRows) -> np.ndarray:
    """Return C over all genes, with the missing responses predicted by the selected ones."""
    gaps = moments.gaps(genes)
    assert gaps is not None
    gram = GramProblem(_gram_among(genes, rows), moments.C.take(genes, axis=1), gaps)
    W = np.zeros((rank, len(genes)))
    V = np.eye(rank, len(gram.C))
    ridge_rrr(gram, W, V, ridge, FILLING_TOLERANCE * moments.strongest, relaxed=False)

    predictions, _ = predict(gaps, W, V)
    root_weights = gaps.Z[gaps.cell, 0]
    filling = np.zeros(moments.problem.Y.shape)
    filling[np.flatnonzero(moments.incomplete)[gaps.cell], gaps.response] = predictions / root_weights
    return moments.C + moments.covariances_with(filling)
