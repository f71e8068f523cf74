"""The entries of `uns`: each says what kind of result it is, which one, and which fit it describes."""

from collections.abc import Mapping
from typing import Any

from anndata import AnnData
from mudata import MuData

from .._utils.messages import listing
from .identity import identity_of
from .keys import FORMAT_VERSION, Kind
from .migration import from_format_1, kind_in_format_1

type Entry = Mapping[str, Any]

_FITTING_TOOLS = {"scca": "sparse_cca", "bottleneck": "sparse_bottleneck"}
"""For messages: the tool that a user who asks for this key has most likely not yet run."""


def new_entry(kind: Kind, content: Entry, *, parent: Entry | None = None) -> dict[str, Any]:
    """Return `content` as an entry in the current format. `parent` is the entry of the fit that it describes."""
    header = {"format_version": FORMAT_VERSION, "kind": kind, "id": identity_of(content)}
    if parent is not None:
        header["parent"] = parent["id"]
    return header | dict(content)


def kind_of(entry: Any) -> str | None:
    """Return the kind of result that a value in `uns` is, or `None` for anything that is not ours."""
    if not isinstance(entry, Mapping) or "format_version" not in entry:
        return None
    return entry["kind"] if "kind" in entry else kind_in_format_1(entry)


def result_keys(data: AnnData | MuData, kind: Kind) -> list[str]:
    """Return the keys of `uns` that hold a result of this kind."""
    return [key for key, entry in data.uns.items() if kind_of(entry) == kind]


def stored(data: AnnData | MuData, key: str, kind: Kind) -> Entry:
    """Return `data.uns[key]` in the current format, if it is a result of this kind. Never write to it."""
    if not isinstance(data, AnnData | MuData):
        raise TypeError(f"Expected a MuData or an AnnData, not a {type(data).__name__}.")
    entry = data.uns.get(key)
    if isinstance(entry, Mapping) and entry.get("format_version", 0) > FORMAT_VERSION:
        raise ValueError(
            f"`uns[{key!r}]` has format version {entry['format_version']}, and this scrrr reads up to "
            f"version {FORMAT_VERSION}. Upgrade scrrr."
        )
    if kind_of(entry) != kind:
        valid = result_keys(data, kind)
        tool = _FITTING_TOOLS.get(key, "sparse_rrr") if kind == "fit" else kind
        others = f", or choose from {listing(valid, limit=30)}" if valid else ""
        raise KeyError(f"There is no result of `tl.{tool}` under {key!r}. Run `tl.{tool}` first{others}.")
    return entry if "kind" in entry else from_format_1(entry)


def stale(key: str, cause: str) -> ValueError:
    """Return the error for a fit that no longer belongs to the data beside it."""
    return ValueError(f"The fit {key!r} is stale: {cause}. Fit it again.")
