"""Recording, when a result is made, how its genes were preprocessed.

A modality's `uns` says what was once done to it, and stays when `X` is scaled or replaced. So each such claim is
verified on a few cells before it is recorded.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._matrix.matrix import Block, Matrix, dense, is_dask
from .._preprocessing.counts import looks_like_counts
from .._preprocessing.keys import LOG1P, QUANTILES, RECIPE
from .._preprocessing.quantile_checks import quantile_normalised
from .._utils.positions import mask_of
from .tables import table

SAMPLE_SIZE = 50
"""Cells. Enough for sums over many genes, and a small cost beside the quickest fit."""

FIRST_LOOK = 5
"""Of those cells, enough to rule out a base or to recognise counts."""

SAMPLED_CHUNKS = 3
"""Of a Dask array, which computes a whole chunk for any cell in it."""

ROUNDING = 1e-3
"""The relative error of undoing a logarithm in single precision, with room to spare."""

BASES = (2.0, np.e, 10.0)
"""Without a note of the base, undoing the right one of these leaves every cell with the same sum."""

MAX_LOGARITHM = 64
"""Larger values are no logarithms, and are cut off here so that undoing one cannot overflow."""

MIN_ZEROS = 0.05
"""With this share of zeros and nothing below, zero is the floor of the scale, and not a value like any other."""


def sampled(source: Any) -> np.ndarray:
    """Return the positions of a few evenly spaced cells."""
    cells = np.arange(source.shape[0])
    if is_dask(source):
        chunks = np.split(cells, np.cumsum(source.chunks[0])[:-1])
        chunks = [chunk for chunk in chunks if len(chunk)]
        cells = np.concatenate(chunks[:: -(-len(chunks) // SAMPLED_CHUNKS)])
    return cells[:: -(-len(cells) // SAMPLE_SIZE)]


def sample(source: Any, cells: np.ndarray | None = None) -> Block:
    """Return those cells, or other `cells`, as a new block of floats. NaN and inf become zeros."""
    cells = sampled(source) if cells is None else cells
    block = Matrix(source, mask_of(cells, source.shape[0])).loaded() if is_dask(source) else source[cells]
    block = sparse.csr_array(block, dtype=np.float64) if sparse.issparse(block) else np.asarray(block, dtype=np.float64)
    values = _stored(block)
    values[~np.isfinite(values)] = 0
    return block


def unlogged(block: Block, base: float) -> Block:
    """Undo log(1 + x)."""
    return _mapped(block, lambda values: np.expm1(np.minimum(values, MAX_LOGARITHM) * np.log(base)))


def log_base(adata: AnnData) -> float | None:
    """Return the base of the logarithm that scanpy or the recipe has noted, if any."""
    noted = adata.uns.get(LOG1P)
    if not isinstance(noted, Mapping):
        return 2.0 if RECIPE in adata.uns else None
    return float(noted.get("base") or np.e)


def preprocessing_record(adata: AnnData, source: Any) -> dict[str, Any]:
    """Describe a modality's fitted values, from a sample of its cells. It holds no single cell's values."""
    cells = sample(source)
    n_cells, n_genes = cells.shape
    per_cell = np.full(n_cells, 1 / n_cells)
    squares = _mapped(cells, np.square)
    columns = {"mean_square": per_cell @ squares, "detected": np.ones(n_cells) @ _mapped(squares, np.sign) / n_cells}
    nonnegative = _stored(cells).min(initial=0) >= 0
    record: dict[str, Any] = {
        "normalisation": "unknown",
        "counts": False,
        "floor_at_zero": bool(nonnegative and columns["detected"].mean() < 1 - MIN_ZEROS),
        "levels": _range_of_levels(squares @ np.ones(n_genes)),
    }
    if _has_quantiles(adata, cells):
        record |= {"normalisation": "quantiles", "quantiles": np.array(adata.uns[QUANTILES]["quantiles"])}
        return record | {"genes": table(adata.var_names, **columns)}

    noted_base = log_base(adata)
    noted_sum = adata.uns.get(RECIPE, {}).get("target_sum")
    base = noted_base or _only_possible_base(cells)
    scaled = unlogged(cells, base) if base is not None and nonnegative else None
    if scaled is not None and _has_one_depth(scaled):
        depth = float((scaled @ np.ones(n_genes)).max())
        is_as_noted = noted_sum is not None and abs(depth / noted_sum - 1) < ROUNDING
        record |= {"normalisation": "logarithm", "base": base, "target_sum": noted_sum if is_as_noted else depth}
        means = per_cell @ scaled
        columns["share"] = means / means.sum()
    else:
        record["counts"] = bool(nonnegative) and looks_like_counts(cells[:FIRST_LOOK])
        if noted_base is not None and nonnegative:  # as after dropping genes. A query's notes must then agree.
            record |= {"base": noted_base, "target_sum": noted_sum}
    return record | {"genes": table(adata.var_names, **columns)}


def _stored(block: Block) -> np.ndarray:
    return block.data if sparse.issparse(block) else block


def _mapped(block: Block, function: Callable[[np.ndarray], np.ndarray]) -> Block:
    """Apply a function that keeps zeros to each entry."""
    if sparse.issparse(block):
        return sparse.csr_array((function(block.data), block.indices, block.indptr), shape=block.shape)
    return function(block)


def _only_possible_base(cells: Block) -> float | None:
    """Return the base in which the first cells have one depth. Proportions, say, have that in all, and get none."""
    first = dense(cells[:FIRST_LOOK])
    possible = [base for base in BASES if _has_one_depth(unlogged(first, base))]
    return possible[0] if len(possible) == 1 else None


def _has_one_depth(scaled: Block) -> bool:
    depth = scaled @ np.ones(scaled.shape[1])
    depth = depth[depth > 0]
    return len(depth) > 1 and np.ptp(depth) < ROUNDING * depth.max()


def _has_quantiles(adata: AnnData, cells: Block) -> bool:
    """Tell whether the cells have the noted quantiles: giving them those again then changes nothing."""
    quantiles = adata.uns.get(QUANTILES, {}).get("quantiles")
    if quantiles is None or len(quantiles) != adata.n_vars:
        return False
    values = dense(cells)
    return np.allclose(quantile_normalised(values, quantiles), values, rtol=ROUNDING)


def _range_of_levels(squares: np.ndarray) -> np.ndarray:
    """Return the range of most cells' root mean squares, relative to all, given each one's sum of squares."""
    squares = np.sort(squares[squares > 0])
    if not len(squares):
        return np.ones(2)
    extremes = len(squares) // 40  # 2.5% at each end
    return np.sqrt(squares[[extremes, -1 - extremes]] / squares.mean())
