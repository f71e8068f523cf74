"""Preprocessing: from tables and counts to data that is ready to fit."""

from ._pair import pair
from ._recipe_patchseq import recipe_patchseq
from ._select_genes import select_genes

__all__ = ["pair", "recipe_patchseq", "select_genes"]
