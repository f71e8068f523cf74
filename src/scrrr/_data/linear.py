"""Applying a stored linear map to cells."""

from functools import partial
from typing import Any

import numpy as np

from .._core.matrix import Block, Matrix


def linear_scores(source: Any, columns: np.ndarray, weights: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return `(source[:, columns] − mean) @ weights`, in one pass."""
    return Matrix(source).stack(partial(_product, columns, weights)) - mean @ weights


def _product(columns: np.ndarray, weights: np.ndarray, block: Block) -> np.ndarray:
    return np.asarray(block[:, columns] @ weights, dtype=np.float64)
