"""Drawing biplots in matplotlib: cells as dots, and variables as lines that end at their correlations."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, LineCollection
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from .._cells import add_key, colored_cells, dot, dot_size, draw_cells, draw_grey_cells, key_width, name_on_data
from .._choose import report_left_out, share
from .._color import MANY_CELLS, Coloring
from .._figure import (
    FAINT,
    HAIRLINE,
    INK,
    LETTER_INCHES,
    MUTED,
    ROW_INCHES,
    SOFT,
    gene_font,
    grid_columns,
    inches,
    names_that_fit,
    note,
    panels,
    points,
    stroke,
    style_embedding,
    zoom,
)
from .._options import EmbeddingOptions
from .labels import LABEL_STYLE, Labels
from .panel import Panel, covering_order
from .view import Content, SharedView

RADIUS = 3.0
"""The length of a correlation of 1, in standard deviations of the scores."""

_SMALLEST_CIRCLE = 0.26
"""Far outliers widen the view. The radius then grows, to stay at this share of it."""

MOST_LINES = 100
"""Of more variables than this, only the labelled ones get a line."""

_PLANE_INCHES = (5.6, 5.1)
_SMALL_PLANE_INCHES = (5.2, 4.6)
"""For a figure with several rows."""

_STRIP_INCHES = 5.0
_SWARM_SHARE = 0.28
"""With one component, the cells take this share of the height, and the variables' rows the rest."""

_GOLDEN_RATIO = 0.618034
"""Its multiples fall evenly between 0 and 1, and never close to the one before."""


@dataclass(frozen=True, eq=False)
class Biplot:
    """A panel of one or two components, with its labels chosen."""

    panel: Panel
    labelled: np.ndarray
    """The positions of the variables that get a label."""
    texts: list[str]
    """Their labels."""
    emphasis: np.ndarray | None = None
    """From 0 to 1 for each of them: how dark its line is."""
    remarks: list[str] = field(default_factory=list)
    """What the marks in the labels mean."""
    query_colors: Any = "white"

    @property
    def priority(self) -> np.ndarray:
        """The labels in the order in which they deserve the room: for their direction, and their emphasis."""
        weights = 1.0 if self.emphasis is None else self.emphasis[:, None]
        return covering_order(weights * self.panel.corr[self.labelled], len(self.labelled))


def draw_biplots(rows: Sequence[Sequence[Biplot]], coloring: Coloring, options: EmbeddingOptions) -> list[Axes]:
    """Draw a grid of biplots, at one scale and with one legend."""
    biplots = [biplot for row in rows for biplot in row]
    in_view = [_cells_in_view(biplot.panel, options) for biplot in biplots]
    span = max(np.ptp(_extent(xy, RADIUS), axis=0).max() for xy in in_view)
    radius = max(RADIUS, _SMALLEST_CIRCLE * span)
    if len(rows) > 1 and len(rows[0]) > 1:
        columns = len(rows[0])
    else:
        columns = grid_columns(options, len(biplots), default=max(len(rows[0]), 3))

    if biplots[0].panel.scores.shape[1] == 1:
        n_rows = max(len(biplot.labelled) for biplot in biplots)
        size = (_STRIP_INCHES, max(4.4, 1.5 + ROW_INCHES * n_rows / (1 - _SWARM_SHARE)))
        columns = len(biplots)
        axes = panels(options, len(biplots), size=size, margin=key_width(coloring))
        for ax, biplot in zip(axes, biplots, strict=True):
            _draw_strip(ax, biplot, coloring, radius, options)
    else:
        size = _PLANE_INCHES if len(rows) == 1 else _SMALL_PLANE_INCHES
        axes = panels(options, len(biplots), size=size, columns=columns, margin=key_width(coloring))
        for ax, biplot in zip(axes, biplots, strict=True):
            _draw_plane(ax, biplot, coloring, radius, options)
        SharedView(axes, [_content(biplot, xy, radius) for biplot, xy in zip(biplots, in_view, strict=True)])
    add_key(axes[columns - 1], coloring, options)
    return axes


