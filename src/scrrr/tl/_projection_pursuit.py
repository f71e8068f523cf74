import numpy as np
from anndata import AnnData
from mudata import MuData

from .._inputs.access import modality
from .._inputs.masks import Mask, full_mask
from .._inputs.pursuit import Index, PursuitData, checked_index
from .._inputs.splits import RNG, stored_seed
from .._models.pursuit.null import Null
from .._models.pursuit.search import Pursuit
from .._resampling.engine import resample
from .._resampling.permutation import p_values
from .._results.claims import check_key
from .._results.keys import Keys
from .._results.pursuit import Projection
from .._results.tables import ranks, table
from .._results.views import view_changes
from .._results.writing import check_writable
from .._utils.arguments import MAX_SAMPLES, whole_number
from .._utils.threads import within_n_jobs

MAX_STARTS = 1000
"""All starts are held in memory together, each with its scores."""


@within_n_jobs
def projection_pursuit[Data: (AnnData, MuData)](
    data: Data,
    n_comps: int = 2,
    *,
    index: Index = "sne",
    n_pcs: int | None = None,
    use_rep: str | None = None,
    scale: bool = False,
    groupby: str | None = None,
    covariate: str | None = None,
    n_starts: int | None = None,
    n_null: int = 0,
    x: str = "rna",
    layer: str | None = None,
    mask_var: Mask = ...,
    mask_obs: Mask = None,
    rng: RNG = 0,
    n_jobs: int | None = None,
    key_added: str = "pursuit",
    copy: bool = False,
) -> Data | None:
    """Find the linear view of the cells that maximises an index :cite:p:`cui2019`.

    The search runs among the leading principal components. :doc:`/pursuit` compares the indices.

    Parameters
    ----------
    data
        Normalised data: an AnnData, or a MuData.
    n_comps
        The number of components.
    index
        What to look for. `"sne"` keeps neighbours together, and `"distance"` all distances. `"negentropy"`,
        `"negentropy_exp"`, `"cumulant"`, `"fisher"`, `"hellinger"`, `"mutual_information"` and `"holes"` seek
        what is not Gaussian. `"lda"` parts known groups, `"liquid_association"` finds a correlation that a
        third score changes, and `"variance"` is PCA. Or pass your own: a :class:`ProjectionIndex`, or a function
        from the scores, cells × components, to a value and its gradient.
    n_pcs
        How many principal components to search. By default those above the Marchenko-Pastur edge, but at
        most 30 and one per 10 cells. Up to 50 genes are kept whole, if there are 10 cells for each.
    use_rep
        Search this entry of `obsm` in place of the genes: a batch-corrected PCA, say. Its dimensions all count
        as signal. The genes then only describe the view: their loadings are their slopes on the scores.
    scale
        Give each gene, or each column of `use_rep`, unit variance first. They are always centred.
    groupby
        For `"lda"`, the column of `obs` with the classes.
    covariate
        For `"liquid_association"`, a numeric column of `obs` that stands in for the third score.
    n_starts
        How many starting points compete. By default 2 to 32, depending on the index.
    n_null
        Repeat the search on this many copies of the data, for a p-value. In each, every gene is shuffled among
        cells of about the same depth: the sum of `layers["counts"]`, or without it the number of detected genes.
    x
        The modality of a MuData.
    layer, mask_var, mask_obs
        As in :func:`sparse_rrr`. Cells outside the mask still get scores.
    rng
        The seed of the starts, and of the shuffles.
    n_jobs
        The number of threads for `n_null`, by default one per core. It never changes the result.
    key_added
        The key of the results.
    copy
        Return a copy with the results, and leave `data` as it is.

    Returns
    -------
    `None`, or the copy. These slots belong to the AnnData, or to the modality:

    `obsm["X_pursuit"]`
        The scores, n_obs × n_comps. `obsm["pursuit_pca"]` has the first two principal components, to compare.
    `varm["pursuit"]`
        The loadings, n_vars × n_comps. The centred genes, scaled if `scale`, times these are the scores.
    `uns["pursuit"]`
        `params` with the resolved `n_pcs`; `components`, with each one's `value` of the index and, after `n_null`,
        its `pvalue`; and others that :doc:`/storage` lists.

    Examples
    --------
    >>> import scrrr as sr
    >>> adata = sr.datasets.simulate_patchseq()["rna"]
    >>> sr.pp.recipe_patchseq(adata)
    >>> sr.tl.projection_pursuit(adata)
    >>> adata.obsm["X_pursuit"].shape
    (300, 2)
    """
    keys = Keys(key_added)
    adata = modality(data, x)
    check_writable(data, copy=copy)
    check_key(data, key_added, "projection_pursuit", x=x)
    n_comps = whole_number("n_comps", n_comps, 1)
    n_starts = None if n_starts is None else whole_number("n_starts", n_starts, 1, MAX_STARTS)
    n_null = whole_number("n_null", n_null, 0, MAX_SAMPLES)
    if n_null and index == "variance":
        raise ValueError("`n_null` keeps the variances as they are. `pl.spectrum` compares those with noise.")
    if n_null and use_rep is not None:
        raise ValueError(
            f"`n_null` shuffles the genes, and cannot repeat the steps that made {use_rep!r} from them. "
            "For a p-value, search the genes, without `use_rep`."
        )
    rows = full_mask(adata, mask_obs, "obs", within=data)
    inputs = PursuitData(adata, rows, full_mask(adata, mask_var, "var"), layer, use_rep, bool(scale))
    pursuit = Pursuit(checked_index(index, n_comps, data, adata.obs_names[rows], groupby, covariate), n_comps, n_starts)
    components, pcs = inputs.components(n_comps, n_pcs)
    n_pcs = len(pcs.sd)

    generator = np.random.default_rng(rng)
    directions, values = pursuit.run(pcs, components.whitening(n_pcs), generator)
    projection = Projection(inputs, components, pcs, directions)
    entry, loadings = projection.view_entry()
    measures = {"value": values, "sd": np.linalg.norm(directions, axis=1)}
    if n_null:
        null = inputs.null(pursuit, pcs, generator)
        entry["null"] = np.array(resample(Null.draw, null, generator.spawn(n_null), n_jobs, "Shuffled data"))
        measures["pvalue"] = p_values(values, entry["null"])

    entry["components"] = table(ranks(n_comps), **measures)
    entry["params"] = {
        "index": index if isinstance(index, str) else getattr(index, "__name__", type(index).__name__),
        "n_comps": n_comps,
        "n_pcs": n_pcs,
        "use_rep": use_rep,
        "scale": inputs.scale,
        "layer": layer,
        "n_starts": n_starts,
        "groupby": groupby,
        "covariate": covariate,
        "n_null": n_null,
        "rng": stored_seed(rng),
    }
    whitened = projection.whitened_cells()

    changes = view_changes(x, keys, "projection_pursuit", inputs, entry)
    changes.obsm[x, keys.scores] = whitened @ directions.T
    changes.obsm[x, keys.principal] = whitened[:, :2] * pcs.sd[:2]
    changes.varm[x, keys.fit] = loadings
    return changes.write(data, copy=copy)
