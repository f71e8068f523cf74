"""What a page holds: the bibiplot's panels over one list of cells, and the colours to choose from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from mudata import MuData

from ..._inputs.access import layer_of, obs_columns
from ..._results.stored import StoredFit
from ..._results.variables import positions_among
from .._biplot.drawing import MOST_LINES
from .._biplot.panel import Panel, covering_order
from .._cells import colored_cells
from .._choose import Chosen
from .._color import cell_colors, color_values, read_columns
from .._options import EmbeddingOptions
from .colors import ColorChoice, by_category, by_number, holds_numbers

MAX_CELLS = 500_000
"""A browser cannot read a page much beyond 500 MB, and each cell takes some hundred bytes."""


@dataclass(frozen=True, eq=False)
class PagePanel:
    """A panel with a row of scores for every cell of the page, NaN where it has none."""

    title: str
    axis_names: list[str]
    scores: np.ndarray
    variables: pd.DataFrame
    """The rows of `Panel.variables` that are drawn, those with the best claim to a label first."""
    corr: np.ndarray
    n_labelled: int
    first_color: int
    """The position of the first variable among the page's colours. The others follow it."""


@dataclass(frozen=True, eq=False)
class Content:
    """All data of a page. Cells are in the order in which they are drawn."""

    cells: pd.Index
    original_order: np.ndarray
    """Each cell's position in the data."""
    colored: np.ndarray
    """A mask of the cells that are not grey."""
    panels: list[PagePanel]
    colors: list[ColorChoice]
    """One colour for all, then the annotations, then each panel's variables."""
    n_annotations: int
    initial_color: int


def page_content(
    mdata: MuData,
    fit: StoredFit,
    panels: Sequence[Panel],
    choices: Sequence[Chosen],
    annotations: Sequence[str],
    options: EmbeddingOptions,
) -> Content:
    """Gather the data for a page. `choices` says for each panel which variables to label."""
    cells, colored = _cells(panels, options)
    # A fixed random order keeps any category from burying the rest. Grey cells go behind.
    order = np.random.default_rng(0).permutation(len(cells))
    order = order[np.argsort(colored[order], kind="stable")]
    cells = cells[order]
    colored = colored[order]

    color = options["color"]
    names = list(dict.fromkeys(annotations))
    if isinstance(color, str) and color in obs_columns(mdata) and color not in names:
        names.append(color)
    plain = cell_colors(mdata, {"palette": options["palette"] if color is None else None}, fit.layers)
    colors = [by_category(plain, [""], cells)]
    colors += [_looked_up(mdata, fit, name, cells, colored, options) for name in names]
    initial_color = 1 + names.index(color) if color in names else 0

    page_panels = []
    for panel, chosen in zip(panels, choices, strict=True):
        page_panel = _page_panel(_with_columns(panel, fit), chosen, cells, first_color=len(colors))
        page_panels.append(page_panel)
        colors += _variable_colors(fit, page_panel, cells, colored, options)
    if color is not None and color not in names:  # a variable, which need not be in the fit
        wanted = _looked_up(mdata, fit, color, cells, colored, options)
        same = [i for i, other in enumerate(colors) if _are_same(wanted, other)]
        if not same:
            colors.append(wanted)
        initial_color = same[0] if same else len(colors) - 1
    return Content(cells, order, colored, page_panels, colors, len(names), initial_color)


def _are_same(wanted: ColorChoice, offered: ColorChoice) -> bool:
    """Tell whether a variable is offered already, perhaps without the prefix of its modality."""
    return wanted.name.endswith(offered.name) and np.array_equal(wanted.values, offered.values, equal_nan=True)


