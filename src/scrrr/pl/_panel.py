"""Drawing biplots: cells as dots, and variables as lines that end at their correlations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Circle
from scipy.ndimage import gaussian_filter1d

from .._data.stored import Side
from ._choose import Chosen, pick, share
from ._color import Coloring, dot, dot_size
from ._figure import FAINT, FONT_SIZE, INK, LITERAL, dress, legend, note, panels
from ._labels import Labels

RADIUS = 3.0
"""The length of a correlation of 1, in standard deviations of the scores."""

_ALWAYS_LABELLED, _LETTERS, _MOST_LINES = 40, 400, 100
_SIDE = 4.9


@dataclass(frozen=True, eq=False)
class Panel:
    """What one biplot shows. Arrays have a column for each of one or two components."""

    title: str
    axis_names: list[str]
    cells: pd.Index
    scores: np.ndarray
    """Scaled to unit variance."""
    names: pd.Index
    corr: np.ndarray
    labelled: np.ndarray
    """The positions of the variables that get a label."""
    stability: np.ndarray | None = None
    query: np.ndarray | None = None
    query_colors: Any = "white"


def side_panel(side: Side, columns: list[int], chosen: Chosen) -> Panel:
    """Lay out one side of a stored fit."""
    corr, names = side.columns("corr")[:, columns], side.table.index
    scores = side.scores()[:, columns] / side.sd[columns]
    axis_names = [f"Component {k + 1}" for k in columns]
    return Panel(
        side.name, axis_names, side.adata.obs_names, scores, names, corr, to_label(names, corr, chosen)
    )


def to_label(names: pd.Index, corr: np.ndarray, chosen: Chosen) -> np.ndarray:
    """Pick variables by the length of their lines. By default, long names leave room for fewer."""
    strength, default = np.linalg.norm(corr, axis=1), len(names)
    if default > _ALWAYS_LABELLED:
        letters = np.cumsum([len(str(name)) + 3 for name in names[pick(names, strength, None, default)]])
        default = max((letters <= _LETTERS).sum(), 5)
    return pick(names, strength, chosen, default, least=0)


def draw_panels(
    shown: Sequence[Panel], coloring: Coloring, size: float | None, ax: Axes | Iterable[Axes] | None
) -> list[Axes]:
    """Draw biplots side by side, at one scale and with one legend."""
    rows = max(len(panel.labelled) if panel.corr.shape[1] == 1 else 0 for panel in shown)
    height = max(_SIDE + 0.25, 2.2 + 0.14 * rows)
    axes = panels(ax, len(shown), size=(_SIDE, height), margin=coloring.width)
    points = [xy for panel in shown for xy in (panel.scores, panel.query) if xy is not None]
    # Far outliers widen the view. The circle then grows too, so that the lines stay readable.
    radius = max(RADIUS, 0.25 * max(np.ptp(_extent([xy], 0), axis=0).max() for xy in points))
    boxes = [_extent([panel.scores, panel.query, panel.corr * radius * 1.2], 1.2 * radius) for panel in shown]
    half = 0.52 * max(np.ptp(box, axis=0).max() for box in boxes)
    for one, panel, box in zip(axes, shown, boxes, strict=True):
        _frame(one, panel)
        limits = box.mean(axis=0)[:, None] + [-half, half]
        one.set_xlim(*limits[0])
        if len(limits) == 2:
            one.set(ylim=limits[1], aspect="equal")
            _plane(one, panel, coloring, size, radius)
        else:
            _strip(one, panel, coloring, size, radius, rows)
    coloring.add_key(axes[-1])
    return axes


def _extent(arrays: Sequence[np.ndarray | None], least: float) -> np.ndarray:
    """Return the lowest and the highest value in each column, reaching at least `least` from zero."""
    values = np.vstack([array for array in arrays if array is not None])
    return np.array([np.nanmin(values, axis=0, initial=-least), np.nanmax(values, axis=0, initial=least)])


def _frame(ax: Axes, panel: Panel) -> None:
    dress(ax, x=panel.axis_names[0], y="".join(panel.axis_names[1:]))
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color=FAINT, linewidth=0.8)
    ax.set_title(panel.title, loc="left", fontsize=FONT_SIZE + 3, fontweight="bold", color=INK, **LITERAL)
    percent = "" if panel.stability is None else "% of bootstrap replicates"
    note(ax, percent, share(panel.labelled, panel.names, "labelled"))


def _plane(ax: Axes, panel: Panel, coloring: Coloring, size: float | None, radius: float) -> None:
    """Draw two components: a scatter plot under the correlation circle."""
    ax.add_patch(Circle((0, 0), radius, fill=False, edgecolor="#b4b4b4", linewidth=0.8, zorder=0.5))
    cross = radius * np.array([[[-1, 0], [1, 0]], [[0, -1], [0, 1]]])
    ax.add_collection(LineCollection(list(cross), colors="#e6e6e6", linewidths=0.6, zorder=0.4))
    _cells(ax, panel, coloring, size, panel.scores, panel.query)
    lines = np.stack([np.zeros(panel.corr.shape), radius * panel.corr], axis=1)
    if len(panel.labelled) < len(lines) <= _MOST_LINES:
        rest = np.delete(lines, panel.labelled, axis=0)
        ax.add_collection(LineCollection(list(rest), colors=INK, alpha=0.16, linewidths=0.5, zorder=2))
    Labels(ax, _lines(ax, panel, lines[panel.labelled]), lines[panel.labelled], panel.scores)


def _strip(ax: Axes, panel: Panel, coloring: Coloring, size: float | None, radius: float, rows: int) -> None:
    """Draw one component: a swarm of cells, above a row for each variable. The circle is two lines."""
    ax.set_ylim(0, 1)
    ax.set_xticks([-radius, 0, radius], ["r = −1", "0", "r = 1"])
    ax.vlines(
        [-radius, 0, radius], 0, 1, colors=["#b4b4b4", "#e6e6e6", "#b4b4b4"], linewidths=0.8, zorder=0.5
    )
    split = 0.72 if rows else 0.0
    query = None if panel.query is None else _swarm(panel.query[:, 0], split)
    _cells(ax, panel, coloring, size, _swarm(panel.scores[:, 0], split), query)
    corr, step = panel.corr[panel.labelled, 0], split / (max(len(panel.labelled), 8) + 1)
    lines = np.zeros((len(corr), 2, 2))
    lines[:, 1, 0] = radius * corr
    lines[:, :, 1] = split - step * (1 + np.argsort(np.argsort(-corr, kind="stable")))[:, None]
    # Each name stands across the zero line from its own line, where there is always room.
    Labels(ax, _lines(ax, panel, lines), lines[:, ::-1], np.empty((0, 2)), row_height=step)


def _swarm(x: np.ndarray, bottom: float) -> np.ndarray:
    """Spread cells between `bottom` and 1, more widely where they are dense."""
    counts, edges = np.histogram(x[np.isfinite(x)], bins=100)
    density = gaussian_filter1d(counts.astype(float), sigma=4, mode="constant")
    width = np.interp(x, (edges[1:] + edges[:-1]) / 2, density / density.max())
    spread = np.empty(len(x))
    spread[np.argsort(x)] = np.arange(len(x)) * 0.618034 % 1 - 0.5  # the golden ratio parts neighbours
    return np.column_stack([x, bottom + (1 - bottom) * (0.5 + 0.85 * width * spread)])


def _cells(
    ax: Axes, panel: Panel, coloring: Coloring, size: float | None, xy: np.ndarray, query: np.ndarray | None
) -> None:
    coloring.scatter(ax, xy, panel.cells, size, faded=query is not None)
    if query is None:
        return
    area = 0.8 * dot_size(len(query)) if size is None else size
    style: dict[str, Any] = {"marker": "D", "edgecolors": INK, "linewidths": min(0.5, area / 15)}
    ax.scatter(query[:, 0], query[:, 1], area, panel.query_colors, rasterized=len(query) > 10_000, **style)
    handle = dot("white", marker="D", ms=4.5, mew=0.6, mec=INK)
    corner: dict[str, Any] = {
        "loc": "upper right",
        "bbox_to_anchor": (1, 0),
        "borderaxespad": 0,
        "handletextpad": 0,
    }
    legend(ax, [handle], [f"query (n = {len(query):,})"], fontsize=FONT_SIZE - 1, **corner)


def _lines(ax: Axes, panel: Panel, lines: np.ndarray) -> list[str]:
    """Draw the labelled variables' lines, paler where they are unstable, and return their labels."""
    names = [str(name) for name in panel.names[panel.labelled]]
    colors = np.tile(to_rgba_array(INK, alpha=0.75), (len(lines), 1))
    if panel.stability is not None:
        stability = panel.stability[panel.labelled]
        names = [f"{name} {value:.0%}" for name, value in zip(names, stability, strict=True)]
        colors[:, 3] = 0.12 + 0.78 * stability**2
    ax.add_collection(LineCollection(list(lines), colors=colors, linewidths=0.75, zorder=3), autolim=False)
    ax.scatter(lines[:, 1, 0], lines[:, 1, 1], s=11, c=INK, edgecolors="white", linewidths=0.45, zorder=4)
    return names
