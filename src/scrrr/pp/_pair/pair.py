import os
import warnings
from typing import TypeAlias

import pandas as pd
from anndata import AnnData
from mudata import MuData

from ..._results.keys import Keys
from ..._utils.messages import listing, logger
from .annotations import storable
from .cell_names import common_spelling
from .modalities import checked_table, copied_modality
from .orientation import locate_cells
from .tables import Table

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series


def pair(*, obs: Source | None = None, **modalities: Source | AnnData) -> MuData:
    """Build a MuData from files or tables that describe the same cells.

    The cell names that the tables share show whether each has its cells in rows or in columns. Names that
    differ only in case, spaces or underscores match, unless that is ambiguous. Titles, empty rows and a
    spreadsheet's summaries are dropped. Text, identifiers and a counting tool's summary become annotations.
    Numbers that arrived as text are read, or refused with the cause.
    The logger `"scrrr"` tells what was done, and :doc:`/tables` has the rules.

    Parameters
    ----------
    obs
        Annotations of the cells, as a path or a DataFrame. Its spelling of a name is the one that is kept.
        If it has two identifiers, it links modalities that use one each.
    **modalities
        Two or more tables, each under the name of its modality. Each is a DataFrame, an AnnData, or the path
        of delimited text (which may be compressed), a workbook or an `.h5ad` file. They are copied and never
        changed. A sparse `X` stays sparse, and a Dask array stays lazy. A backed `X` becomes a Dask array.

    Returns
    -------
    A MuData in which each modality keeps its own cells, in its own order. `obs` has the columns of the
    argument `obs`, and those of the other tables that hold no measurements.

    Examples
    --------
    >>> import pandas as pd
    >>> import scrrr as sr
    >>> counts = pd.DataFrame({"cell_1": [0, 9], "cell_2": [4, 0]}, index=["Sst", "Vip"])
    >>> ephys = pd.DataFrame({"name": ["Cell 2", "Cell 1"], "tau": [12.5, 8.0], "layer": ["L5", "L1"]})
    >>> mdata = sr.pp.pair(rna=counts, ephys=ephys)
    >>> mdata["ephys"].to_df()
             tau
    cell_2  12.5
    cell_1   8.0
    >>> mdata.obs["layer"].to_dict()
    {'cell_1': 'L1', 'cell_2': 'L5'}
    """
    if len(modalities) < 2:
        raise TypeError("Pass at least two modalities by name, as in `pair(rna=counts, ephys=features)`.")
    given = modalities if obs is None else {**modalities, "obs": obs}
    for name in given:
        Keys(name)  # which refuses a name that a file cannot hold

    mods: dict[str, AnnData] = {}
    labels: dict[str, pd.DataFrame] = {}
    with warnings.catch_warnings():
        # Features may share a name, within an AnnData or between modalities.
        warnings.filterwarnings("ignore", r".*(var_names|Variable names|Observation names)", UserWarning)
        tables = {name: checked_table(name, table) for name, table in given.items()}
        places = locate_cells(tables)
        for name, table in tables.items():
            place = places[name]
            known = set().union(*(other.keys for other in places.values() if other is not place))
            logger.info("Found the cells of %r in its %s.", name, "columns" if place.transposed else "rows")
            if isinstance(table, AnnData):
                mods[name], labels[name] = copied_modality(name, table, place, known)
            elif name == "obs":
                labels = {name: Table(name, table, place, known).annotations(), **labels}
            else:
                mods[name], labels[name] = Table(name, table, place, known).modality()
        _respell(mods, labels)
        _report(mods, labels.get("obs"))
        mdata = MuData(mods)
    for column, values in _joined(labels, mdata).items():
        mdata.obs[column] = values
    return mdata


def _respell(mods: dict[str, AnnData], labels: dict[str, pd.DataFrame]) -> None:
    """Give each cell one name: that in `obs`, or else that in the first modality that has it."""
    cells = {name: frame.index for name, frame in labels.items()}
    for name, spelled in common_spelling(cells).items():
        if name in mods:
            mods[name].obs_names = spelled[cells[name].get_indexer(mods[name].obs_names)]
        labels[name].index = spelled


def _report(mods: dict[str, AnnData], obs: pd.DataFrame | None) -> None:
    """Log which cells are in which tables, and refuse a modality that shares none."""
    n_modalities = pd.concat([adata.obs_names.to_series() for adata in mods.values()]).value_counts(sort=False)
    for name, adata in mods.items():
        lone = adata.obs_names[n_modalities[adata.obs_names].to_numpy() == 1]
        if len(lone) == adata.n_obs:
            examples = "; ".join(f"{mod!r} has {listing(other.obs_names, 3)}" for mod, other in mods.items())
            raise ValueError(f"{name!r} shares no cell that has values with another modality: {examples}.")
        if len(lone):
            logger.warning("Kept the cells that are in %r only: %s.", name, listing(lone))
    absent = [] if obs is None else n_modalities.index.difference(obs.index, sort=False)
    if len(absent):
        logger.warning("`obs` lacks these cells: %s.", listing(absent))
    sizes = ", ".join(f"{name!r} has {adata.n_obs} x {adata.n_vars}" for name, adata in mods.items())
    logger.info("Matched %d cells in all modalities: %s.", (n_modalities == len(mods)).sum(), sizes)


def _joined(labels: dict[str, pd.DataFrame], mdata: MuData) -> pd.DataFrame:
    """Align all annotations with the cells. A name that is taken gets that of its table added."""
    taken = {column for adata in mdata.mod.values() for column in adata.obs}
    parts = [pd.DataFrame(index=mdata.obs_names)]
    for name, frame in labels.items():
        names = [f"{column} ({name})" if column in taken else column for column in frame]
        taken.update(names)
        parts.append(frame.set_axis(names, axis=1).reindex(mdata.obs_names))
    return storable(pd.concat(parts, axis=1))
