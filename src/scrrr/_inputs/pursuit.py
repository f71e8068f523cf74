"""The arguments of projection pursuit: from an AnnData to a checked index, components to search, and a null."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from .._matrix.matrix import Matrix, in_memory
from .._matrix.moments import Moments
from .._models.pursuit.components import CELLS_PER_PC, MAX_AUTOMATIC_PCS, Components, principal_components
from .._models.pursuit.index import ProjectionIndex, Search, WhitenedPCs
from .._models.pursuit.null import Null, Strata, detected_genes
from .._models.pursuit.search import INDICES, Pursuit
from .._models.pursuit.simple import Discriminant, Function, LiquidAssociation
from .._preprocessing.keys import COUNTS
from .._utils.arguments import whole_number
from .._utils.memory import require_memory
from .._utils.messages import check_choice, listing, warn
from .access import layer_of, obs_column
from .paired import checked_moments

MIN_CELLS = 4
"""Fewer have no shape to speak of."""

MAX_STREAMED_GENES = 8192
"""Data that is not in memory needs the covariances of all pairs of genes, which then take 512 MiB."""

Index = str | ProjectionIndex | Callable[[np.ndarray], tuple[float, np.ndarray]]


def checked_index(
    index: Index, n_comps: int, data: AnnData | MuData, cells: pd.Index, groupby: str | None, covariate: str | None
) -> ProjectionIndex:
    """Return the index as an object, with the annotation that it needs."""
    if groupby is not None and index != "lda":
        raise ValueError('`groupby` belongs to `index="lda"`.')
    if covariate is not None and index != "liquid_association":
        raise ValueError('`covariate` belongs to `index="liquid_association"`.')
    if callable(index):
        return _users_index(index, len(cells), n_comps)
    check_choice("`index`", index, INDICES)
    if index == "lda":
        return _discriminant(n_comps, data, cells, groupby)
    if index == "liquid_association":
        return _liquid_association(n_comps, data, cells, covariate)
    return INDICES[index]()


def _discriminant(n_comps: int, data: AnnData | MuData, cells: pd.Index, groupby: str | None) -> Discriminant:
    if groupby is None:
        raise ValueError('`index="lda"` needs `groupby`, a column of `obs` with the classes.')
    labels = _annotation(data, groupby, cells).to_numpy(dtype=str)
    names, classes = np.unique(labels, return_inverse=True)
    if not 1 < len(names) <= len(cells) / 2:
        raise ValueError(f"{groupby!r} must group the cells, and has {len(names):,} classes: {listing(names)}.")
    whole_number("n_comps", n_comps, 1, len(names) - 1, f" for {len(names)} classes")
    return Discriminant(classes)


def _liquid_association(
    n_comps: int, data: AnnData | MuData, cells: pd.Index, covariate: str | None
) -> LiquidAssociation:
    if n_comps != (3 if covariate is None else 2):
        raise ValueError("Liquid association needs `n_comps=3`, or `n_comps=2` and a `covariate`.")
    if covariate is None:
        return LiquidAssociation()
    values = _annotation(data, covariate, cells)
    if values.dtype.kind not in "biuf" or values.nunique() < 2:
        raise ValueError(f"The covariate {covariate!r} must be numbers that vary, not {listing(values.unique())}.")
    numbers = values.to_numpy(dtype=float)
    return LiquidAssociation((numbers - numbers.mean()) / numbers.std())


def _annotation(data: AnnData | MuData, name: str, cells: pd.Index) -> pd.Series:
    values = obs_column(data, name, cells)
    unknown = (values.isna() | values.isin([np.inf, -np.inf])).to_numpy()
    if unknown.any():
        raise ValueError(
            f"{name!r} is missing for {listing(cells[unknown])}. Fill it in, or leave these cells out with `mask_obs`."
        )
    return values


def _users_index(given: Any, n_cells: int, n_comps: int) -> ProjectionIndex:
    """Take a class, an instance or a function, and refuse it unless it follows the protocol on Gaussian scores."""
    index = given() if isinstance(given, type) else given
    if not isinstance(index, ProjectionIndex):
        index = Function(index)
    check_choice("`search`", index.search, get_args(Search))
    result = index(np.random.default_rng(0).normal(size=(n_cells, n_comps)))
    value_shape = (n_comps,) if index.search in ("deflation", "complete") else ()
    gradient_shape = (n_cells, n_comps)
    if not isinstance(result, tuple) or [np.shape(part) for part in result] != [value_shape, gradient_shape]:
        raise TypeError(
            f"The index must return a value and its gradient, of shapes {value_shape} and {gradient_shape}."
        )
    if not all(np.isfinite(part).all() for part in result):
        raise ValueError("The index gives NaN or infinite values for Gaussian scores.")
    return index


def representation(adata: AnnData, use_rep: str) -> Any:
    """Return an entry of `obsm` as a matrix of numbers."""
    check_choice("`use_rep`", use_rep, list(adata.obsm), KeyError)
    values = adata.obsm[use_rep]
    if isinstance(values, pd.DataFrame) and all(dtype.kind in "biuf" for dtype in values.dtypes):
        return values.to_numpy(dtype=float, na_value=np.nan)
    if isinstance(values, pd.DataFrame) or values.ndim != 2 or values.dtype.kind not in "biuf":
        raise TypeError(f"`obsm[{use_rep!r}]` must be a matrix of numbers.")
    return values


@dataclass(frozen=True)
class PursuitData:
    """The cells and genes in use, and whether the search runs on the genes or on a representation of the cells."""

    adata: AnnData
    rows: np.ndarray
    columns: np.ndarray
    layer: str | None
    use_rep: str | None
    scale: bool

    def gene_matrix(self) -> Matrix:
        """Return the genes in use, of the cells in use."""
        return Matrix(layer_of(self.adata, self.layer), self.rows, self.columns)

    def gene_moments(self, scores: np.ndarray) -> Moments:
        """Take the moments of the genes, and their covariances with some scores of the cells in use."""
        names = self.adata.var_names[self.columns]
        return checked_moments("The data", names, self.gene_matrix(), scores, np.ones((len(scores), 1)), self.scale)

    def components(
        self, n_comps: int, n_pcs: int | None, *, max_automatic: int = MAX_AUTOMATIC_PCS
    ) -> tuple[Components, WhitenedPCs]:
        """Find the principal components, and whiten the cells in those that are to be searched."""
        if self.use_rep is None:
            matrix = self.gene_matrix()
            names = self.adata.var_names[self.columns]
        else:
            matrix = Matrix(representation(self.adata, self.use_rep), self.rows)
            names = pd.Index([f"column {j}" for j in range(matrix.shape[1])])
        n, p = matrix.shape
        if n < MIN_CELLS:
            raise ValueError(f"Projection pursuit needs at least {MIN_CELLS} cells, not {n}.")
        why = f" for {n:,} cells and {p:,} {'genes' if self.use_rep is None else 'dimensions'}"
        whole_number("n_comps", n_comps, 1, min(n - 1, p), why)
        if n_pcs is not None:
            n_pcs = whole_number("n_pcs", n_pcs, n_comps, min(n - 1, p), why)
        if p > MAX_STREAMED_GENES and not in_memory(matrix.source):
            raise ValueError(
                f"Principal components of data that is not in memory are limited to {MAX_STREAMED_GENES:,} genes, "
                f"and {p:,} are in use. Mark variable genes first, or pass `mask_var`."
            )

        what = "The data" if self.use_rep is None else f"`obsm[{self.use_rep!r}]`"
        moments = checked_moments(what, names, matrix, np.zeros((n, 0)), np.ones((n, 1)), self.scale)
        components = principal_components(moments, n_pcs or n_comps)
        whole_number("n_comps", n_comps, 1, len(components.variances), ", the rank of the data")
        if n_pcs is None:
            automatic = components.automatic_count(denoised=self.use_rep is not None, most=max_automatic)
            if not automatic and n >= CELLS_PER_PC:
                warn("No principal component stands out from noise, so any pattern in this result may be chance.")
            n_pcs = max(automatic, n_comps)
        return components, components.whitened(n_pcs)

    def null(self, pursuit: Pursuit, pcs: WhitenedPCs, rng: np.random.Generator) -> Null:
        """Load the genes to be shuffled, and group the cells by depth: their counts, or else their detected genes."""
        matrix = self.gene_matrix()
        (n_entries,) = matrix.sum(_count_nonzero)
        what = f"Shuffling {n_entries:,} values for `n_null`"
        require_memory(60 * n_entries, what, "Pass fewer cells with `mask_obs`, or fewer genes with `mask_var`.")
        X = sparse.coo_array(sparse.vstack(matrix.parts(_as_sparse)))
        if COUNTS in self.adata.layers:
            depth = Matrix(layer_of(self.adata, COUNTS), self.rows).stack(_row_sums)
            if not (depth >= 0).all():
                raise ValueError(f"`n_null` takes each cell's depth from `layers[{COUNTS!r}]`, which holds no counts.")
        else:
            depth = detected_genes(X)
        return Null(pursuit, X, Strata.by_depth(depth, rng), self.scale, pcs.sd)


def _count_nonzero(block: Any) -> tuple[int]:
    return (block.nnz if sparse.issparse(block) else int(np.count_nonzero(block)),)


def _as_sparse(block: Any) -> sparse.csr_array:
    return sparse.csr_array(block.astype(np.float64))


def _row_sums(block: Any) -> np.ndarray:
    return block @ np.ones(block.shape[1])
