"""Stored results as labelled tables."""

from ._tables import coefficients, genes, responses

__all__ = ["coefficients", "genes", "responses"]
