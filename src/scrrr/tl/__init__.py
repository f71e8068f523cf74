"""Tools: fits and resampling, stored in the data object."""

from ._bootstrap import bootstrap
from ._cross_validate import cross_validate
from ._permutation_test import permutation_test
from ._project import project
from ._sparse_cca import sparse_cca
from ._sparse_rrr import sparse_rrr

__all__ = ["bootstrap", "cross_validate", "permutation_test", "project", "sparse_cca", "sparse_rrr"]