def _cells_in_view(panel: Panel, options: EmbeddingOptions) -> np.ndarray:
    scores = panel.scores[colored_cells(panel.fitted, options)]
    return scores if panel.query is None else np.vstack([scores, panel.query])


def _extent(xy: np.ndarray, least: float) -> np.ndarray:
    """Return the lowest and the highest value of each column, reaching at least `least` from zero."""
    return np.array([np.nanmin(xy, axis=0, initial=-least), np.nanmax(xy, axis=0, initial=least)])


def _content(biplot: Biplot, cells: np.ndarray, radius: float) -> Content:
    """Collect what must be in view: the cells, the circle, and the lines with the room that their labels need."""
    corners = _extent(cells, radius if len(biplot.panel.variables) else 1.0)
    tips = biplot.panel.corr[biplot.labelled]
    widths = LETTER_INCHES * np.array([len(text) + 2 for text in biplot.texts])
    sizes = zoom() * np.column_stack([widths, np.full(len(tips), 1.5 * ROW_INCHES)])
    # A label lies beyond its tip along an axis, unless the line is nearly at right angles to that axis.
    room = np.clip(3 * tips, -1, 1) * sizes
    return Content(np.vstack([corners, radius * tips]), np.vstack([np.zeros((2, 2)), room]))


def _draw_plane(ax: Axes, biplot: Biplot, coloring: Coloring, radius: float, options: EmbeddingOptions) -> None:
    """Draw two components: a scatter plot under the correlation circle."""
    panel = biplot.panel
    x_name, y_name = (_broken_to_fit(name, inches(ax).min()) for name in panel.axis_names)
    style_embedding(ax, title=panel.title, x=x_name, y=y_name)
    _draw_all_cells(ax, biplot, panel.scores, panel.query, coloring, options)
    _add_corner_key(ax, _corner_key(biplot, options))
    if panel.variables.empty:
        return

    ax.add_patch(Circle((0, 0), radius, fill=False, edgecolor=SOFT, linewidth=stroke(0.8), zorder=0.5))
    cross = radius * np.array([[[-1, 0], [1, 0]], [[0, -1], [0, 1]]])
    ax.add_collection(LineCollection(list(cross), colors=HAIRLINE, linewidths=stroke(0.6), zorder=0.4))
    lines = np.stack([np.zeros(panel.corr.shape), radius * panel.corr], axis=1)
    in_fit = np.flatnonzero(panel.variables["in_fit"])
    unlabelled = np.setdiff1d(in_fit, biplot.labelled)
    if len(unlabelled) and len(in_fit) <= MOST_LINES:
        ax.add_collection(LineCollection(list(lines[unlabelled]), colors=INK, alpha=0.16, lw=stroke(0.5), zorder=2))
    Labels(
        ax,
        biplot.texts,
        lines[biplot.labelled],
        priority=biplot.priority,
        cells=panel.scores[colored_cells(panel.fitted, options)],
        marks=_draw_lines(ax, biplot, lines[biplot.labelled]),
        n_variables=_n_variables(biplot),
        font=_font(panel, options),
    )


