import gzip
import io
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from mudata import MuData

from .._preprocessing.keys import HIGHLY_VARIABLE
from ._download import published_files
from ._published import paired_counts

_PROTOCOLS = {  # the workbook's headings, under which the same features repeat
    "OneAP spike1": "OneAP",
    "CRamp spike1": "CRamp",
    "2x THR spike1": "THR1",
    "2x THR spike2": "THR2",
    "2x THR spike3": "THR3",
}


def fuzik2016(*, cache: str | os.PathLike[str] | None = None) -> MuData:
    """Load 80 Patch-seq neurons from mouse somatosensory cortex (S1), recorded by :cite:t:`fuzik2016`.

    Cells without both modalities, spike-ins, undetected genes and incomplete features are left out.

    Parameters
    ----------
    cache
        As in :func:`published_files`. The download is 1 MB.

    Returns
    -------
    `"rna"` has UMI counts, the authors' `obs["cell_type"]`, `obs["cell_class"]`, and
    `var["highly_variable"]`, which marks the genes with a mean count above 1. `"ephys"` has 80 features.
    Those of a single spike end in the name of the protocol that evoked it.

    Examples
    --------
    >>> import scrrr as sr
    >>> mdata = sr.datasets.fuzik2016()
    >>> mdata["rna"].shape, mdata["ephys"].shape
    ((80, 13089), (80, 80))
    """
    files = published_files("fuzik2016", cache=cache)
    cells = pd.read_csv(files["obs"], index_col="expr_ids")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The xlrd engine is deprecated")  # by pandas
        counts = pd.read_excel(io.BytesIO(gzip.decompress(files["rna"].read_bytes())), index_col=0)
    counts = counts.loc[~counts.index.str.startswith("ERCC-"), counts.columns.isin(cells.index)]
    counts = counts[counts.any(axis=1)]
    ephys = _features(files["ephys"]).set_axis(cells.index, axis=1)[counts.columns].dropna()
    types = cells["Cell.type"]
    classes = np.where(types.str.startswith("L"), "excitatory", "inhibitory")  # named by their layer
    obs = pd.DataFrame({"cell_type": types, "cell_class": classes})

    mdata = paired_counts(counts, obs, ephys=ephys)
    mdata["rna"].var[HIGHLY_VARIABLE] = counts.mean(axis=1).to_numpy() > 1
    return mdata


def _features(path: Path) -> pd.DataFrame:
    """Read the workbook as features x cells. Its cells are in the order of the table of annotations."""
    sheet = pd.read_excel(path, header=None, skiprows=4, index_col=0, na_values="-")
    protocols = sheet.index.to_series().map(_PROTOCOLS).ffill().fillna("")
    return sheet.set_axis([f"{name.strip()} {protocol}".strip() for name, protocol in protocols.items()])
