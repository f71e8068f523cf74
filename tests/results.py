"""A small MuData with every kind of result, and ways to look at what a plot drew."""

import io
import warnings
from copy import deepcopy
from functools import cache
from itertools import combinations

import mudata
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.transforms import Bbox

import scrrr as sr

AWKWARD = ["Upstroke/downstroke", "τ (ms)", "_x", "$a_$"]


def quietly(function, *arguments, **options):
    """Call anndata, mudata or scanpy without their notices, such as those about duplicate names."""
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments, **options)


def paired(n=90, p=60, genes=(), responses=(*AWKWARD, "sag", "rheobase")):
    """Two factors drive the responses and the first 12 genes, most of all those that `genes` names."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n, 2)) * [1.5, 1]
    X = rng.normal(size=(n, p))
    angles = np.arange(12) * 2.4
    X[:, :12] += factors @ [np.cos(angles), np.sin(angles)] * np.where(np.arange(12) < len(genes), 4, 1)
    Y = factors @ rng.normal(size=(2, len(responses))) + 0.5 * rng.normal(size=(n, len(responses)))
    obs = pd.DataFrame({"kind": np.where(factors[:, 0] > 0, "type 10", "type 2")}, [f"c{i}" for i in range(n)])
    names = [*genes, *(f"Gene{j}" for j in range(len(genes), p))]
    rna = quietly(AnnData, 5 + 2 * X, obs, pd.DataFrame(index=names))
    ephys = AnnData(Y * 10 - 60, obs[[]], pd.DataFrame(index=list(responses)))
    return quietly(mudata.MuData, {"rna": rna, "ephys": ephys})


@cache
def _analysed():
    mdata = paired(genes=["_gene", "$g_$"])
    sr.tl.sparse_rrr(mdata, n_genes=8)
    sr.tl.bootstrap(mdata, n_boot=10, n_jobs=1)
    sr.tl.sparse_cca(mdata, n_genes=4)
    sr.tl.cross_validate(mdata, rank=[1, 2], l1_ratio=[0.5, 1], n_folds=3, n_jobs=1)
    sr.tl.cross_validate(mdata, method="witten", n_folds=3, n_jobs=1, key_added="witten")
    return mdata


def analysed():
    return rebuilt(_analysed())


def rebuilt(mdata, **changed):
    """A copy with the same `uns`, in which some modalities are replaced."""
    mods = {name: quietly(adata.copy) for name, adata in (dict(mdata.mod) | changed).items()}
    return quietly(mudata.MuData, mods, uns=deepcopy(dict(mdata.uns)))


def reloaded(mdata, path, **options):
    """Save a copy to an .h5mu file or a .zarr folder, and read it again."""
    mdata, zarr = rebuilt(mdata), path.suffix == ".zarr"
    quietly(mdata.write_zarr if zarr else mdata.write_h5mu, path)
    return quietly(mudata.read_zarr if zarr else mudata.read_h5mu, path, **options)


def pixels(figure):
    figure.savefig(buffer := io.BytesIO(), format="raw", dpi=40)
    return buffer.getvalue()


def texts(artists):
    return [artist.get_text() for artist in artists]


def dots(ax):
    """The first scatter plot in `ax`, as positions and colours ordered from left to right."""
    cells = next(c for c in ax.collections if isinstance(c, PathCollection))
    order = np.argsort(cells.get_offsets()[:, 0])
    return np.asarray(cells.get_offsets())[order], cells.get_facecolors()[order, :3]


def tips(ax):
    """Where the line of each of a biplot's labels ends, in the order of `ax.texts`."""
    [lines] = [c for c in ax.collections if isinstance(c, LineCollection) and c.zorder == 3]
    return np.array(lines.get_segments())[:, 1]


def saved_boxes(figure, **options):
    """Save a figure, and return for each of its axes its own box and its labels', as they were drawn."""
    boxes = []

    def record(event):
        boxes[:] = [
            (ax.bbox.frozen(), [t.get_window_extent(event.renderer) for t in ax.texts if t.get_visible()])
            for ax in figure.axes
        ]

    figure.canvas.mpl_connect("draw_event", record)
    figure.savefig(io.BytesIO(), **options)
    return boxes


def assert_legible(figure, **options):
    boxes = saved_boxes(figure, **options)
    assert [len(labels) for _, labels in boxes] == [len(ax.texts) for ax in figure.axes]
    for panel, labels in boxes:
        assert not any(a.overlaps(b) for a, b in combinations(labels, 2))
        assert np.array_equal(Bbox.union([panel, *labels]).extents, panel.extents)


def assert_nothing_is_cut_off(figure):
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    assert (drawn.min > -0.01).all()
    assert (drawn.max < figure.get_size_inches() + 0.01).all()
