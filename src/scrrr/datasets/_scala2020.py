import os

import pandas as pd
from anndata import AnnData
from mudata import MuData

from ._download import published_files
from ._published import paired_counts

_ANNOTATIONS = {"RNA family": "family", "RNA type": "cell_type", "Mouse": "mouse"}
_FAMILY_COLORS = {  # warm for the inhibitory families, and cool for the excitatory ones
    "Pvalb": "#d62f3a",
    "Sst": "#f5a11c",
    "Vip": "#8e5cc2",
    "Lamp5": "#e58fb1",
    "Sncg": "#8c564b",
    "IT": "#3fa34d",
    "CT": "#2b7bba",
    "PT": "#17becf",
    "ET": "#17becf",  # another name for PT
    "NP": "#555555",
}
_OTHER_COLOR = "#bcbd22"
_MORPH_ANNOTATIONS = {"normalized layer": "layer", "cell class": "cell_class"}
_FULL_NAMES = {  # as the body-temperature cohort calls them
    "AP amp": "AP amplitude (mV)",
    "AP amp adapt": "AP amplitude adaptation index",
    "AP amp CV": "AP coefficient of variation",
    "AP thresh": "AP threshold (mV)",
    "AP width": "AP width (ms)",
    "AHP": "Afterhyperpolarization (mV)",
    "AI": "ISI adaptation index",
    "ISI CV": "ISI coefficient of variation",
    "R_input": "Input resistance (MOhm)",
    "Max AP num": "Max number of APs",
    "Tau": "Membrane time constant (ms)",
    "Rebound": "Rebound (mV)",
    "V_rest": "Resting membrane potential (mV)",
    "Rheobase": "Rheobase (pA)",
    "Sag": "Sag ratio",
    "UDR": "Upstroke-to-downstroke ratio",
}


def scala2020(*, morphology: bool = False, cache: str | os.PathLike[str] | None = None) -> MuData:
    """Load 1,213 Patch-seq neurons from mouse motor cortex (M1), recorded by :cite:t:`scala2020`.

    The file holds 1,000 variable genes only, so a cell's depth is its sum over those.

    Parameters
    ----------
    morphology
        Add the morphometrics of the 627 cells that were reconstructed, as the modality `"morph"`.
    cache
        As in :func:`published_files`. The download is 4 MB.

    Returns
    -------
    `"rna"` has read counts, and the authors' `obs["family"]`, `obs["cell_type"]` and `obs["mouse"]`.
    `"ephys"` has 16 features, and in `var["full_name"]` their names in :func:`scala2020_phys_temp`.
    `AP amp CV`, `AI` and `ISI CV` are on a log scale here, judging by their negative values, and there they are not.

    `"morph"` has 61 features, and the authors' `obs["layer"]` and `obs["cell_class"]`. Apical dendrites were
    measured in excitatory cells only, and axons in inhibitory ones, so 37 features are NaN in one class.

    Examples
    --------
    >>> import scrrr as sr
    >>> mdata = sr.datasets.scala2020()
    >>> mdata["rna"].shape, mdata["ephys"].shape
    ((1213, 1000), (1213, 16))
    """
    counts, obs, ephys = _tables("scala2020", cache)
    if morphology:
        mdata = paired_counts(counts, obs, ephys=ephys, morph=_morphometrics(ephys.index, cache))
        for theirs, ours in _MORPH_ANNOTATIONS.items():
            mdata["morph"].obs[ours] = mdata.obs.pop(theirs)
    else:
        mdata = paired_counts(counts, obs, ephys=ephys)
    mdata["ephys"].var["full_name"] = mdata["ephys"].var_names.map(_FULL_NAMES)
    _color_families(mdata["rna"])
    return mdata


def scala2020_phys_temp(*, cache: str | os.PathLike[str] | None = None) -> MuData:
    """Load the second cohort of :cite:t:`scala2020`: 185 M1 neurons, recorded at body temperature.

    The data is as published. One cell lacks electrophysiology, and two values are missing.

    Parameters
    ----------
    cache
        As in :func:`published_files`. The download is 3 MB.

    Returns
    -------
    `"rna"` has read counts of all genes, and the authors' `obs["family"]`, `obs["cell_type"]` and
    `obs["mouse"]`. `"ephys"` has 29 features.

    Examples
    --------
    >>> import scrrr as sr
    >>> mdata = sr.datasets.scala2020_phys_temp()
    >>> mdata["rna"].shape, mdata["ephys"].shape
    ((185, 30749), (184, 29))
    """
    counts, obs, ephys = _tables("scala2020_phys_temp", cache)
    mdata = paired_counts(counts, obs, ephys=ephys)
    _color_families(mdata["rna"])
    return mdata


def _color_families(rna: AnnData) -> None:
    families = rna.obs["family"].cat.categories
    rna.uns["family_colors"] = [_FAMILY_COLORS.get(family, _OTHER_COLOR) for family in families]


def _tables(name: str, cache: str | os.PathLike[str] | None) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Read the counts, the annotations and the electrophysiology."""
    files = published_files(name, cache=cache)
    obs = pd.read_csv(files["obs"], sep="\t", index_col="Cell")[list(_ANNOTATIONS)]
    counts = pd.read_csv(files["rna"], index_col=0)
    ephys = pd.read_csv(files["ephys"], index_col=0)
    return counts, obs.rename(columns=_ANNOTATIONS), ephys


def _morphometrics(cells: pd.Index, cache: str | os.PathLike[str] | None) -> pd.DataFrame:
    """Read the morphometrics of these cells, whose names lack the underscores that the file has."""
    path = published_files("scala2020_morph", cache=cache)["morph"]
    table = pd.read_csv(path, index_col=0, dtype={"normalized layer": "category"})
    return table[table.index.str.replace("_", "").isin(cells)]