def _draw_strip(ax: Axes, biplot: Biplot, coloring: Coloring, radius: float, options: EmbeddingOptions) -> None:
    """Draw one component: a swarm of cells, above a row for each variable. The circle is two lines."""
    biplot = _with_rows_that_fit(biplot, options)
    panel = biplot.panel
    corr = panel.corr[biplot.labelled, 0]
    style_embedding(ax, title=panel.title, x=_broken_to_fit(panel.axis_names[0], inches(ax)[0]))
    low, high = _extent(np.append(_cells_in_view(panel, options), radius * corr)[:, None], radius)[:, 0]
    ax.set(xlim=(low - 0.15 * radius, high + 0.15 * radius), ylim=(0, 1))
    floor = 1 - _SWARM_SHARE if len(corr) else 0.0
    query = None if panel.query is None else _swarm(panel.query[:, 0], floor)
    _draw_all_cells(ax, biplot, _swarm(panel.scores[:, 0], floor), query, coloring, options)
    key = _corner_key(biplot, options)
    _add_corner_key(ax, key)
    if panel.variables.empty:
        return

    ax.set_xticks([-radius, 0, radius], ["r = −1", "0", "1"])
    ax.vlines([-radius, 0, radius], 0, 1, colors=[SOFT, HAIRLINE, SOFT], linewidths=stroke(0.8), zorder=0.5)
    rows = np.argsort(np.argsort(-corr, kind="stable"))
    heights = floor * (1 - (1 + rows) / (max(len(corr), 8) + 1 + len(key)))
    lines = np.zeros((len(corr), 2, 2))
    lines[:, 1, 0] = radius * corr
    lines[:, :, 1] = heights[:, None]
    _draw_lines(ax, biplot, lines)
    # Each name stands across the zero line from its own line, where nothing else is.
    for text, r, height in zip(biplot.texts, corr, heights, strict=True):
        x, side = (-0.04 * radius, "right") if r > 0 else (0.04 * radius, "left")
        ax.text(x, height, text, ha=side, va="center", **LABEL_STYLE, **_font(panel, options))
    note(ax, share(len(corr), _n_variables(biplot), "labelled"))


def _broken_to_fit(axis_name: str, length: float) -> str:
    """Give the part in brackets a line of its own, or two, if the whole is longer than `length` inches."""
    n_letters = length / (LETTER_INCHES * points(plt.rcParams["axes.labelsize"]) / 10)
    if len(axis_name) < n_letters:
        return axis_name
    two_lines = axis_name.replace(" (", "\n(")
    return two_lines if len(two_lines.splitlines()[-1]) < 1.1 * n_letters else two_lines.replace(" r =", "\nr =")


def _with_rows_that_fit(biplot: Biplot, options: EmbeddingOptions) -> Biplot:
    room = names_that_fit(options, reserved=0.9)
    if room is None:
        return biplot
    n_rows = max(int(0.9 * (1 - _SWARM_SHARE) * room) - 1 - len(_corner_key(biplot, options)), 1)
    if n_rows >= len(biplot.labelled):
        return biplot
    kept = np.sort(biplot.priority[:n_rows])
    report_left_out(np.delete(biplot.texts, kept).tolist(), len(biplot.texts))
    return replace(
        biplot,
        labelled=biplot.labelled[kept],
        texts=[biplot.texts[i] for i in kept],
        emphasis=None if biplot.emphasis is None else biplot.emphasis[kept],
    )


def _swarm(x: np.ndarray, floor: float) -> np.ndarray:
    """Spread cells between `floor` and 1, more widely where they are dense."""
    from scipy.ndimage import gaussian_filter1d

    counts, edges = np.histogram(x[np.isfinite(x)], bins=100)
    density = gaussian_filter1d(counts.astype(float), sigma=4, mode="constant")
    width = np.interp(x, (edges[1:] + edges[:-1]) / 2, density / density.max())
    jitter = np.empty(len(x))
    jitter[np.argsort(x)] = np.arange(len(x)) * _GOLDEN_RATIO % 1 - 0.5
    return np.column_stack([x, floor + (1 - floor) * (0.5 + 0.85 * width * jitter)])


