import numpy as np
from anndata import AnnData
from mudata import MuData

from .._inputs.access import modality
from .._matrix.matrix import Block
from .._preprocessing.keys import COUNTS, LOG1P, QUANTILES, RECIPE
from .._preprocessing.quantile_checks import checked_quantiles, quantile_normalised
from .._results.keys import FORMAT_VERSION
from .._results.writing import destination
from .._utils.arguments import real_number
from .._utils.messages import listing, logger
from ._backed import rewritable
from ._raw import check_counts_layer, gene_counts


def quantile_normalize[Data: (AnnData, MuData)](data: Data, *, x: str = "rna", copy: bool = False) -> Data | None:
    """Give every cell the same distribution of values: the mean of all cells' sorted values.

    Tied values in a cell share the mean of their quantiles. That goes for its zeros too, so the result is dense.

    Parameters
    ----------
    data
        An AnnData, or a MuData. `X` may be sparse, and a Dask array stays lazy.
    x
        The modality of a MuData.
    copy
        Return a copy with the result, and leave `data` as it is. Backed data needs this.

    Returns
    -------
    `None`, or the copy.

    `X`
        The normalised values.
    `uns["quantile_normalize"]["quantiles"]`
        The shared distribution, with n_vars entries.

    Examples
    --------
    >>> import anndata, numpy as np, scrrr as sr
    >>> adata = anndata.AnnData(np.array([[0.0, 2.0, 4.0], [8.0, 2.0, 2.0]]))
    >>> sr.pp.quantile_normalize(adata)
    >>> adata.X.tolist()
    [[1.0, 2.0, 6.0], [6.0, 1.5, 1.5]]
    """
    data, source = rewritable(data, x, copy=copy)
    quantiles = checked_quantiles(source, modality(data, x).var_names)
    normalised = quantile_normalised(source, quantiles)

    result = destination(data, copy=copy)
    adata = modality(result, x)
    adata.X = normalised
    adata.uns[QUANTILES] = {"format_version": FORMAT_VERSION, "quantiles": quantiles}
    return result if copy else None


def recipe_pursuit[Data: (AnnData, MuData)](
    data: Data, *, x: str = "rna", max_zeros: float = 0.8, copy: bool = False
) -> Data | None:
    """Remove the genes that are mostly zero and quantile-normalise the cells, as :cite:t:`cui2019` do.

    scanpy's log-normalisation keeps cell types apart better: see :doc:`/pursuit`.

    Parameters
    ----------
    data
        An AnnData, or a MuData, with counts, TPM or FPKM in `X`. A Dask array stays lazy.
    x
        The modality of a MuData.
    max_zeros
        Remove genes that are zero in a larger share of the cells than this.
    copy
        Return a copy with the result, and leave `data` as it is. Backed data needs this.

    Returns
    -------
    `None`, or the copy. Either has only the remaining genes, with the slots of :func:`quantile_normalize` and

    `layers["counts"]`
        Their counts.

    Examples
    --------
    >>> import scrrr as sr
    >>> adata = sr.datasets.simulate_patchseq()["rna"]
    >>> sr.pp.recipe_pursuit(adata)
    >>> adata.n_vars < 2000
    True
    """
    max_zeros = real_number("max_zeros", max_zeros, 0, 1)
    data, source = rewritable(data, x, copy=copy)
    adata = modality(data, x)
    if isinstance(data, MuData) and not all(part.var_names.is_unique for part in data.mod.values()):
        raise ValueError(
            "A MuData with repeated variable names cannot drop genes. Call `var_names_make_unique()` first."
        )
    check_counts_layer(adata, source)
    raw = gene_counts(adata, source, "auto")
    (n_detected,) = raw.matrix.sum(_detected)
    share_of_zeros = (adata.n_obs - n_detected) / adata.n_obs
    kept = np.flatnonzero(share_of_zeros <= max_zeros)
    if len(kept) < 2:
        raise ValueError(f"Fewer than two genes are zero in at most {max_zeros:.0%} of cells. Raise `max_zeros`.")
    if not raw.depth.all():
        logger.warning("These cells have no counts, and become constant: %s.", listing(adata.obs_names[raw.depth == 0]))
    counts = source[:, kept]
    quantiles = checked_quantiles(counts, adata.var_names[kept])
    normalised = quantile_normalised(counts, quantiles)
    logger.info("Kept %d of %d genes, and quantile-normalised the cells.", len(kept), adata.n_vars)

    result = destination(data, copy=copy)
    adata = modality(result, x)
    adata._inplace_subset_var(kept)  # as scanpy's filters do: anndata has no public way to drop genes in place
    adata.layers[COUNTS] = counts
    adata.X = normalised
    for record in (RECIPE, LOG1P):  # they described an earlier `X`
        adata.uns.pop(record, None)
    adata.uns[QUANTILES] = {"format_version": FORMAT_VERSION, "quantiles": quantiles}
    if isinstance(result, MuData):
        result.update()
    return result if copy else None


def _detected(block: Block) -> tuple[np.ndarray]:
    return (np.asarray((block != 0).sum(axis=0)).ravel(),)
