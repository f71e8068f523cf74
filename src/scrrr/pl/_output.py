"""What happens around every plot: its options are checked, and its figure is titled, saved and shown."""

import sys
from collections.abc import Callable, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from .._utils.arguments import real_number
from .._utils.messages import check_choice, logger
from ._figure import LITERAL
from ._options import CellOptions, FigureOptions, declared_options, spell_out_options

Drawn = Figure | Axes | list[Axes] | None
"""What a plot returns."""


EDITABLE_TEXT: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}
"""Embeds TrueType fonts, and leaves an SVG's text as text. By default, matplotlib writes the letters' outlines."""


def plot[**Arguments](draw: Callable[Arguments, list[Axes]]) -> Callable[Arguments, Drawn]:
    """Make a public plot of a function that takes `**options: Unpack[...]`, draws, and returns its axes."""
    signature, docstring = spell_out_options(draw)
    defaults = {name: option.default for name, (_, option) in declared_options(draw).items()}

    @wraps(draw)
    def public(*arguments: Any, **keywords: Any) -> Drawn:
        unknown = [name for name in keywords if name not in signature.parameters]
        if unknown:
            raise TypeError(f"{draw.__name__}() got an unexpected keyword argument {unknown[0]!r}")
        options: Any = defaults | keywords
        _check(options)
        return _finish(draw(*arguments, **options), draw.__name__, options)

    del public.__wrapped__  # or Sphinx would look for the shared options' defaults in the source of `draw`
    public.__doc__ = docstring
    public.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    public.__signature__ = signature.replace(return_annotation=Drawn)  # type: ignore[attr-defined]
    return public


def _check(options: dict[str, Any]) -> None:
    """Refuse values that matplotlib would stumble over only when the figure is open."""
    if options.get("size") is not None:
        real_number("size", options["size"], 0)
    if options["figsize"] is not None and np.shape(options["figsize"]) != (2,):
        raise ValueError(f"`figsize` must be a width and a height in inches, not {options['figsize']!r}.")
    if "legend_loc" in options:
        on_data = ["on data"] if options.keys() >= CellOptions.__annotations__.keys() else []
        check_choice("`legend_loc`", options["legend_loc"], ["right margin", *on_data, *Legend.codes, "none", None])


def _finish(axes: list[Axes], name: str, options: FigureOptions) -> Drawn:
    """Return the figure if asked; otherwise show it, or return the axes if it is not to be shown."""
    figure: Any = axes[0].figure.figure  # the whole figure, also for axes in a subfigure
    _add_titles(axes, options["title"], own_figure=options["ax"] is None)
    # matplotlib reads how to write text from `rcParams` while it saves, and those are not ours to change.
    figure.savefig = partial(_save_with_editable_text, figure)

    save = _scanpy_setting("autosave", default=False) if options["save"] is None else options["save"]
    if save:
        _save(figure, _file_name(name, save))
    if options["return_fig"]:
        return figure
    show = _scanpy_setting("autoshow", default=True) if options["show"] is None else options["show"]
    if show:
        plt.show()
        return None
    return axes[0] if len(axes) == 1 else axes


def _add_titles(axes: list[Axes], title: str | Sequence[str] | None, *, own_figure: bool) -> None:
    if title is None:
        return
    if isinstance(title, str) and len(axes) > 1 and own_figure:
        axes[0].figure.suptitle(title, **LITERAL)
        return
    # One title over several of the caller's axes goes to the first.
    for ax, text in zip(axes, [title] if isinstance(title, str) else title, strict=False):
        if ax.get_title("left") or ax.get_title("right"):
            ax.set_title("")
            ax.set_title(text, loc="left", fontweight="bold", **LITERAL)
        else:
            ax.title.set(text=text, **LITERAL)


def _scanpy_setting(name: str, *, default: bool) -> bool:
    """Read one of scanpy's settings. It is slow to import, and until it is, nobody can have changed them."""
    return getattr(sys.modules["scanpy"].settings, name) if "scanpy" in sys.modules else default


def _file_name(plot_name: str, save: bool | str | Path) -> Path:
    """Name the file as scanpy does, unless `save` says where it goes."""
    if isinstance(save, Path) or (isinstance(save, str) and Path(save).name != save):
        return Path(save).expanduser()
    from scanpy import settings

    ending = save if isinstance(save, str) else ""
    stem, dot, extension = ending.rpartition(".")
    if not dot or extension.lower() not in plt.FigureCanvasBase.get_supported_filetypes():
        stem = ending
        extension = settings.file_format_figs
    return Path(settings.figdir) / f"{plot_name}{stem}{settings.plot_suffix}.{extension}"


def _save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # A figure with a layout has everything inside it, and must keep the size that was asked for.
    figure.savefig(path, bbox_inches=None if figure.get_layout_engine() else "tight")
    logger.info(f"Saved the figure as {path}.")


def _save_with_editable_text(figure: Figure, fname: Any, **options: Any) -> None:
    pdf_backend = sys.modules.get("matplotlib.backends.backend_pdf")  # slow to import, and a PNG does not need it
    is_pages = pdf_backend is not None and isinstance(fname, pdf_backend.PdfPages)
    # A PDF of several pages embeds its fonts when it closes, and they must be of the type that its pages used.
    with plt.rc_context({} if is_pages else EDITABLE_TEXT):
        type(figure).savefig(figure, fname, **options)
