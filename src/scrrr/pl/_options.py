"""The options that plots share, each declared once with its type, default and description."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill
from typing import Annotated, Any, Literal, TypedDict, get_args, get_type_hints

from cycler import Cycler
from matplotlib.axes import Axes
from matplotlib.colors import Colormap

Palette = str | Sequence[Any] | Mapping[Any, Any] | Cycler | None
Unfitted = Literal["grey", "hide", "color"]

_RETURNS = """Returns
-------
The figure with `return_fig`. Otherwise, if the figure is not shown, its axes: one, or a list of them row by row."""


@dataclass(frozen=True)
class Option:
    """What a plot's docstring and signature say of a shared option."""

    description: str
    default: Any = None


class FigureOptions(TypedDict, total=False):
    """The options of every plot."""

    title: Annotated[str | Sequence[str] | None, Option("A title for the plot, or one for each panel.")]
    figsize: Annotated[
        tuple[float, float] | None,
        Option("The figure's width and height in inches. By default they follow the content and the font size."),
    ]
    ax: Annotated[Axes | Sequence[Axes] | None, Option("The axes to draw in, one for each panel.")]
    show: Annotated[bool | None, Option("Whether to show the figure. By default, `scanpy.settings.autoshow` decides.")]
    save: Annotated[
        bool | str | Path | None,
        Option(
            'As in scanpy, `True` or an ending such as `"_m1.pdf"` saves the figure under the name of the plot in '
            "`scanpy.settings.figdir`. A `Path`, or a name with a folder, is used as it is. By default, "
            "`scanpy.settings.autosave` decides."
        ),
    ]
    return_fig: Annotated[bool, Option("Return the figure, without showing it.", default=False)]


class LegendOptions(FigureOptions, total=False):
    """The options of a plot with a legend."""

    legend_loc: Annotated[
        str | None,
        Option(
            '`"right margin"`, a place in the panel such as `"upper left"` or `"best"`, or `None` for no legend. '
            'The categories of cells can also be named `"on data"`.',
            default="right margin",
        ),
    ]


class PaletteOptions(LegendOptions, total=False):
    """The options of a plot that tells things apart by colour."""

    palette: Annotated[
        Palette,
        Option(
            "A list of colours, a dict of them by legend entry, or the name of a colour map. By default, "
            "those that scanpy would use."
        ),
    ]


class GeneOptions(FigureOptions, total=False):
    """The options of a plot that names genes."""

    gene_symbols: Annotated[
        str | None, Option("A column of `var` with the names to show for genes. They can be chosen by these, too.")
    ]
    italic_genes: Annotated[bool, Option("Set the names of genes in italics.", default=False)]


class CellOptions(PaletteOptions, GeneOptions, total=False):
    """The options of a plot that draws cells as dots."""

    color: Annotated[
        str | None,
        Option(
            'A column of any `obs`, or a variable of any modality or of its `raw`. Write `"rna:CD19"` for a name '
            "that two modalities share."
        ),
    ]
    groups: Annotated[str | Sequence[str] | None, Option("The categories of `color` to colour. The rest are grey.")]
    layer: Annotated[str | None, Option("The layer to read `color` from. By default, the one that was fitted.")]
    use_raw: Annotated[
        bool | None, Option("Read `color` from `raw`. By default, only a variable that is nowhere else is.")
    ]
    cmap: Annotated[str | Colormap | None, Option('The colour map for numbers. By default `rcParams["image.cmap"]`.')]
    vmin: Annotated[float | None, Option("The number at the lower end of the colour map.")]
    vmax: Annotated[float | None, Option("The number at its upper end.")]
    size: Annotated[
        float | None, Option("The area of a dot, in points². By default it follows the panel and the number of cells.")
    ]


class EmbeddingOptions(CellOptions, total=False):
    """The options of a plot that draws cells in a result's components."""

    unfitted: Annotated[
        Unfitted,
        Option(
            'What to do with cells that took no part in the fit, such as those outside `mask_obs`: `"grey"` draws '
            'those within the view of the fitted cells in grey, `"hide"` leaves them out, and `"color"` draws them '
            "like the rest.",
            default="grey",
        ),
    ]


def declared_options(function: Callable[..., Any]) -> dict[str, tuple[Any, Option]]:
    """Return the type and declaration of each option in a function's `**options: Unpack[...]`."""
    [group] = get_args(function.__annotations__["options"])
    hints = get_type_hints(group, include_extras=True)
    # What concerns the picture comes first, and what concerns the figure and its file last.
    names = sorted(hints, key=lambda name: name in FigureOptions.__annotations__)
    return {name: (hints[name].__origin__, hints[name].__metadata__[0]) for name in names}


def spell_out_options(function: Callable[..., Any]) -> tuple[inspect.Signature, str]:
    """Return a function's signature and docstring as if each shared option were written in them."""
    signature = inspect.signature(function)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "options"]
    descriptions = ""
    for name, (annotation, option) in declared_options(function).items():
        keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=annotation)
        parameters.append(keyword)
        descriptions += f"\n{name}\n" + fill(option.description, 104, initial_indent="    ", subsequent_indent="    ")
    docstring = inspect.getdoc(function) or ""
    if "\n\nReturns\n" not in docstring:
        docstring = docstring.replace("\n\nExamples\n", f"\n\n{_RETURNS}\n\nExamples\n", 1)
    docstring = docstring.replace("\n\nReturns\n", f"{descriptions}\n\nReturns\n", 1)
    return signature.replace(parameters=parameters), docstring
