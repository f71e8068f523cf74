import os

import pandas as pd
from mudata import MuData

from ._download import published_files
from ._published import paired_counts

_ANNOTATIONS = {"RNA family": "family", "RNA type": "cell_type", "Mouse": "mouse"}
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


def scala2020(*, cache: str | os.PathLike[str] | None = None) -> MuData:
    """Load 1,213 Patch-seq neurons from mouse motor cortex (M1), recorded by :cite:t:`scala2020`.

    The file holds 1,000 variable genes only, so a cell's depth is its sum over those.

    Parameters
    ----------
    cache
        As in :func:`published_files`. The download is 4 MB.

    Returns
    -------
    `"rna"` has read counts, and the authors' `obs["family"]`, `obs["cell_type"]` and `obs["mouse"]`.
    `"ephys"` has 16 features, and in `var["full_name"]` their names in :func:`scala2020_phys_temp`.
    `AP amp CV`, `AI` and `ISI CV` are on a log scale here, judging by their negative values, and there they are not.

    Examples
    --------
    >>> import scrrr as sr
    >>> mdata = sr.datasets.scala2020()
    >>> mdata["rna"].shape, mdata["ephys"].shape
    ((1213, 1000), (1213, 16))
    """
    mdata = _load("scala2020", cache)
    mdata["ephys"].var["full_name"] = mdata["ephys"].var_names.map(_FULL_NAMES)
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
    return _load("scala2020_phys_temp", cache)


def _load(name: str, cache: str | os.PathLike[str] | None) -> MuData:
    files = published_files(name, cache=cache)
    obs = pd.read_csv(files["obs"], sep="\t", index_col="Cell")[list(_ANNOTATIONS)]
    counts = pd.read_csv(files["rna"], index_col=0)
    ephys = pd.read_csv(files["ephys"], index_col=0, dtype=str)  # pandas 2 would round the last digit
    return paired_counts(counts, ephys, obs.rename(columns=_ANNOTATIONS))
