"""Large sparse data with planted genes."""

import numpy as np
from scipy import sparse

from tests.samples import as_mudata

N_PLANTED = 20


def planted(p):
    return np.arange(N_PLANTED) * (p // N_PLANTED)


def atlas_arrays(n, p, q=30, filled=0.02, seed=0):
    """Float32 CSR cells, and responses that depend on the planted genes at rank 2."""
    rng, per_cell = np.random.default_rng(seed), int(p * filled)
    stride = p // per_cell
    indices = rng.integers(stride, size=(n, per_cell), dtype=np.int32) + np.arange(per_cell, dtype=np.int32) * stride
    values = 0.5 + rng.standard_exponential(indices.size, dtype=np.float32)
    X = sparse.csr_matrix((values, indices.ravel(), np.arange(n + 1) * per_cell), shape=(n, p))
    angles = np.arange(N_PLANTED) * 2.4
    effects = np.c_[np.cos(angles), np.sin(angles)] @ np.random.default_rng(0).normal(size=(2, q))
    return X, X[:, planted(p)] @ effects + rng.normal(size=(n, q))


def atlas(*shape, **options):
    return as_mudata(*atlas_arrays(*shape, **options))
