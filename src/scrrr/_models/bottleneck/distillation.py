"""From selected genes to a fit: the teacher predicts the responses, and the network learns those predictions."""

from dataclasses import dataclass

import numpy as np

from ..._matrix.covariates import covariate_precision
from ..._matrix.moments import Moments
from ..._matrix.responses import standardise_responses
from ..solver.directions import leading_directions
from .fit import BottleneckFit
from .network import DECODER_GAIN, ENCODER_GAIN, N_UNITS, Half, Network, train
from .teacher import Cells, fit_teacher


@dataclass(frozen=True)
class Effort:
    """How much work a fit gets."""

    n_landmarks: int
    n_steps: int
    n_student_cells: int
    """The teacher learns from all cells. Its predictions have no noise, so the network needs only so many."""


FULL = Effort(n_landmarks=256, n_steps=300, n_student_cells=4096)
"""More of any of them predicted M1 no better, and CITE-seq only a little."""

QUICK = Effort(n_landmarks=64, n_steps=30, n_student_cells=512)
"""For a test statistic, which need only be computed alike for the data and for each permutation."""

RESOLUTION = 2**-10
"""The network's data is rounded to this many standard deviations. Its training would blow up mere rounding errors,
such as those between a sparse and a dense matrix, into visibly different weights."""

START_RIDGE = 1e-3
"""Lets the linear start cope with duplicate genes, and with more genes than cells."""

FLAT = 1e-6
"""A score whose standard deviation is below this is not scaled up. It carries nothing."""


def distil(
    moments: Moments, genes: np.ndarray, ridge: float, *, rank: int, linear_encoder: bool, seed: int, effort: Effort
) -> BottleneckFit:
    """Fit the network among some genes, whose linear effects are best estimated with that `ridge`."""
    in_sample = moments.weights > 0
    Y = np.where(np.isnan(moments.problem.Y), np.nan, moments.Y)
    sample = Cells(
        moments.standardised(in_sample, genes), Y[in_sample], moments.problem.Z[in_sample], moments.weights[in_sample]
    )
    shares = sample.weights / moments.n
    n_responses = Y.shape[1]

    # The constants hold for unit variances, which the data has only with `scale`.
    gene_sd = np.sqrt(moments.x_variance[genes])
    response_sd = np.sqrt(moments.y_squares.mean())
    rng = np.random.default_rng(seed)
    cells = Cells(_rounded(sample.X / gene_sd), sample.Y / response_sd, sample.Z, sample.weights)
    # Evenly spaced cells along a random direction are a fair sample, and the same whatever the cells' order.
    cells = cells.take(np.argsort(cells.X @ rng.normal(size=len(genes))))

    teacher = fit_teacher(cells, ridge / gene_sd**2, effort.n_landmarks)
    cells = cells.thinned(effort.n_student_cells)
    targets = teacher.predict(cells.X)
    # Each response is centred over the cells that have it.
    entry_weights = ~np.isnan(cells.Y) * cells.weights[:, None]
    targets -= (entry_weights * targets).sum(axis=0) / np.maximum(entry_weights.sum(axis=0), 1)
    targets = _rounded(targets)
    start = _linear_start(cells, targets, rank, 0 if linear_encoder else N_UNITS, rng)
    network = train(start, cells.X, targets, entry_weights, n_steps=effort.n_steps)

    encoder = network.encoder.preceded_by(np.diag(1 / gene_sd), np.zeros(len(genes)))
    decoder = network.decoder.followed_by(np.diag(response_sd * (moments.y_squares > 0)), np.zeros(n_responses))
    network, V = _in_principal_axes(Network(encoder, decoder), sample.X, shares)
    W = network.encoder.mean_slopes(sample.X, shares)
    diagnostics = {"kernel_penalty": teacher.kernel_penalty}
    return BottleneckFit(genes, network, W, V, _offsets(network, sample, moments), diagnostics=diagnostics)


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.round(values / RESOLUTION) * RESOLUTION


def _linear_start(
    cells: Cells, targets: np.ndarray, rank: int, n_encoder_units: int, rng: np.random.Generator
) -> Network:
    """Return the reduced-rank regression of the targets, with scores of unit variance, as a network."""
    weighted = cells.X * (cells.weights / cells.weights.sum())[:, None]
    gram = weighted.T @ cells.X
    cross = weighted.T @ targets
    shifted = gram + START_RIDGE * np.eye(len(gram))
    coef = np.linalg.solve(shifted, cross)
    V = leading_directions(coef.T @ np.linalg.cholesky(shifted), rank)
    W = V @ coef.T
    sd = np.maximum(np.sqrt(np.abs(np.vecdot(W @ gram, W))), FLAT)
    encoder = Half.starting_at(W / sd[:, None], n_encoder_units, ENCODER_GAIN, rng)
    return Network(encoder, Half.starting_at(V.T * sd, N_UNITS, DECODER_GAIN, rng))


def _in_principal_axes(network: Network, X: np.ndarray, shares: np.ndarray) -> tuple[Network, np.ndarray]:
    """Return the same map with uncorrelated scores of unit variance, ordered by their linear effect, and V.

    The rows of V are the directions of those effects among the responses, as in reduced-rank regression.
    """
    scores = network.encoder(X)
    mean = shares @ scores
    centred = scores - mean
    variances, axes = np.linalg.eigh(centred.T * shares @ centred)
    sd = np.sqrt(np.maximum(variances, FLAT**2))
    effects = (centred @ axes / sd).T * shares @ network.decoder(scores)
    rotation, _, V = np.linalg.svd(effects, full_matrices=False)
    signs = np.sign(V[np.arange(len(V)), np.abs(V).argmax(axis=1)])
    rotation *= signs

    to_new = (axes / sd @ rotation).T
    to_old = axes * sd @ rotation
    encoder = network.encoder.followed_by(to_new, -to_new @ mean)
    return Network(encoder, network.decoder.preceded_by(to_old, mean)), V * signs[:, None]


def _offsets(network: Network, sample: Cells, moments: Moments) -> np.ndarray | None:
    """Regress what the network leaves on the covariates.

    The genes are uncorrelated with the covariates, but a curved function of them need not be.
    """
    if sample.Z.shape[1] == 1:
        return None
    residuals = sample.Y - network.decoder(network.encoder(sample.X))
    missing = np.isnan(residuals)
    shares = sample.weights / moments.n
    precision = covariate_precision(sample.Z.T * shares @ sample.Z, sample.Z.min(axis=0))
    regression = standardise_responses(
        residuals, missing if missing.any() else None, sample.Z, shares, precision, scale=None, variance=None
    )
    return regression.scaling.effect.T
