"""The Bokeh models of a page. `explorer.js` fills them in, and answers to the user."""

from dataclasses import asdict
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bokeh import events
from bokeh import models as bk
from bokeh.embed import file_html
from bokeh.layouts import column, gridplot, row
from bokeh.plotting import figure
from bokeh.resources import INLINE

from .._biplot.drawing import RADIUS
from .._color import MANY_CELLS
from .._figure import FAINT, HAIRLINE, INK, MUTED, SOFT
from .content import Content, PagePanel

PANEL_HEIGHT = 500
"""In pixels. The panels share the page's width."""

_LABEL_PIXELS = 12
_TIP_PIXELS = 7
_STYLE = """
.entry { display: inline-block; margin: 0 12px 3px 0; white-space: pre; }
.dot { display: inline-block; width: 10px; height: 10px; margin-right: 4px; border-radius: 50%; }
.bar { display: inline-block; width: 180px; height: 10px; }
"""
_HINT = "Hover over a cell to name it. Drag a lasso to select cells. Click a gene or a response to colour by it."


def page_html(content: Content, components: list[int], valid: list[int], title: str | None) -> str:
    """Return a document with Bokeh inside it. It starts at the `components`, and offers the `valid` ones."""
    layout = _layout(content, components, valid, title)
    return file_html(layout, INLINE, title or "Bibiplot", template=_packaged("page.html.jinja"))


