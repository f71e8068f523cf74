"""A fingerprint of the data behind a fit.

It has three numbers for each candidate gene and each response: the mean, the standard deviation, and the summed
covariances with the other side. The fit has taken these already, so they cost no pass over the data. They do not
depend on the order of cells or variables, nor on how the matrix is stored, and they change with the values, with the
covariates and with the pairing of the cells.
"""

import numpy as np
import pandas as pd

from .._matrix.moments import Moments

type Fingerprint = dict[str, np.ndarray]

TOLERANCE = 1e-5
"""In standard deviations. Single precision stays well within this, and no change below it alters a fit."""

SINGLE_PRECISION = 2e-7
"""How far saving in single precision can move a mean, relative to its size."""


def fingerprint(moments: Moments) -> Fingerprint:
    """Return variables x (mean, standard deviation, mean correlation with the other side), for both sides."""
    x_sd = np.sqrt(np.where(moments.usable, moments.x_variance, 0))
    y_sd = np.sqrt(moments.y_squares)
    x_inverse = np.divide(1, x_sd, where=x_sd > 0, out=np.zeros_like(x_sd))
    y_inverse = np.divide(1, y_sd, where=y_sd > 0, out=np.zeros_like(y_sd))
    with_responses = y_inverse @ moments.C * x_inverse / len(y_sd)
    with_genes = moments.C @ x_inverse * y_inverse / len(x_sd)
    return {
        "genes": np.column_stack([moments.x_mean, x_sd * moments.x.scale, with_responses]),
        "responses": np.column_stack([moments.y.effect[0], y_sd * moments.y.scale, with_genes]),
    }


def matched(then_names: pd.Index, then: np.ndarray, now_names: pd.Index, now: np.ndarray) -> np.ndarray:
    """Return the position now of each variable then. Of several with its name, it is the one most like it."""
    if now_names.is_unique:
        return now_names.get_indexer(then_names)
    single = np.flatnonzero(~now_names.duplicated(keep=False))
    positions = np.append(single, -1)[now_names[single].get_indexer(then_names)]
    for row in np.flatnonzero(positions < 0):
        namesakes = np.flatnonzero(now_names == then_names[row])
        free = namesakes[~np.isin(namesakes, positions)]
        options = free if len(free) else namesakes
        positions[row] = options[np.abs(now[options] - then[row]).sum(axis=1).argmin()]
    return positions


def changed(then: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the variables whose values differ, and of those whose link to the other side does."""
    mean, sd, _ = then.T
    slack = TOLERANCE * sd + SINGLE_PRECISION * np.abs(mean)
    difference = np.abs(now - then)
    in_values = (difference[:, :2] > slack[:, None]).any(axis=1)
    in_link = difference[:, 2] * sd > slack
    return in_values, in_link
