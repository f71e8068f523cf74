"""Two ways to name some cells or variables: by their positions, and by a mask."""

import numpy as np


def mask_of(positions: np.ndarray, length: int) -> np.ndarray:
    """Return a mask that is true at the `positions`, which may repeat."""
    mask = np.zeros(length, dtype=bool)
    mask[positions] = True
    return mask
