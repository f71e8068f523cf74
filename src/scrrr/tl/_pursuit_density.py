import numpy as np
from anndata import AnnData
from mudata import MuData

from .._inputs.access import modality
from .._inputs.masks import Mask, full_mask
from .._inputs.pursuit import PursuitData
from .._inputs.splits import RNG, stored_seed
from .._models.pursuit.density import DEFAULT_PCS, MIN_CELLS, estimate_density
from .._results.claims import check_key
from .._results.keys import Keys
from .._results.pursuit import Projection, density_entry, log_density
from .._results.views import view_changes
from .._results.writing import check_writable


def pursuit_density[Data: (AnnData, MuData)](
    data: Data,
    *,
    n_pcs: int | None = None,
    use_rep: str | None = None,
    scale: bool = False,
    x: str = "rna",
    layer: str | None = None,
    mask_var: Mask = ...,
    mask_obs: Mask = None,
    rng: RNG = 0,
    key_added: str = "density",
    copy: bool = False,
) -> Data | None:
    """Estimate the density of the cells by projection pursuit, to spot rare or foreign ones :cite:p:`cui2019`.

    The estimate is a Gaussian over the leading principal components, times one-dimensional factors. Each lies
    along the direction in which the cells are furthest from the estimate so far, and factors are added while
    held-out cells gain from them. :func:`project` scores new cells. :doc:`/pursuit` compares it with other estimates.

    Parameters
    ----------
    data
        Normalised data: an AnnData, or a MuData.
    n_pcs
        The number of principal components. By default as in :func:`projection_pursuit`, but with 10 in place of 30.
    use_rep, scale, x, layer, mask_var
        The data that they come from, as in :func:`projection_pursuit`.
    mask_obs
        The cells to estimate it from. The others are scored too.
    rng
        The seed of the held-out cells and of the search.
    key_added, copy
        Where the results go, as in :func:`projection_pursuit`.

    Returns
    -------
    `None`, or the copy. These slots belong to the AnnData, or to the modality:

    `obs["density_log"]`
        The natural logarithm of the density at each cell. Rare cells have low values.
    `uns["density"]`
        `params` with the resolved `n_pcs`; `factors`, with each one's `gain` in the mean log density of held-out
        cells; and others that :doc:`/storage` lists.

    Examples
    --------
    >>> import scrrr as sr
    >>> adata = sr.datasets.simulate_patchseq()["rna"]
    >>> sr.pp.recipe_patchseq(adata)
    >>> sr.tl.pursuit_density(adata)
    >>> rarest = adata.obs["density_log"].nsmallest(5)
    """
    keys = Keys(key_added)
    adata = modality(data, x)
    check_writable(data, copy=copy)
    check_key(data, key_added, "pursuit_density", x=x)
    if use_rep is not None and (layer is not None or mask_var is not ...):
        raise ValueError("With `use_rep` the density does not see the genes. Leave out `layer` and `mask_var`.")
    rows = full_mask(adata, mask_obs, "obs", within=data)
    if rows.sum() < MIN_CELLS:
        raise ValueError(f"A density needs at least {MIN_CELLS} cells, not {rows.sum()}.")
    inputs = PursuitData(adata, rows, full_mask(adata, mask_var, "var"), layer, use_rep, bool(scale))
    components, pcs = inputs.components(n_comps=1, n_pcs=n_pcs, max_automatic=DEFAULT_PCS)

    density, gains = estimate_density(pcs.Z, np.random.default_rng(rng))

    projection = Projection(inputs, components, pcs, directions=np.eye(len(pcs.sd)))
    params = {"n_pcs": len(pcs.sd), "use_rep": use_rep, "scale": inputs.scale, "layer": layer, "rng": stored_seed(rng)}
    entry = {"params": params}
    entry |= projection.map_entry() | density_entry(density, gains, pcs)
    values = log_density(entry, projection.whitened_cells())

    changes = view_changes(x, keys, "pursuit_density", inputs, entry)
    changes.obs[x, keys.log_density] = values
    return changes.write(data, copy=copy)
