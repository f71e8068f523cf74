"""Reading a backed file through Dask, so that its matrix can be replaced without loading or changing it."""

from copy import deepcopy
from importlib.util import find_spec
from typing import Any

from anndata import AnnData
from anndata.abc import CSCDataset, CSRDataset
from anndata.experimental import read_elem_lazy
from mudata import MuData

from .._inputs.access import layer_of, modality
from .._matrix.matrix import in_memory, is_dask

ENTRIES_PER_CHUNK = 2**21
"""Stored entries. Each of Dask's threads holds a few copies of a chunk, of 16 MiB each."""


def rewritable[Data: (AnnData, MuData)](data: Data, x: str, *, copy: bool) -> tuple[Data, Any]:
    """Return the data, with Dask arrays in place of any backed matrices, and the `X` to preprocess."""
    adata = modality(data, x)
    parts = list(data.mod.values()) if isinstance(data, MuData) else [data]
    if not is_backed(adata) and not (copy and any(map(is_backed, parts))):
        return data, layer_of(adata, None)
    if not copy:
        raise ValueError(
            "A backed `X` cannot be replaced in place. Pass `copy=True`, as in "
            "`data = sr.pp.recipe_patchseq(data, copy=True)`: the copy reads the file through Dask, without loading it."
        )
    lazy = lazy_copy(data) if isinstance(data, AnnData) else _lazy_mudata(data, x)
    return lazy, layer_of(modality(lazy, x), None)


def is_backed(adata: AnnData) -> bool:
    """Tell whether `X` lies in an open file, in backed mode or as an array on disk."""
    return adata.isbacked or _on_disk(adata.X)


def lazy_copy(adata: AnnData) -> AnnData:
    """Return an AnnData that is not backed, in which each matrix on disk is a Dask array."""
    if adata.is_view:
        raise ValueError("A view of backed data cannot be read lazily. Pass the whole object, and subset the result.")
    raw = adata.raw
    return AnnData(
        X=_lazy(adata.X),
        obs=adata.obs.copy(),
        var=adata.var.copy(),
        uns=deepcopy(adata.uns),
        raw=None if raw is None else {"X": _lazy(raw.X), "var": raw.var.copy(), "varm": _lazy_values(raw.varm)},
        **{slot: _lazy_values(getattr(adata, slot)) for slot in ("layers", "obsm", "varm", "obsp", "varp")},
    )


def _lazy_mudata(mdata: MuData, x: str) -> MuData:
    modalities = {}
    for name, adata in mdata.mod.items():
        modalities[name] = lazy_copy(adata) if is_backed(adata) else adata
        if name != x and is_backed(adata) and not isinstance(adata.X, CSRDataset | CSCDataset):
            modalities[name].X = adata.X[:]  # a fit holds its responses in memory anyway
    lazy = MuData(modalities, uns=mdata.uns)
    lazy.obs = mdata.obs.reindex(lazy.obs_names)
    for slot in ("var", "obsm", "varm", "obsp", "varp"):
        for key, values in getattr(mdata, slot).items():
            if key not in getattr(lazy, slot):
                getattr(lazy, slot)[key] = values if slot != "var" else values.array
    return lazy


def _on_disk(matrix: Any) -> bool:
    return not (matrix is None or in_memory(matrix) or is_dask(matrix))


def _lazy_values(slot: Any) -> dict[str, Any]:
    return {
        key: _lazy(values) if isinstance(values, CSRDataset | CSCDataset) else values.copy()
        for key, values in slot.items()
        if key is not None  # anndata lists `X` among the layers
    }


def _lazy(matrix: Any) -> Any:
    if not _on_disk(matrix):
        return None if matrix is None else matrix.copy()
    if find_spec("dask") is None:
        raise ImportError("Backed data is read through Dask. Run `pip install dask`, or load it with `.to_memory()`.")
    if isinstance(matrix, CSCDataset):
        raise ValueError("A backed matrix in CSC format cannot be read by cells. Save it as CSR, or load it.")
    n_cells, n_genes = matrix.shape
    is_sparse = isinstance(matrix, CSRDataset)
    stored = matrix.group["data"].shape[0] if is_sparse else n_cells * n_genes
    cells_per_chunk = min(n_cells, ENTRIES_PER_CHUNK * n_cells // max(stored, 1) + 1)
    return read_elem_lazy(matrix.group if is_sparse else matrix, chunks=(cells_per_chunk, n_genes))
