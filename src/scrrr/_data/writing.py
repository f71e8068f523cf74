"""The last step of every tool: putting finished results into the user's object."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mudata import MuData

from .._core.messages import warn
from .keys import Keys


@dataclass
class Changes:
    """Results that are ready to write. Slots of a modality are keyed by (modality, key)."""

    replaces: Keys | None = None
    """A fit whose slots, and all that was derived from it, go first."""
    uns: dict[str, Any] = field(default_factory=dict)
    var: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    varm: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    obsm: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)

    def write(self, mdata: MuData, *, copy: bool) -> MuData | None:
        """Write into `mdata` and return `None`, or into a copy and return that."""
        if copy:
            mdata = mdata.copy()
        elif mdata.is_view and not mdata.isbacked:
            # A view shares `uns` with its parent, which must not receive results that are not its own.
            warn("Received a view of a MuData. It becomes a copy, which holds the results.")
            mdata._init_as_actual(mdata.copy())
        if self.replaces is not None:
            _remove(mdata, self.replaces)
        for slot in ("var", "varm", "obsm"):
            for (name, key), values in getattr(self, slot).items():
                getattr(mdata.mod[name], slot)[key] = values
        mdata.uns.update(self.uns)
        return mdata if copy else None


def check_writable(mdata: MuData, *, copy: bool) -> None:
    """Refuse, before any work is done, an object that could not take the results."""
    if isinstance(mdata, MuData) and mdata.isbacked and (copy or mdata.is_view):
        raise ValueError(
            "A backed MuData cannot be copied. Pass the whole object with `copy=False`, and use the masks."
        )


def _remove(mdata: MuData, keys: Keys) -> None:
    if keys.fit not in mdata.uns:
        return
    for key in (keys.fit, keys.bootstrap, keys.permutation):
        mdata.uns.pop(key, None)
    for name, adata in mdata.mod.items():
        adata.varm.pop(keys.fit, None)
        adata.obsm.pop(keys.scores, None)
        for column in (keys.selected, keys.stability):
            for frame, label in (adata.var, column), (mdata.var, f"{name}:{column}"):
                if label in frame:
                    del frame[label]
