"""Sparse reduced-rank regression, bibiplots and projection pursuit for single-cell data."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, get, pl, pp, tl
    from ._estimator import SparseRRR

__all__ = ["SparseRRR", "datasets", "get", "pl", "pp", "tl"]
__version__ = version("scrrr")


def __getattr__(name: str) -> Any:
    # numba, matplotlib and scikit-learn are slow to import, so each part loads when it is first used.
    if name == "SparseRRR":
        return import_module("._estimator", __name__).SparseRRR
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