def _packaged(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _layout(content: Content, components: list[int], valid: list[int], title: str | None) -> bk.LayoutDOM:
    """Lay out the menus, the panels, the legend and the selection."""
    n_cells = len(content.cells)
    placeholders = ["color", *(f"{axis}{i}" for i in range(len(content.panels)) for axis in "xy")]
    # The script computes these columns. It starts them as gaps, which take no room once they are compressed.
    gaps = dict.fromkeys(placeholders, np.full(n_cells, np.nan, dtype=np.float32))
    cells = bk.ColumnDataSource({"name": [str(cell) for cell in content.cells], **gaps}, name="cells")
    marked = bk.ColumnDataSource({name: [] for name in placeholders[1:]}, name="marked")
    mapper = bk.LinearColorMapper(palette=[FAINT], nan_color=FAINT, name="mapper")
    view = {"x_range": bk.Range1d(-RADIUS, RADIUS), "y_range": bk.Range1d(-RADIUS, RADIUS)}
    script = bk.CustomJS(code=_packaged("explorer.js"))

    panels = []
    for i, panel in enumerate(content.panels):
        plot = _empty_plot(panel.title, n_cells, view, name=f"panel {i}")
        cell_hover = _add_cells(plot, i, cells, marked, mapper, script)
        variables = _add_variables(plot, i, panel, script, with_circle=len(components) == 2)
        plot.js_on_change("inner_width", script)  # which is also how the script learns that the page is there
        panels.append(_for_script(panel, plot, cell_hover, variables))
    panels[0]["plot"].js_on_event(events.RangesUpdate, script)
    cells.selected.js_on_change("indices", script)

    menus = _menus(content, components, valid)
    legend = bk.Div(name="legend", disable_math=True, stylesheets=[_STYLE], sizing_mode="stretch_width")
    names, buttons = _selection_widgets()
    for widget in [*menus.values(), names]:
        widget.js_on_change("value", script)
    for button in buttons.values():
        button.js_on_click(script)

    script.args = {
        "cells": cells,
        "marked": marked,
        "mapper": mapper,
        "panels": panels,
        "menus": menus,
        "buttons": buttons,
        "legend": legend,
        "names": names,
        "colors": [asdict(color) for color in content.colors],
        "n_annotations": content.n_annotations,
        "colored": content.colored.astype(np.uint8),
        "original_order": content.original_order.astype(np.int32),
        "radius": RADIUS,
        "label_pixels": _LABEL_PIXELS,
        "tip_pixels": _TIP_PIXELS,
        **view,
    }
    grid = gridplot([[panel["plot"] for panel in panels]], sizing_mode="stretch_width", toolbar_options={"logo": None})
    heading = [] if title is None else [bk.Div(text=f"<big><b>{escape(title)}</b></big>", disable_math=True)]
    hint = bk.Div(text=_HINT, styles={"color": MUTED}, sizing_mode="stretch_width", margin=(22, 12))
    selection = row(names, column(*buttons.values(), margin=(18, 0, 0, 0)), hint, sizing_mode="stretch_width")
    parts = [*heading, row(*menus.values()), grid, legend, selection]
    return column(*parts, sizing_mode="stretch_width", max_width=650 * len(panels), margin=8)


def _for_script(panel: PagePanel, plot: figure, cell_hover: Any, variables: Any) -> dict[str, Any]:
    """Gather what the script needs to know of one panel."""
    return {
        "plot": plot,
        "x_axis": plot.xaxis[0],
        "y_axis": plot.yaxis[0],
        "cell_hover": cell_hover,
        "variables": variables,
        "axis_names": panel.axis_names,
        "scores": [np.ascontiguousarray(scores) for scores in panel.scores.T],
        "corr": panel.corr.T.tolist(),
        "n_labelled": panel.n_labelled,
        "first_color": panel.first_color,
    }


def _selection_widgets() -> tuple[bk.TextAreaInput, dict[str, bk.Button]]:
    """Make the box that lists the selected cells, and the buttons that export them."""
    names = bk.TextAreaInput(
        name="names", rows=4, width=340, max_length=None, placeholder="Paste names here to find them"
    )
    buttons = {
        "copy": bk.Button(label="Copy names", name="copy", width=130),
        "download": bk.Button(label="Download CSV", name="download", width=130),
    }
    return names, buttons


def _menus(content: Content, components: list[int], valid: list[int]) -> dict[str, bk.Select]:
    """Make the menus. Their values are positions, as text, so that names need not be unique."""
    numbers = [(str(k), f"Component {k + 1}") for k in valid]
    menus = {
        axis: bk.Select(title=title, name=axis, options=numbers, value=str(k), width=140)
        for axis, title, k in zip("xy", ["Horizontal", "Vertical"], components, strict=False)
    }
    entries = [(str(i), color.name or "none") for i, color in enumerate(content.colors)]
    groups = {"annotations": entries[: 1 + content.n_annotations]}
    stop = len(groups["annotations"])
    for panel in content.panels:
        stop = panel.first_color + len(panel.variables)
        groups[f"in {panel.title}"] = sorted(entries[panel.first_color : stop], key=lambda entry: entry[1].casefold())
    groups["outside the fit"] = entries[stop:]
    options = {group: members for group, members in groups.items() if members}
    menus["color"] = bk.Select(
        title="Colour", name="color", options=options, value=str(content.initial_color), width=240
    )
    return menus


def _empty_plot(title: str, n_cells: int, view: dict[str, bk.Range1d], *, name: str) -> figure:
    plot = figure(
        name=name,
        title=bk.Title(text=bk.PlainText(title), align="center", text_font_size="14px"),
        height=PANEL_HEIGHT,
        sizing_mode="stretch_width",
        tools=[bk.PanTool(), bk.WheelZoomTool(zoom_on_axis=False), bk.ResetTool()],
        output_backend="webgl" if n_cells > MANY_CELLS else "canvas",
        outline_line_color=HAIRLINE,
        **view,
    )
    plot.grid.visible = False
    for axis in plot.axis:
        # Ticks would change their width on zooming, and with it the frame's, which resets the view.
        axis.update(ticker=[], axis_line_color=None, axis_label=" ", axis_label_text_font_style="normal")
    plot.add_layout(bk.Span(location=0, dimension="height", line_color=HAIRLINE, level="underlay"))
    return plot


def _add_cells(
    plot: figure, i: int, cells: bk.ColumnDataSource, marked: bk.ColumnDataSource, mapper: Any, script: bk.CustomJS
) -> bk.HoverTool:
    """Draw the cells, and the ring that marks one. The panels share their sources, and so their selection."""
    diameter = float(np.clip(45 / len(cells.data["name"]) ** 0.27, 2.5, 10))  # in pixels, chosen by eye
    dots = plot.scatter(
        f"x{i}",
        f"y{i}",
        source=cells,
        size=diameter,
        fill_color={"field": "color", "transform": mapper},
        fill_alpha=0.8,
        line_color=None,
        nonselection_fill_alpha=0.12,
    )
    # On the overlay, moving the ring does not redraw the cells.
    ring = {"size": diameter + 9, "fill_color": None, "line_color": INK, "line_width": 2, "level": "overlay"}
    plot.scatter(f"x{i}", f"y{i}", source=marked, **ring)
    hover = bk.HoverTool(renderers=[dots], callback=script, limit=1, attachment="below", visible=False)
    lasso = bk.LassoSelectTool(renderers=[dots], continuous=False)
    plot.add_tools(hover, lasso)
    plot.toolbar.active_drag = lasso
    return hover


def _add_variables(
    plot: figure, i: int, panel: PagePanel, script: bk.CustomJS, *, with_circle: bool
) -> bk.ColumnDataSource:
    """Draw the variables as lines with a tip and a label, both of which can be clicked."""
    variables = panel.variables
    n_variables = len(variables)
    facts = _facts(panel)
    source = bk.ColumnDataSource(
        {
            "label": variables["label"].tolist(),
            "fill": np.where(variables["in_fit"], INK, "white").tolist(),
            "alpha": np.where(np.arange(n_variables) < panel.n_labelled, 0.7, 0.2),
            "text": [""] * n_variables,
            **{name: np.zeros(n_variables) for name in ("y0", "x", "y", "label_x", "label_y", "leader_x", "leader_y")},
            **{f"fact{j}": values for j, values in enumerate(facts.values())},
        },
        name=f"variables {i}",
    )
    if not n_variables:
        return source
    if with_circle:
        plot.add_layout(bk.Span(location=0, dimension="width", line_color=HAIRLINE, level="underlay"))
        angles = np.linspace(0, 2 * np.pi, 181)
        plot.line(RADIUS * np.cos(angles), RADIUS * np.sin(angles), line_color=SOFT)
    else:
        for end in (-RADIUS, RADIUS):
            plot.add_layout(bk.Span(location=end, dimension="height", line_color=SOFT, level="underlay"))
    plot.segment("x", "y", "leader_x", "leader_y", source=source, line_color=MUTED, line_width=0.7)
    plot.segment(0, "y0", "x", "y", source=source, line_color=INK, line_alpha="alpha")
    tips = plot.scatter("x", "y", source=source, size=_TIP_PIXELS, fill_color="fill", line_color=INK, alpha="alpha")
    labels = plot.text(
        "label_x",
        "label_y",
        "text",
        source=source,
        anchor="center",
        text_color=INK,
        text_font_size=f"{_LABEL_PIXELS}px",
        background_fill_color="white",
        background_fill_alpha=0.7,
    )
    tooltips = [("", "@label"), *((heading, f"@fact{j}") for j, heading in enumerate(facts))]
    plot.add_tools(
        bk.HoverTool(renderers=[tips, labels], tooltips=tooltips, limit=1, attachment="above", visible=False)
    )
    plot.js_on_event(events.Tap, script)
    return source


def _facts(panel: PagePanel) -> dict[str, list[str]]:
    """Return the rows of the variables' tooltips."""
    variables = panel.variables
    facts = {}
    if (variables.index != variables["label"]).any():
        facts["name in var"] = [str(name) for name in variables.index]
    for k, corr in enumerate(panel.corr.T):
        facts[f"r with component {k + 1}"] = [f"{r:.2f}" for r in corr]
    for name, heading, style in [("stability", "stability", ".0%"), ("pvalue", "p-value", ".2g")]:
        if name in variables:
            facts[heading] = ["none" if pd.isna(value) else format(value, style) for value in variables[name]]
    return facts
