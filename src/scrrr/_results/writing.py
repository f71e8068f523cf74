"""The last step of every tool: putting finished results into the user's object."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Self

from anndata import AnnData
from mudata import MuData

from .._inputs.access import modality
from .._utils.messages import warn
from .claims import check_annotations, remove_fit
from .keys import Keys

_SLOTS = ("obs", "var", "obsm", "varm", "layers")


@dataclass
class Changes:
    """Results that are ready to write. Slots of a modality are keyed by (modality, key); an AnnData is any modality."""

    replaces: Keys | None = None
    """A fit whose slots, and all that was derived from it, go first."""
    uns: dict[str, Any] = field(default_factory=dict)
    modality_uns: dict[tuple[str, str], Any] = field(default_factory=dict)
    obs: dict[tuple[str, str], Any] = field(default_factory=dict)
    var: dict[tuple[str, str], Any] = field(default_factory=dict)
    obsm: dict[tuple[str, str], Any] = field(default_factory=dict)
    varm: dict[tuple[str, str], Any] = field(default_factory=dict)
    layers: dict[tuple[str, str], Any] = field(default_factory=dict)

    def __or__(self, other: Self) -> Self:
        """Return both sets of results, to be written as one."""
        merged = {slot: getattr(self, slot) | getattr(other, slot) for slot in ("uns", "modality_uns", *_SLOTS)}
        return type(self)(replaces=self.replaces or other.replaces, **merged)

    def write[Data: (AnnData, MuData)](self, data: Data, *, copy: bool) -> Data | None:
        """Write into `data` and return `None`, or into a copy and return that."""
        if self.replaces is not None:
            check_annotations(data, self.replaces, self.obs)
        data = destination(data, copy=copy)
        if self.replaces is not None:
            overwritten = {(name, slot, key) for slot in _SLOTS for name, key in getattr(self, slot)}
            remove_fit(data, self.replaces, overwritten)
        for slot in _SLOTS:
            for (name, key), values in getattr(self, slot).items():
                getattr(modality(data, name), slot)[key] = values
        for (name, key), entry in self.modality_uns.items():
            modality(data, name).uns[key] = entry
        data.uns.update(self.uns)
        return data if copy else None


def check_writable(data: AnnData | MuData, *, copy: bool) -> None:
    """Refuse, before any work is done, an object that could not take the results."""
    if not isinstance(data, AnnData | MuData):
        return  # the tool says what it expects
    parts = [data, *data.mod.values()] if isinstance(data, MuData) else [data]
    if any(part.isbacked and (copy or part.is_view or data.is_view) for part in parts):
        raise ValueError("Backed data cannot be copied. Pass the whole object with `copy=False`, and use the masks.")


def destination[Data: (AnnData, MuData)](data: Data, *, copy: bool) -> Data:
    """Return the object to write to: a copy, or `data` itself once it is no longer a view of something else."""
    if copy:
        return data.copy()
    if data.is_view:  # it shares `uns` and `X` with its parent, which must not receive its results
        warn("Received a view. It becomes a copy, which holds the results.")
    parts = [data] if data.is_view or isinstance(data, AnnData) else data.mod.values()
    for part in parts:
        if part.is_view and not part.isbacked:
            part.uns = deepcopy(dict(part.uns))  # setting an attribute turns a view into a copy
    return data
