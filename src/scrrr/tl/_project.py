from anndata import AnnData
from mudata import MuData

from .._inputs.access import modality
from .._results.entries import stored
from .._results.identity import stamp
from .._results.keys import Keys
from .._results.projection import check_free, check_own_scores_stay, fit_scores, pursuit_scores
from .._results.pursuit import log_density
from .._results.stored import load_fit, pursuit_kind, pursuit_modality
from .._results.writing import Changes, check_writable


def project[Data: (AnnData, MuData)](
    query: Data,
    reference: MuData | AnnData,
    *,
    key: str | None = None,
    x: str | None = None,
    layer: str | None = None,
    gene_symbols: str | None = None,
    check: bool = True,
    copy: bool = False,
) -> Data | None:
    """Place new cells in the space of a fit or of a projection pursuit, or score them by a pursuit density.

    Raw counts of any kind, in `X` or in `layers["counts"]`, are normalised as the reference was, if that went through
    one of scrrr's recipes, or scanpy's `normalize_total` and `log1p`. Other values must be preprocessed like the
    reference, and are refused if they lie on another scale. Genes are matched by name, in any letter case. A few
    that the query lacks are predicted from the others. :doc:`/prediction` has the details.

    Parameters
    ----------
    query
        The new cells, with the fit's covariates in `obs` if it has any. Of a MuData, the fit's `x` modality is used.
    reference
        Holds a fit of any method, or the result of :func:`projection_pursuit` or :func:`pursuit_density`. Or a
        :func:`~scrrr.get.model` without cells.
    key
        The key of that result: by default `"srrr"` for a MuData, and `"pursuit"` for an AnnData.
    x
        The modality, if several of the reference's have a projection pursuit under that key.
    layer
        The query's layer. By default the one that was fitted, if the query has it, or else `X`.
    gene_symbols
        A column of `var`, in the query or the reference, through which to match the genes. By default one is used
        if most genes are found only through it.
    check
        With `False`, use the query's values as they are: they are neither compared nor normalised, and zeros are zeros.
    copy
        Return a copy with the result, and leave `query` as it is.

    Returns
    -------
    `None`, or the copy.

    `query.obsm["X_srrr"]`
        The scores, n_obs × rank, under the key of the result. `obsm["srrr_id"]` says which result gave them.
    `query.obs["density_log"]`
        For a density, its logarithm in place of the scores.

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
    if key is None:
        key = "pursuit" if isinstance(reference, AnnData) else "srrr"
    keys = Keys(key)
    kind = pursuit_kind(reference, key)
    if kind is None:
        fit = load_fit(reference, key)
        if x not in (None, fit.x.name):
            raise ValueError(f"The fit {key!r} takes its genes from {fit.x.name!r}, not from {x!r}.")
        x = fit.x.name
        keys = fit.keys
        entry = fit.entry
    else:
        x = pursuit_modality(reference, x, key, kind)
        entry = stored(modality(reference, x), key, kind)
    fitted = modality(reference, x)
    new = modality(query, x)
    check_free(new, keys, entry)

    if kind is None:
        scores = fit_scores(fit, query, layer, check=check, gene_symbols=gene_symbols)
    else:
        scores = pursuit_scores(fitted, key, entry, new, layer=layer, check=check, gene_symbols=gene_symbols)

    changes = Changes(obsm={(x, keys.identity): stamp(entry, new.n_obs)})
    if kind == "pursuit_density":
        changes.obs[x, keys.log_density] = log_density(entry, scores)
    else:
        if new is fitted and not copy:
            check_own_scores_stay(fitted, keys, entry, scores)
        changes.obsm[x, keys.scores] = scores
    return changes.write(query, copy=copy)