def _cells(panels: Sequence[Panel], options: EmbeddingOptions) -> tuple[pd.Index, np.ndarray]:
    """Return the cells of all panels, and a mask of those to draw in colour."""
    cells = pd.Index([]).append([panel.cells for panel in panels])
    colored = np.concatenate([colored_cells(panel.fitted, options) for panel in panels])
    kept = ~cells.duplicated()
    if options["unfitted"] == "hide":
        kept &= colored
    if kept.sum() > MAX_CELLS:
        raise ValueError(
            f"A page holds up to {MAX_CELLS:,} cells, not {kept.sum():,}. Pass a subset, such as `mdata[::4]`."
        )
    return cells[kept], colored[kept]


def _with_columns(panel: Panel, fit: StoredFit) -> Panel:
    """Note each variable's `column` in its modality, which is −1 if it has been removed since the fit."""
    side = fit.side(panel.title)
    names = side.adata.var_names
    fitted = positions_among(side.table, fit.keys.fit, side.adata, names)[: len(panel.variables)]
    added = np.flatnonzero(names.isin(panel.variables.index[len(fitted) :]))
    return replace(panel, variables=panel.variables.assign(column=np.append(fitted, added)))


def _page_panel(panel: Panel, chosen: Chosen, cells: pd.Index, *, first_color: int) -> PagePanel:
    labelled = panel.labelled(chosen)
    labelled = labelled[covering_order(panel.corr[labelled], len(labelled))]
    strongest = np.argsort(-np.linalg.norm(panel.corr, axis=1), kind="stable")
    others = strongest[panel.variables["in_fit"].to_numpy(dtype=bool)[strongest] & ~np.isin(strongest, labelled)]
    drawn = np.append(labelled, others[: max(MOST_LINES - len(labelled), 0)])
    scores = pd.DataFrame(panel.scores, index=panel.cells).reindex(cells).to_numpy(np.float32)
    return PagePanel(
        title=panel.title,
        axis_names=panel.axis_names,
        scores=scores,
        variables=panel.variables.iloc[drawn],
        corr=panel.corr[drawn],
        n_labelled=len(labelled),
        first_color=first_color,
    )


def _looked_up(
    mdata: MuData, fit: StoredFit, name: str, cells: pd.Index, colored: np.ndarray, options: EmbeddingOptions
) -> ColorChoice:
    """Offer what `color=name` would show in a static plot."""
    lookup: EmbeddingOptions = {"color": name, "gene_symbols": options["gene_symbols"]}
    if name == options["color"]:
        lookup["palette"] = options["palette"]
    values, _ = color_values(mdata, lookup, fit.layers)
    values = values[~values.index.duplicated()]
    if holds_numbers(values) and lookup.get("palette") is None:
        numbers = values.reindex(cells).to_numpy(np.float64, na_value=np.nan)
        return by_number(name, numbers, colored, options["cmap"])
    coloring = cell_colors(mdata, lookup, fit.layers, cells=cells[colored])
    # The legend has only the categories of coloured cells, and at most a hundred. Tooltips need all.
    examples = pd.Series(values.astype(str).to_numpy(), index=coloring.codes_of(values.index))
    categories = examples[~examples.index.duplicated()].reindex(range(len(coloring.palette)), fill_value="")
    return by_category(coloring, categories.tolist(), cells)


def _variable_colors(
    fit: StoredFit, panel: PagePanel, cells: pd.Index, colored: np.ndarray, options: EmbeddingOptions
) -> list[ColorChoice]:
    """Offer a panel's variables, which are read in one pass."""
    if panel.variables.empty:
        return []
    side = fit.side(panel.title)
    columns = np.zeros(side.adata.n_vars, dtype=bool)
    positions = panel.variables["column"].to_numpy(int)
    columns[positions[positions >= 0]] = True
    values = pd.DataFrame(read_columns(layer_of(side.adata, side.layer), columns), index=side.adata.obs_names)
    values = values.set_axis(np.flatnonzero(columns), axis=1).reindex(index=cells, columns=positions).to_numpy()
    labels = panel.variables["label"]
    return [by_number(label, values[:, j], colored, options["cmap"]) for j, label in enumerate(labels)]
