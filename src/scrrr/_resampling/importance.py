"""How much a fit's predictions of held-out cells rest on each of its genes.

The loadings of a linear fit say that. For any other, a gene's importance is the held-out R² that is lost when the
gene's values are replaced by those of other cells. Genes that share their information also share their importance.
"""

import numpy as np

from .._matrix.moments import Moments
from .._models.protocols import Fit
from .._models.scoring import predictions
from .._utils.positions import mask_of

MIN_DRAWS = 500
"""Few test cells each get several replacements, so that a fold has about this many for each gene."""

MAX_TEST_CELLS = 1000
"""More are represented by so many, evenly spaced."""


def added_errors(moments: Moments, fit: Fit, tested: np.ndarray) -> np.ndarray:
    """Return, for each of the fit's genes, by how much replacing it raises the tested cells' sum of squared errors.

    `moments` are those of the training cells, which also give the replacements, so that one tested cell is enough.
    """
    problem = moments.problem
    rng = np.random.default_rng(0)
    test = np.flatnonzero(tested)
    n_kept = min(len(test), MAX_TEST_CELLS)
    n_copies = -(-MIN_DRAWS // n_kept)
    rows = np.tile(test[np.arange(n_kept) * len(test) // n_kept], n_copies)
    donors = rng.choice(len(tested), size=len(rows), p=moments.weights / moments.n)

    cells, places = np.unique(np.concatenate([rows, donors]), return_inverse=True)
    needed = mask_of(cells, len(tested))
    X, replacements = np.split(moments.standardised(needed, fit.genes)[places], 2)
    Z = problem.Z[rows]
    Y = moments.y.standardise(problem.Y[rows], Z)

    def squared_error(values: np.ndarray) -> float:
        return np.nansum((Y - predictions(fit, fit.transform(values), Z)) ** 2)

    errors = np.empty(len(fit.genes))
    for gene in range(len(fit.genes)):
        replaced = X.copy()
        replaced[:, gene] = replacements[:, gene]
        errors[gene] = squared_error(replaced)
    return (errors - squared_error(X)) * len(test) / len(rows)
