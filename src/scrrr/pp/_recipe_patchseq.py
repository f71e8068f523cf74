from typing import Literal

from anndata import AnnData
from mudata import MuData

from .._inputs.access import modality
from .._preprocessing.counts import Kind
from .._preprocessing.keys import COUNTS, HIGHLY_VARIABLE, LOG1P, QUANTILES, RECIPE
from .._preprocessing.normalisation import log_normalised
from .._results.keys import FORMAT_VERSION
from .._results.writing import destination
from .._utils.messages import listing, logger
from ._backed import rewritable
from ._raw import check_counts_layer, gene_counts
from ._select_genes import variable_genes


def recipe_patchseq[Data: (AnnData, MuData)](
    data: Data,
    *,
    x: str = "rna",
    n_top_genes: int | None = 1000,
    min_mean: float | None = None,
    counts: Kind | Literal["auto"] = "auto",
    copy: bool = False,
) -> Data | None:
    """Select genes, normalise for depth and take log2(1 + x), as :cite:t:`kobak2021` do.

    Read counts, TPM and FPKM are scaled to a million per cell, and UMI counts to the median depth. Counts may
    be a quantifier's fractional estimates. Depth is taken over all genes, and no gene is removed: the selected
    ones are marked. Data that is already normalised is refused, and so is a `layers["counts"]` that differs
    from `X`.

    Parameters
    ----------
    data
        An AnnData, or a MuData, with counts, TPM or FPKM in `X`. A Dask array stays lazy.
    x
        The modality of a MuData.
    n_top_genes, min_mean, counts
        As in :func:`select_genes`.
    copy
        Return a copy with the result, and leave `data` as it is. Backed data needs this: the copy reads
        the file through Dask, and never loads `X` whole.

    Returns
    -------
    `None`, or the copy.

    `X`
        The normalised values, sparse if the counts were.
    `layers["counts"]`
        What `X` was.
    `var["highly_variable"]`
        Whether the gene is selected.
    `uns["recipe_patchseq"]`
        `counts`, which is `"reads"`, `"umis"`, `"tpm"` or `"fpkm"`, with its `threshold` and `target_sum`, and
        the arguments.

    Examples
    --------
    >>> import scrrr as sr
    >>> mdata = sr.datasets.simulate_patchseq()
    >>> sr.pp.recipe_patchseq(mdata)
    >>> mdata["rna"].uns["recipe_patchseq"]["counts"]
    'reads'
    """
    data, source = rewritable(data, x, copy=copy)
    adata = modality(data, x)
    check_counts_layer(adata, source)
    raw = gene_counts(adata, source, counts)
    selected = variable_genes(raw, n_top_genes, min_mean)
    normalised = log_normalised(source, raw.target_sum)
    if not raw.depth.all():
        logger.warning("These cells have no counts, and stay zero: %s.", listing(adata.obs_names[raw.depth == 0]))
    logger.info(
        "Took the counts for %s, scaled each cell to %g and selected %d genes.",
        raw.kind,
        raw.target_sum,
        selected.sum(),
    )

    result = destination(data, copy=copy)
    adata = modality(result, x)
    adata.layers[COUNTS] = adata.X
    adata.X = normalised
    adata.var[HIGHLY_VARIABLE] = selected
    adata.uns.pop(QUANTILES, None)  # it described an earlier `X`
    adata.uns[LOG1P] = {"base": 2}
    adata.uns[RECIPE] = {
        "format_version": FORMAT_VERSION,
        "counts": raw.kind,
        "threshold": raw.threshold,
        "target_sum": raw.target_sum,
        "n_top_genes": n_top_genes,
        "min_mean": min_mean,
    }
    return result if copy else None
