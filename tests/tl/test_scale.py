"""Whole transcriptomes, tall matrices, files that are larger than memory, and clusters."""

import os
import subprocess
import sys
import threading
import time
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from distributed import Client
from scipy import sparse

import scrrr as sr
from scrrr._matrix import matrix, passes, predictors, totals
from scrrr._models.rrr import elastic_net
from scrrr._utils import memory
from scrrr.tl import _cross_validate
from tests.atlas import atlas, atlas_arrays, planted
from tests.benchmarks.timing import peak_bytes
from tests.clusters import two_workers
from tests.data import MATRIX_TYPES
from tests.samples import as_mudata, prepared, toy, toy_arrays, with_gaps
from tests.storage import CountedFile


def analyse(mdata, n_boot=4, **options):
    sr.tl.sparse_rrr(mdata, n_genes=8, **options)
    sr.tl.cross_validate(mdata, n_folds=3, **options)
    sr.tl.bootstrap(mdata, n_boot=n_boot)
    sr.tl.permutation_test(mdata, n_perms=3)
    uns = mdata.uns
    tables = uns["srrr"]["genes"], uns["srrr_bootstrap"]["genes"], uns["srrr_permutation"]["components"]
    return [*tables, uns["srrr_cv"]["summary"][["penalty", "r2"]], sr.get.prediction(mdata, mdata["rna"])]


def assert_equal_results(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        pd.testing.assert_frame_equal(a, b, atol=1e-4)


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, MATRIX_TYPES["dask_sparse"]])
def test_many_blocks_give_the_results_of_one(form, gaps, monkeypatch):
    X, Y = toy_arrays(n=400, p=900, filled=0.2)
    X[:, 60:] *= np.random.default_rng(0).random((400, 840)) < 0.1
    Y, options = with_gaps(Y, gaps), {"covariates": "age", "mask_obs": np.arange(400) % 9 > 0}
    monkeypatch.setattr(elastic_net, "QUICK", 1e-8)  # or a gene on the very edge of a model could go either way
    monkeypatch.setattr(totals, "FEW_GENES", 800)
    expected = analyse(as_mudata(X, Y, age=np.arange(400) % 7), **options)
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 30_000 if form is np.asarray else 3000)
    assert_equal_results(analyse(as_mudata(form(X), Y, age=np.arange(400) % 7), **options), expected)


@pytest.mark.parametrize("filled", [0.1, 0.25, 0.6], ids=["loops", "in pieces", "made dense"])
def test_keeping_the_gram_matrix_of_tall_data_changes_no_result(filled, monkeypatch):
    X, Y = toy_arrays(n=400, p=900, filled=filled)
    monkeypatch.setattr(elastic_net, "QUICK", 1e-8)
    monkeypatch.setattr(predictors, "TALL", 100)
    monkeypatch.setattr(totals, "FEW_GENES", 800)
    monkeypatch.setattr(totals, "MOST_GENES", 0)
    expected = analyse(as_mudata(X, Y))

    monkeypatch.setattr(totals, "MOST_GENES", 900)
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 30_000)
    sizes = []
    gram = predictors.Predictors.gram
    monkeypatch.setattr(
        predictors.Predictors, "gram", lambda X, weights, genes: sizes.append(len(genes)) or gram(X, weights, genes)
    )
    assert_equal_results(analyse(as_mudata(sparse.csr_matrix(X), Y)), expected)
    assert 900 in sizes


@pytest.mark.parametrize(
    "tool",
    [
        partial(sr.tl.sparse_rrr, selection="forward"),
        partial(sr.tl.sparse_rrr, loss="huber"),
        partial(sr.tl.sparse_rrr, n_responses=3),
        partial(sr.tl.sparse_cca, method="suo"),
        sr.tl.sparse_bottleneck,
    ],
    ids=["forward", "huber", "n_responses", "suo", "bottleneck"],
)
def test_every_method_scores_a_file_as_it_does_data_in_memory(tool, monkeypatch):
    X, Y = toy_arrays(filled=0.2)

    def held_out(values):
        mdata = as_mudata(values, Y)
        tool(mdata, n_genes=4, key_added="fit")
        return sr.get.performance(mdata, key="fit")

    expected = held_out(X)
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 1000)
    monkeypatch.setattr(passes, "can_spare", lambda n_bytes: False)
    pd.testing.assert_frame_equal(held_out(CountedFile(sparse.csr_matrix(X)).as_dask(50)), expected, atol=1e-5)


def test_a_tall_fit_finds_the_planted_genes_without_a_copy_of_the_matrix(monkeypatch):
    sr.tl.sparse_rrr(atlas(500, 500))  # compiles
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 2**20)
    mdata = atlas(20_000, 20_000)
    X = mdata["rna"].X
    assert peak_bytes(partial(sr.tl.sparse_rrr, mdata, evaluate=False)) < X.data.nbytes + X.indices.nbytes
    assert np.flatnonzero(mdata["rna"].var["srrr_selected"]).tolist() == planted(20_000).tolist()


