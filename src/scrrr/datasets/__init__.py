"""Simulated and published Patch-seq data."""

from ._simulate import simulate_patchseq

__all__ = ["simulate_patchseq"]