def _draw_all_cells(
    ax: Axes, biplot: Biplot, xy: np.ndarray, query: np.ndarray | None, coloring: Coloring, options: EmbeddingOptions
) -> None:
    """Draw the fitted cells, those outside the fit behind them, and the query in front."""
    size = options["size"]
    colored = colored_cells(biplot.panel.fitted, options)
    cells = biplot.panel.cells[colored]
    draw_cells(ax, xy[colored], cells, coloring, size, faded=query is not None)
    name_on_data(ax, xy[colored], cells, coloring, options)
    if options["unfitted"] == "grey" and not colored.all():
        draw_grey_cells(ax, xy[~colored], dot_size(ax, len(xy)) if size is None else size)
    if query is not None:
        area = 0.8 * dot_size(ax, len(query)) if size is None else size
        style: dict[str, Any] = {"label": "query", "marker": "D", "edgecolors": INK, "linewidths": min(0.5, area / 15)}
        ax.scatter(query[:, 0], query[:, 1], area, biplot.query_colors, rasterized=len(query) > MANY_CELLS, **style)


def _draw_lines(ax: Axes, biplot: Biplot, lines: np.ndarray) -> list[Collection]:
    """Draw the labelled variables' lines and tips. Those outside the fit are dashed and hollow."""
    if not len(lines):
        return []
    in_fit = biplot.panel.variables["in_fit"].to_numpy()[biplot.labelled]
    opacity = np.full(len(lines), 0.7) if biplot.emphasis is None else 0.12 + 0.78 * biplot.emphasis**2
    dashes = ["solid" if inside else "dashed" for inside in in_fit]
    shafts = LineCollection(list(lines), colors=INK, alpha=opacity, linestyles=dashes, lw=stroke(0.7), zorder=3)
    ax.add_collection(shafts, autolim=False)
    style: dict[str, Any] = {
        "c": np.where(in_fit, INK, "white"),
        "edgecolors": np.where(in_fit, "white", INK),
        "alpha": np.ones(len(lines)),
    }
    tips = ax.scatter(lines[:, 1, 0], lines[:, 1, 1], 13 * zoom() ** 1.5, linewidths=stroke(0.5), zorder=4, **style)
    return [shafts, tips]


def _font(panel: Panel, options: EmbeddingOptions) -> dict[str, Any]:
    return gene_font(options) if panel.has_genes else {}


def _n_variables(biplot: Biplot) -> int:
    """Count the model's variables, and the others that were asked for."""
    in_fit = biplot.panel.variables["in_fit"].to_numpy()
    return in_fit.sum() + (~in_fit[biplot.labelled]).sum()


def _corner_key(biplot: Biplot, options: EmbeddingOptions) -> dict[str, Line2D]:
    """Return what explains every mark but the colours, and the handle for each."""
    panel = biplot.panel
    entries = {}
    n_grey = np.count_nonzero(~colored_cells(panel.fitted, options))
    if n_grey and options["unfitted"] == "grey":
        entries[f"not fitted (n = {n_grey:,})"] = dot(FAINT)
    if panel.query is not None:
        entries[f"query (n = {len(panel.query):,})"] = dot("white", marker="D", ms=4.5 * zoom(), mew=0.6, mec=INK)
    if not panel.variables["in_fit"].iloc[biplot.labelled].all():
        entries["not in the model"] = dot("white", ms=3.6 * zoom(), mew=stroke(0.5), mec=INK)
    return entries | {remark: dot("none", marker="") for remark in biplot.remarks}


def _add_corner_key(ax: Axes, entries: dict[str, Line2D]) -> None:
    """Put a small legend in a corner that the circle leaves free. It leaves `ax.legend` to the colours."""
    if not entries:
        return
    handle_length = 0.8 if any(handle.get_marker() for handle in entries.values()) else 0
    spacing: dict[str, Any] = {"handletextpad": handle_length / 2, "labelspacing": 0.2, "borderaxespad": 0.1}
    look: dict[str, Any] = {"fontsize": "small", "labelcolor": MUTED, "edgecolor": "none", "framealpha": 0.7}
    key = Legend(
        ax, list(entries.values()), list(entries), loc="lower left", handlelength=handle_length, **spacing, **look
    )
    key.set_in_layout(False)
    ax.add_artist(key)
