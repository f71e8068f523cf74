from typing import Literal

import numpy as np
from anndata import AnnData
from mudata import MuData

from .._inputs.access import layer_of, modality
from .._preprocessing.counts import Counts, Kind
from .._preprocessing.keys import COUNTS, HIGHLY_VARIABLE, RECIPE
from .._preprocessing.selection import MIN_CELLS, rank_by_dropout
from .._results.writing import check_writable, destination
from .._utils.arguments import real_number, whole_number
from ._raw import gene_counts


def select_genes[Data: (AnnData, MuData)](
    data: Data,
    *,
    x: str = "rna",
    n_top_genes: int | None = 1000,
    min_mean: float | None = None,
    counts: Kind | Literal["auto"] = "auto",
    layer: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Mark the genes that are absent from many cells and high in the others :cite:p:`kobak2019`.

    Let d be the share of cells in which a gene's count is at most 32 reads, or 0 UMIs, and m its mean
    log2 count in the other cells. Genes are ranked by m + ln(d − 0.02) / 1.5. Those detected in fewer
    than 10 cells, or in 98% or more, are not ranked, so fewer than `n_top_genes` may be marked. For TPM and
    FPKM, the threshold is 32 millionths of the median cell's sum.

    Parameters
    ----------
    data
        Counts, TPM or FPKM: an AnnData, or a MuData.
    x
        The modality of a MuData.
    n_top_genes
        How many genes to mark. If there are no more than that, or with `None`, all are.
    min_mean
        Consider only genes whose mean count is above this.
    counts
        What the values measure: `"reads"`, `"umis"`, `"tpm"` or `"fpkm"`. By default this is as
        :func:`recipe_patchseq` recorded it, or else told from the values.
    layer
        The layer with the counts. By default `X`, or after :func:`recipe_patchseq` the layer `"counts"`.
    copy
        Return a copy with the result, and leave `data` as it is.

    Returns
    -------
    `None`, or the copy.

    `var["highly_variable"]`
        Whether the gene is selected. The tools use these genes by default.

    Examples
    --------
    >>> import scrrr as sr
    >>> mdata = sr.datasets.simulate_patchseq()
    >>> sr.pp.select_genes(mdata, n_top_genes=500)
    >>> int(mdata["rna"].var["highly_variable"].sum())
    500
    """
    adata = modality(data, x)
    check_writable(data, copy=copy)
    if layer is None and RECIPE in adata.uns:
        layer = COUNTS
        if counts == "auto":
            counts = adata.uns[RECIPE]["counts"]
    raw = gene_counts(adata, layer_of(adata, layer), counts)
    selected = variable_genes(raw, n_top_genes, min_mean)

    result = destination(data, copy=copy)
    modality(result, x).var[HIGHLY_VARIABLE] = selected
    return result if copy else None


def variable_genes(counts: Counts, n_top_genes: int | None, min_mean: float | None) -> np.ndarray:
    """Return a mask of the genes that :func:`select_genes` marks."""
    n_top = counts.matrix.shape[1] if n_top_genes is None else whole_number("n_top_genes", n_top_genes, 1)
    lowest_mean = -np.inf if min_mean is None else real_number("min_mean", min_mean, 0)
    ranking = rank_by_dropout(counts.matrix, counts.threshold)
    selected = ranking.top(n_top, allowed=ranking.mean > lowest_mean)
    if not selected.any():
        raise ValueError(
            f"No gene passes: ranking needs more than {counts.threshold:.3g} {counts.kind} in "
            f"{MIN_CELLS} cells, and the highest mean count is {ranking.mean.max():.3g}. "
            "Lower `min_mean`, or pass `n_top_genes=None`."
        )
    return selected
