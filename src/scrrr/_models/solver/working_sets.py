"""The solver's middle loop: descend on the few genes that matter, until no other violates the KKT conditions."""

from functools import partial

import numpy as np

from ..._matrix.kernels import nonzero_columns, sparse_product
from ..._utils.compilation import inner, kernel
from .descent import MAX_SWEEPS, SolverOptions, descend
from .gram import GramProblem
from .optimality import dual_norms, gradient_norms, is_rank_deficient

NEAR_VIOLATION = 0.98
"""A gene joins the working set from this share of l1 on, as it may well violate the conditions after the descent."""

GROWTH = 1.25
NEWCOMERS = 20
"""A working set has at most `GROWTH` times the selected genes and so many more. Most weak violators never enter."""

THRESHOLD_STEP = 0.2
THRESHOLD_STEPS = 19
"""To meet that limit, the threshold moves this share of the way to the worst violator, at most so many times."""

TRIAL_TOLERANCE = 0.1
TRIAL_GENES = 50
"""A first working set of more genes is solved only to this share of l1, which shows the genes it lacks or can spare."""

SEED = 1e-7
"""The size of the loadings that turn a spare row of V towards a gene. Any will do that outweighs V's inertia."""


@kernel
def descend_on_working_sets(
    G: np.ndarray, C: np.ndarray, W: np.ndarray, V: np.ndarray, norms: np.ndarray, options: SolverOptions
) -> tuple[int, np.ndarray]:
    """Minimise in place, from the gradient `norms` at or near the start. Return the sweeps and the final norms."""
    trial = SolverOptions(options.penalty, TRIAL_TOLERANCE * options.penalty.l1, options.update_v)
    sweeps = 0
    descended = False
    while sweeps < MAX_SWEEPS:
        genes = next_working_set(W, norms, options, descended)
        if not len(genes):
            break
        descended = sweeps > 0 or len(genes) <= TRIAL_GENES or trial.tolerance <= options.tolerance
        part_G = np.empty((len(genes), len(genes)))
        for i in range(len(genes)):
            row = G[genes[i]]
            for j in range(len(genes)):
                part_G[i, j] = row[np.uint64(genes[j])]  # an unsigned index spares the check for negative ones
        part_W = _columns(W, genes)

        sweeps += descend(part_G, _columns(C, genes), part_W, V, options if descended else trial)
        for c in range(len(W)):
            for i in range(len(genes)):
                W[c, genes[i]] = part_W[c, i]
        norms = gradient_norms(G, C, W, V, options)
    return sweeps, norms


def descend_with_em(
    gram: GramProblem, W: np.ndarray, V: np.ndarray, norms: np.ndarray, options: SolverOptions
) -> tuple[int, np.ndarray]:
    """Do the same for missing responses. EM runs within each working set, where an E step is cheap."""
    sweeps = 0
    while sweeps < MAX_SWEEPS:
        genes = next_working_set(W, norms, options, sweeps > 0)
        if not len(genes):
            break
        part = gram.among(genes)
        part_W = W.take(genes, axis=1)

        sweeps += part.run_em(part_W, V, partial(_m_step, part.G, part_W, V, options), options.tolerance)
        W[:, genes] = part_W
        norms = norms_at(gram, W, V, options, part.filled_scores(part_W, V))
    return sweeps, norms


def _m_step(
    G: np.ndarray, W: np.ndarray, V: np.ndarray, options: SolverOptions, C: np.ndarray, tolerance: float
) -> int:
    return descend(G, C, W, V, SolverOptions(options.penalty, tolerance, options.update_v))


def norms_at(
    gram: GramProblem, W: np.ndarray, V: np.ndarray, options: SolverOptions, filled_scores: np.ndarray | None = None
) -> np.ndarray:
    """Return the norm of each gene's gradient. `filled_scores` are those of `gram`, if the caller has them at hand."""
    if gram.gaps is None or is_rank_deficient(W, options):
        return gradient_norms(gram.G, gram.filled(W, V), W, V, options)
    # Only CV counts, and that is cheaper to fill than C.
    if filled_scores is None:
        filled_scores = gram.filled_scores(W, V)
    CV = V @ gram.C + sparse_product(filled_scores, gram.gaps.X)
    return dual_norms(sparse_product(W, gram.G) - CV, options.penalty)


@kernel
def next_working_set(W: np.ndarray, norms: np.ndarray, options: SolverOptions, descended: bool) -> np.ndarray:
    """Return the selected genes and the strongest others, or none if the minimum is reached.

    It is reached if the solver has `descended` on the selected genes, and no other violates the KKT conditions.
    If one does and W is rank-deficient, that gene gets tiny loadings in place.
    """
    selected = nonzero_columns(W)
    priority = np.empty(len(norms))
    for gene in range(len(norms)):
        priority[gene] = norms[gene]
    for gene in selected:
        priority[gene] = np.inf

    threshold = NEAR_VIOLATION * options.penalty.l1
    genes = np.empty(len(priority), np.int64)
    for gene in range(len(genes)):
        genes[gene] = gene
    genes = _above(genes, priority, threshold)

    violator = 0
    largest = 0.0
    for gene in genes:
        if largest < priority[gene] < np.inf:
            violator = gene
            largest = priority[gene]
    violated = largest > options.penalty.l1 + options.tolerance
    if descended and not violated:
        return selected[:0]
    if violated and is_rank_deficient(W, options):
        for c in range(len(W)):  # cosines, so that the loadings lie outside the span of the other genes'
            W[c, violator] = SEED * np.cos((1 + c) * (1 + len(selected)))

    for _ in range(THRESHOLD_STEPS):
        if len(genes) <= GROWTH * len(selected) + NEWCOMERS:
            break
        threshold += THRESHOLD_STEP * (largest - threshold)
        genes = _above(genes, priority, threshold)
    return genes


@inner
def _above(genes: np.ndarray, priority: np.ndarray, threshold: float) -> np.ndarray:
    """Keep the genes whose priority is above the threshold, in place."""
    count = np.uint64(0)
    for gene in genes:
        genes[count] = gene
        count += np.uint64(priority[np.uint64(gene)] > threshold)
    return genes[:count]


@inner
def _columns(A: np.ndarray, genes: np.ndarray) -> np.ndarray:
    part = np.empty((len(A), len(genes)))
    for row in range(len(A)):
        for i in range(len(genes)):
            part[row, i] = A[row, np.uint64(genes[i])]
    return part
