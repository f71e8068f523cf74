"""Plots of stored results."""

from ._bibiplot import bibiplot
from ._biplot import biplot
from ._coefficients import coefficients
from ._cross_validation import cross_validation
from ._loadings import loadings
from ._path import path
from ._prediction import prediction
from ._stability import stability

__all__ = [
    "bibiplot",
    "biplot",
    "coefficients",
    "cross_validation",
    "loadings",
    "path",
    "prediction",
    "stability",
]
