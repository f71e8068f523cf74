from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from anndata import AnnData
from mudata import MuData

from .._results.keys import DERIVED, FORMAT_VERSION
from .._results.references import fit_reference
from .._results.stored import Side, load_fit

_PER_CELL = ("cells", "per_cell")
"""The keys under which an entry may name cells or hold their values."""


def model(mdata: MuData, *, key: str = "srrr") -> MuData:
    """Return a fit without its cells, to save or to share.

    The result takes the place of `mdata` in :func:`prediction`, :func:`prediction_interval`,
    :func:`~scrrr.tl.project` and the tables. It holds no cell's name or values. It does hold each modality's `var`,
    and the names of the levels of any covariates.

    Parameters
    ----------
    mdata
        Holds a fit of any method.
    key
        The key of the fit, which it keeps. The model also serves under the default key.

    Returns
    -------
    A MuData with the fit's modalities and no cells. Its `uns` has the fit, and the evaluation, bootstrap,
    permutation test and p-values of that fit.

    Examples
    --------
    >>> import scrrr as sr
    >>> mdata = sr.datasets.simulate_patchseq()
    >>> counts = mdata["rna"][:5].copy()
    >>> sr.pp.recipe_patchseq(mdata)
    >>> sr.tl.sparse_rrr(mdata)
    >>> model = sr.get.model(mdata)
    >>> model.n_obs, sr.get.prediction(model, counts).shape
    (0, (5, 12))
    """
    fit = load_fit(mdata, key)
    uns = {fit.keys.fit: _without_cells(fit_reference(fit, check=True).entry)}
    for kind in DERIVED:
        if fit.has(kind):
            uns[fit.keys.entry(kind)] = _without_cells(fit.derived(kind)) | {"parent": fit.entry["id"]}
    return MuData({side.name: _variables_of(side) for side in (fit.x, *fit.ys)}, uns=uns)


def _without_cells(entry: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: deepcopy(value) for name, value in entry.items() if name not in _PER_CELL}
    return kept | {"format_version": FORMAT_VERSION}


def _variables_of(side: Side) -> AnnData:
    adata = side.adata
    varm = {name: np.array(adata.varm[name]) for name in (side.keys.fit, side.keys.slopes) if name in adata.varm}
    return AnnData(np.zeros((0, adata.n_vars), dtype=np.float32), var=adata.var.copy(), varm=varm)