def test_a_whole_transcriptome_cross_validates_in_little_memory():
    mdata = prepared("scala2020_phys_temp")
    assert peak_bytes(partial(sr.tl.cross_validate, mdata, mask_var=None, n_jobs=2)) < 2**28
    assert mdata.uns["srrr_cv"]["summary"]["r2"].max() > 0.1


@pytest.mark.parametrize(
    ("tool", "most"),
    [
        (partial(sr.tl.sparse_rrr, evaluate=False), 4),
        (partial(sr.tl.sparse_rrr, evaluate=False, selection="forward"), 5),
        (partial(sr.tl.sparse_rrr, evaluate=False, loss="huber"), 11),
        (partial(sr.tl.sparse_rrr, evaluate=False, n_responses=3), 5),
        (sr.tl.cross_validate, 6),
        (partial(sr.tl.bootstrap, n_boot=20), 9),
        (partial(sr.tl.permutation_test, n_perms=5), 12),
    ],
    ids=["fit", "forward", "huber", "n_responses", "cross_validate", "bootstrap", "permutation_test"],
)
def test_a_tall_file_is_read_in_a_few_passes(tool, most, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 2**17)
    X, Y = atlas_arrays(12_000, 4000, q=5)
    file = CountedFile(X)
    mdata = as_mudata(file.as_dask(3000), Y)
    sr.tl.sparse_rrr(mdata, evaluate=False)
    before = file.passes
    tool(mdata)
    assert 1 <= file.passes - before <= most


def test_folds_share_one_copy_of_the_responses(monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 2**14)
    monkeypatch.setattr(_cross_validate, "MAX_PREDICTED_CELLS", 100)
    X, Y = atlas_arrays(12_000, 100, q=200, filled=0.1)
    mdata = as_mudata(CountedFile(X).as_dask(1000), Y)
    assert peak_bytes(partial(sr.tl.cross_validate, mdata, penalty=0.5, n_jobs=1)) < 4 * Y.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="limits memory as Linux does")
def test_a_file_larger_than_the_memory_that_the_process_may_take(tmp_path):
    command = [sys.executable, "-m", "tests.benchmarks.streaming", str(tmp_path), "small"]
    report = subprocess.run(command, capture_output=True, text=True, check=False)
    assert report.returncode == 0, report.stderr
    assert report.stdout.count("20 of 20") == 2


@pytest.fixture(scope="module")
def cluster():
    with two_workers() as cluster:
        yield cluster


def kill_a_busy_worker(client, before, killed):
    """Wait until some tasks are done and a worker is in the middle of another."""
    pids, deadline = client.run(os.getpid), time.monotonic() + 60
    while not killed and time.monotonic() < deadline:
        busy = [worker for worker, tasks in client.processing().items() if tasks]
        if busy and len(client.get_task_stream()) > before + 2:
            os.kill(pids[busy[0]], 9)
            killed.append(busy[0])


@pytest.mark.parametrize("kill", [False, True], ids=["calm", "killed"])
@pytest.mark.parametrize("form", ["dense", "dask_sparse"])
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_cluster_gives_the_results_of_one_process(cluster, form, kill, monkeypatch):
    X, Y = toy_arrays(filled=0.2)
    expected = analyse(as_mudata(X, Y), n_boot=24)
    killed = []
    if form != "dense":  # so that every pass is made by the workers
        monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 1000)
        monkeypatch.setattr(passes, "can_spare", lambda n_bytes: False)
    with Client(cluster) as client:
        client.wait_for_workers(2)
        before = len(client.get_task_stream())
        killer = threading.Thread(target=kill_a_busy_worker, args=(client, before, killed))
        if kill:
            killer.start()
        results = analyse(as_mudata(MATRIX_TYPES[form](X), Y), n_boot=24)
        if kill:
            killer.join()
        assert len(client.get_task_stream()) > before + 2
    assert len(killed) == kill
    assert_equal_results(results, expected)


@pytest.mark.parametrize(
    ("tool", "way_out"),
    [
        (partial(sr.tl.sparse_rrr, penalty=0), "l1_ratio"),
        (partial(sr.tl.sparse_rrr, x="ephys", y="rna"), "y_mask_var"),
        (sr.pp.quantile_normalize, "Dask"),
    ],
)
def test_what_cannot_fit_in_memory_is_refused(tool, way_out, monkeypatch):
    monkeypatch.setattr(memory, "_machine_limit", lambda: 2**21)
    with pytest.raises(MemoryError, match=f"would need about .* GiB.*{way_out}"):
        tool(toy(p=2000))


def test_pursuit_refuses_too_many_genes_out_of_core_before_reading_any():
    def unreadable(block):
        raise AssertionError("read")

    lazy = da.zeros((100, 9000), chunks=(50, -1)).map_blocks(unreadable, meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match="limited to 8,192 genes"):
        sr.tl.projection_pursuit(AnnData(lazy))
