"""What all plots share: where they draw, what they return, and how they write text."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

Drawn: TypeAlias = Figure | Axes | list[Axes] | None
"""What a plot returns."""

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Keywords for any text that holds a user's names, so that `$a_$` is drawn as it is spelt."""

INK, MUTED, FAINT = "#222222", "#777777", "#d3d3d3"
BLUE, RED = "#5b8dbe", "#d9776a"
FONT_SIZE = 9


def panels(
    ax: Axes | Iterable[Axes] | None,
    n: int = 1,
    *,
    size: tuple[float, float],
    columns: int | None = None,
    margin: float = 0.0,
) -> list[Axes]:
    """Return the caller's `n` axes, or those of a new figure.

    Each new panel gets `size` inches, and the figure `margin` more on the right, for a legend. Call this
    after all checks, so that an error leaves no empty figure behind.
    """
    if ax is not None:
        axes = list(np.ravel(np.array(ax, dtype=object)))
        if len(axes) != n or not all(isinstance(one, Axes) for one in axes):
            raise ValueError(f"This plot has {n} panel(s), so `ax` must be {n} matplotlib Axes.")
        return axes
    columns = min(columns or n, n)
    rows = -(-n // columns)
    figure = plt.figure(figsize=(size[0] * columns + margin, size[1] * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    return [figure.add_subplot(grid[i]) for i in range(n)]


def finish(axes: Sequence[Axes], show: bool | None, return_fig: bool) -> Drawn:
    """Return the figure if asked; otherwise show it, or return the axes if it is not to be shown."""
    if return_fig:
        figure: Any = axes[0].figure
        return figure.figure  # the whole figure, also for axes in a subfigure
    if show is None:
        import scanpy as sc

        show = sc.settings.autoshow
    if show:
        plt.show()
        return None
    return axes[0] if len(axes) == 1 else list(axes)


def dress(ax: Axes, *, title: str = "", x: str = "", y: str = "") -> None:
    """Give a panel its literal title and axis labels, and the plain look that all plots have."""
    ax.set_title(title, fontsize=FONT_SIZE + 2, **LITERAL)
    ax.set_xlabel(x, fontsize=FONT_SIZE, **LITERAL)
    ax.set_ylabel(y, fontsize=FONT_SIZE, **LITERAL)
    ax.tick_params(labelsize=FONT_SIZE - 1, color=MUTED)
    ax.grid(False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)


def legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[object], title: str = "", **options: Any) -> Legend:
    """Add a legend of literal text, by default to the right of the panel."""
    beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "fontsize": FONT_SIZE}
    beside["handlelength"] = 2  # scanpy's style leaves too little room to tell dashes
    # matplotlib would drop labels that start with an underscore, so they are filled in afterwards.
    box = ax.legend(handles, ["-"] * len(handles), frameon=False, alignment="left", **beside | options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=str(label), **LITERAL)
    box.set_title(title, prop=FontProperties(size=FONT_SIZE, weight="bold"))
    box.get_title().set(**LITERAL)
    return box


def color_bar(ax: Axes, scale: ScalarMappable, label: str) -> None:
    """Add a colour bar with a literal label to the right of the panel, taking no room from it."""
    to_pixels: Any = ax.transAxes
    inches_from_edge = ax.figure.dpi_scale_trans + ScaledTranslation(1, 0, to_pixels)
    transform = blended_transform_factory(inches_from_edge, ax.transAxes)
    inset = ax.inset_axes((0.15, 0.25, 0.12, 0.5), transform=transform)
    bar = inset.figure.colorbar(scale, cax=inset)
    bar.set_label(label, fontsize=FONT_SIZE, **LITERAL)
    inset.tick_params(labelsize=FONT_SIZE - 1, length=2, color=MUTED)
    inset.spines["outline"].set_visible(False)
    inset.grid(False)


def note(ax: Axes, *remarks: str) -> None:
    """Write the remarks that are not empty in small type, above the panel's right corner."""
    text = "; ".join(filter(None, remarks))
    if text and ax.get_title():
        text += "\n\n"  # clear of a centred title
    ax.set_title(text, loc="right", fontsize=FONT_SIZE - 1, color=MUTED, **LITERAL)


def rule(ax: Axes, axis: Literal["x", "y", "both"]) -> None:
    """Draw faint grid lines behind the data."""
    ax.grid(True, axis=axis, color="#ededed", linewidth=0.6)
    ax.set_axisbelow(True)


def log_axis(ax: Axes, which: Literal["x", "y"] = "x") -> None:
    """Make an axis logarithmic, with plain numbers at its ticks."""
    ax.set(**{f"{which}scale": "log"})
    ax.autoscale(axis=which)
    axis = ax.xaxis if which == "x" else ax.yaxis
    decades = np.ptp(np.log10(axis.get_view_interval()))
    axis.set_major_locator(LogLocator(subs=(1,) if decades > 3.2 else (1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def room_for(names: Sequence[str]) -> tuple[float, float]:
    """Return about how many inches a column of names is wide and high."""
    return 0.1 + 0.065 * max(len(str(name)) for name in names), 0.165 * max(len(names), 8)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Name the rows at y = 0, 1, ..., from the top down."""
    ax.set_yticks(np.arange(len(names)), names, **LITERAL)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
