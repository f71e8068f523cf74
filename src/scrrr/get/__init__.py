"""Stored results as labelled tables."""

from ._prediction import prediction
from ._tables import coefficients, genes, responses

__all__ = ["coefficients", "genes", "prediction", "responses"]
