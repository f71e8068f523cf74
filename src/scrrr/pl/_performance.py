from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from mudata import MuData

from .._results.performance import PARTS, RANDOM_GENES, performance_table
from .._results.stored import load_fit
from ._choose import Chosen, pick, share
from ._color import palette_colors
from ._figure import (
    MUTED,
    ROW_INCHES,
    grid_lines,
    legend,
    name_rows,
    names_that_fit,
    note,
    panels,
    room_for,
    stroke,
    style_axes,
    zoom,
)
from ._options import PaletteOptions
from ._output import plot

_ERRORS_PER_BAR = 1.96
"""Standard errors on each side of a dot, for a 95% interval."""

_DEFAULT_ROWS = 30

_FEWEST_CELLS = 20
"""A smaller level is shown only on request. Its error bars would set the scale for all others."""

_ROW_SHARE = 0.7
"""How much of a row's height the dots of several models take."""


@plot
def performance(
    mdata: MuData,
    *,
    key: str = "srrr",
    by: str | None = None,
    levels: Chosen = None,
    **options: Unpack[PaletteOptions],
) -> list[Axes]:
    """Draw the held-out R² of a fit and its baselines, with 95% intervals.

    With baselines, a second panel has the fit's lead over each. Judge by that one: it compares the models cell by
    cell, so two can differ clearly although their own intervals overlap. Small dots are the sets of random genes.

    Parameters
    ----------
    mdata
        Holds a fit. :func:`~scrrr.tl.evaluate` adds baselines to it.
    key
        The key of the fit.
    by
        `"response"`, `"modality"` or a column of `obs`, as in :func:`~scrrr.get.performance`.
    levels
        With `by`: a number of the best predicted responses or of the largest levels, or their names. By default
        up to 30, and no level of under 20 cells if there are larger ones.

    Examples
    --------
    >>> import scrrr as sr
    >>> mdata = sr.datasets.simulate_patchseq()
    >>> sr.pp.recipe_patchseq(mdata)
    >>> sr.tl.sparse_rrr(mdata)
    >>> sr.tl.evaluate(mdata, baselines=["cell_type"], n_folds=3)
    >>> len(sr.pl.performance(mdata, by="response", show=False))
    2
    """
    if by is None and levels is not None:
        raise ValueError("`levels` chooses among the levels of `by`. Pass `by` too.")
    fit = load_fit(mdata, key)
    entry = fit.derived("evaluate")
    table = performance_table(fit, by)
    models = entry["scores"].index
    colors = palette_colors(options["palette"], list(models))

    if by is None:
        names = pd.Index(models)
        scores = [table.iloc[[number]] for number in range(len(models))]
        heights: np.ndarray = np.arange(len(models))[:, None]
    else:
        shown, names = _choose_rows(table.loc[key], levels, options)
        scores = [table.loc[model].iloc[shown] for model in models]
        offsets = _ROW_SHARE * ((np.arange(len(models)) + 0.5) / len(models) - 0.5)
        heights = np.arange(len(shown)) + offsets[:, None]

    has_legend = by is not None and len(models) > 1
    axes = _panels_for(names, models, options, has_legend=has_legend)
    for number, (own, height, color) in enumerate(zip(scores, heights, colors, strict=True)):
        _draw_estimates(axes[0], own["r2"], own["r2_se"], height, color)
        if number:
            _draw_estimates(axes[1], own["difference"], own["difference_se"], height, color)
    if by is None and RANDOM_GENES in entry:
        sets = entry[RANDOM_GENES]
        row = models.get_loc(sets["model"])
        axes[0].scatter(sets["r2"], np.full(len(sets["r2"]), row + 0.25), s=5 * zoom() ** 2, color=colors[row], lw=0)

    measure = "partial R²" if "covariates" in fit.entry else "R²"
    within = "" if by is None or by in PARTS else f" within {by}"
    for ax, label in zip(axes, [f"Held-out {measure}{within}", f"Lead of {key} in {measure}"], strict=False):
        _style_panel(ax, label, list(names) if ax is axes[0] else [""] * len(names), striped=has_legend)
    if by is not None:
        note(axes[-1], share(len(names), len(table) // len(models), "shown"))
    if has_legend:
        dots = [Line2D([], [], marker="o", markersize=4 * zoom(), color=color) for color in colors]
        legend(axes[-1], dots, models, loc=options["legend_loc"], handlelength=1.4)
    return axes


def _choose_rows(own: pd.DataFrame, levels: Chosen, options: PaletteOptions) -> tuple[np.ndarray, pd.Index]:
    """Return the positions and labels of the levels to show: the best predicted responses, or the largest levels."""
    names = own.index.astype(str)
    room = names_that_fit(options, reserved=0.8)
    if "n_cells" not in own:
        shown = pick(names, own["r2"].to_numpy(), levels, default=_DEFAULT_ROWS, room=room)
        return shown, names[shown]
    sizes = own["n_cells"].to_numpy()
    n_large = (sizes >= _FEWEST_CELLS).sum() or len(sizes)
    shown = pick(names, sizes, levels, default=min(n_large, _DEFAULT_ROWS), room=room)
    return shown, pd.Index([f"{names[level]} ({sizes[level]:,})" for level in shown])


def _panels_for(names: pd.Index, models: pd.Index, options: PaletteOptions, *, has_legend: bool) -> list[Axes]:
    """Make a panel for the scores and, with baselines, one for the leads. With a legend, each row has all models."""
    n_panels = min(len(models), 2)
    row_inches = ROW_INCHES * (max(0.5 * len(models) + 0.3, 1.2) if has_legend else 1.4)
    size = (2.9 + room_for(names)[0] / n_panels, 1.0 + row_inches * max(len(names), 3))
    return panels(options, n_panels, size=size, margin=0.6 + room_for(models)[0] if has_legend else 0.0)


def _style_panel(ax: Axes, label: str, names: list[str], *, striped: bool) -> None:
    style_axes(ax, x=label)
    name_rows(ax, names)
    ax.axvline(0, color=MUTED, lw=stroke(0.8), zorder=1)
    grid_lines(ax, "x")
    if striped:
        for row in range(1, len(names), 2):
            ax.axhspan(row - 0.5, row + 0.5, color=MUTED, alpha=0.07, lw=0, zorder=0)


def _draw_estimates(ax: Axes, values: pd.Series, errors: pd.Series, heights: np.ndarray, color: Any) -> None:
    bars = _ERRORS_PER_BAR * errors.fillna(0).to_numpy()
    ax.errorbar(values.to_numpy(), heights, xerr=bars, fmt="o", color=color, markersize=4 * zoom(), lw=stroke(1.2))
