"""The stored entries of a dense or a sparse block, cell by cell, so that one kernel serves both."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from .._matrix.matrix import Block
from .._utils.compilation import kernel


class Entries(NamedTuple):
    """A block in CSR form, with no copy of values that are already floats in that order."""

    values: np.ndarray
    starts: np.ndarray
    """Where each cell's entries begin, and where the last one's end."""
    genes: np.ndarray | None
    """Each entry's gene. A dense block has them all, in order."""

    @classmethod
    def of(cls, block: Block) -> Self:
        """View a dense or CSR block."""
        if sparse.issparse(block):
            return cls(as_floats(block.data), block.indptr.astype(np.int64), block.indices)
        n_cells, n_genes = block.shape
        return cls(as_floats(block).ravel(), np.arange(n_cells + 1) * n_genes, None)

    def depths(self) -> np.ndarray:
        """Return each cell's sum, in double precision."""
        return _depths(self.values, self.starts)


def as_floats(values: np.ndarray) -> np.ndarray:
    """Return values in the form that the kernels take: contiguous, and in single or double precision."""
    return np.ascontiguousarray(values, dtype=values.dtype if values.dtype in (np.float32, np.float64) else np.float64)


@kernel
def _depths(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    depths = np.empty(len(starts) - 1)
    for cell in range(len(depths)):
        depth = 0.0
        for entry in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            depth += values[entry]
        depths[cell] = depth
    return depths
