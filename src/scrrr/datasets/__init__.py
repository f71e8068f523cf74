"""Simulated and published Patch-seq data."""

from ._download import published_files
from ._fuzik2016 import fuzik2016
from ._scala2020 import scala2020, scala2020_phys_temp
from ._simulate import simulate_patchseq

__all__ = ["fuzik2016", "published_files", "scala2020", "scala2020_phys_temp", "simulate_patchseq"]
