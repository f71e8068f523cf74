"""The paper's alternation with its W step on glmnet, for users who must match that library."""

import numpy as np

from ..._matrix.moments import Moments
from ..._utils.memory import require_memory
from ..solver.descent import MAX_SWEEPS, SolverOptions
from ..solver.minimise import MAX_ALTERNATIONS, Solution
from ..solver.procrustes import v_step

ERROR_TOLERANCE = 1e-6
"""The paper stops when the share of the variance that is unexplained changes by less."""


def glmnet_alternation(moments: Moments, V: np.ndarray, options: SolverOptions) -> tuple[np.ndarray, Solution]:
    """Return the selected genes and the solution among them, under the paper's stopping rule."""
    try:
        from glmnet import MultiGaussNet
    except ImportError as cause:
        install = "`pip install glmstar`, which is scrrr's `glmnet` extra"
        raise ImportError(f'`solver="glmnet"` needs glmnet for Python. Install it with {install}.') from cause
    if moments.incomplete.any():
        raise ValueError('glmnet cannot fit missing responses. Pass `missing="drop"` or `solver="native"`.')

    cells = moments.weights > 0
    genes = np.flatnonzero(moments.usable)
    require_memory(32 * int(cells.sum()) * len(genes), "glmnet's dense copies of X", 'Pass `solver="native"`.')
    root_weights = np.sqrt(moments.weights[cells] * cells.sum() / moments.n)[:, None]
    X = np.asfortranarray(moments.standardised(cells, genes) * root_weights)
    Y = moments.Y[cells] * root_weights
    strength = options.penalty.l1 + options.penalty.l2
    l1_ratio = options.penalty.l1 / strength

    def w_step(target: np.ndarray) -> np.ndarray:
        # A second response of zeros changes no row norm, and keeps one response in this family.
        padded = np.column_stack([target, np.zeros(len(target))]) if target.shape[1] == 1 else target
        net = MultiGaussNet(alpha=l1_ratio, lambda_values=np.array([strength]), standardize=False, fit_intercept=False)
        return net.fit(X, padded).coefs_[-1].T[: target.shape[1]]

    n_problems = 1 if options.penalty.rotates() else len(V)  # an element-wise penalty separates by component
    previous_error = np.inf
    n_iter = MAX_SWEEPS
    for alternation in range(1, MAX_ALTERNATIONS + 1):
        W = np.vstack([w_step(target) for target in np.hsplit(Y @ V.T, n_problems)])
        V = v_step(moments.C[:, genes], W, V)
        error = ((Y - X @ W.T @ V) ** 2).sum() / (Y**2).sum()
        if abs(previous_error - error) < ERROR_TOLERANCE:
            n_iter = alternation
            break
        previous_error = error

    selected = np.flatnonzero(W.any(axis=0))
    return genes[selected], Solution(W.take(selected, axis=1), V, options, n_iter)
