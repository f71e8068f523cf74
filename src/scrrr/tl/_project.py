from anndata import AnnData
from mudata import MuData

from .._data.access import modality
from .._data.projection import fit_scores
from .._data.stored import load_fit
from .._data.writing import Data, check_writable, destination


def project(
    query: Data,
    reference: MuData | AnnData,
    *,
    key: str = "srrr",
    layer: str | None = None,
    check: bool = True,
    copy: bool = False,
) -> Data | None:
    """Place new cells in the space of a fit or of a projection pursuit.

    Genes are matched by name. The query must be preprocessed like the reference. If that went through
    :func:`~scrrr.pp.recipe_patchseq` and the query has counts, in `X` or in `layers["counts"]`, they are
    normalised here in the same way and over the same genes. Otherwise the query's values are compared with
    the reference's, and refused if they are raw counts, have another log base or lie on another scale.

    Parameters
    ----------
    query
        The new cells, with the fit's covariates in `obs` if it has any. Of a MuData, the fit's `x` modality is used.
    reference
        Holds the result of :func:`sparse_rrr`, :func:`sparse_cca` or :func:`projection_pursuit`.
    key
        The key of that result.
    layer
        The query's layer. By default the one that was fitted, if the query has it, or else `X`.
    check
        With `False`, use the query's values as they are.
    copy
        Return a copy with the result, and leave `query` as it is.

    Returns
    -------
    `None`, or the copy.

    `query.obsm["X_srrr"]`
        The scores XW, n_obs × rank.

    Examples
    --------
    >>> import scrrr as sr
    >>> mdata = sr.datasets.simulate_patchseq()
    >>> query = mdata["rna"][:10].copy()
    >>> sr.pp.recipe_patchseq(mdata)
    >>> sr.tl.sparse_rrr(mdata)
    >>> sr.tl.project(query, mdata)
    >>> query.obsm["X_srrr"].shape
    (10, 2)
    """
    check_writable(query, copy=copy)
    fit = load_fit(reference, key)
    scores = fit_scores(fit, query, layer, check=check)

    result = destination(query, copy=copy)
    modality(result, fit.x.name).obsm[fit.keys.scores] = scores
    return result if copy else None
