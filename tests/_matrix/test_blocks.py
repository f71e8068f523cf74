"""The kernels behind a block's methods, against loops over a dense array."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from scrrr._matrix import by_cell
from scrrr._matrix.blocks import KeptBlock, prepared
from scrrr._matrix.by_gene import CELLS_PER_TILE
from scrrr._matrix.matrix import dense

N_GENES = 600  # more than one strip of a dense block


@pytest.fixture(params=["dense", "by cell", "by gene"])
def form(request):
    return request.param


def example(form, n_cells, share):
    """A block, the values that it stands for, and some of its cells with weights."""
    rng = np.random.default_rng(n_cells)
    X = (rng.normal(size=(n_cells, N_GENES)) * (rng.random((n_cells, N_GENES)) < 0.1)).astype(np.float32)
    X[n_cells // 2] = 0
    X[:, 7] = 0
    cells = np.flatnonzero(rng.random(n_cells) < share)
    weights = rng.integers(1, 4, len(cells)).astype(float)
    if form == "dense":
        shift = rng.normal(size=N_GENES)
        return prepared(X, shift), X - shift, cells, weights
    block = prepared(sparse.csr_array(X), None)
    return block.for_many_samples() if form == "by gene" else block, X.astype(float), cells, weights


def slow_products(X, cells, weights, D):
    total = np.zeros((D.shape[1], X.shape[1]))
    for cell, weight, row in zip(cells, weights, D, strict=True):
        total += weight * np.outer(row, X[cell])
    return total


SAMPLES = pytest.mark.parametrize(("n_cells", "share"), [(1, 1), (9, 0), (70, 0.3), (CELLS_PER_TILE + 67, 0.9)])


@SAMPLES
@pytest.mark.parametrize("n_columns", [1, 2, 5, 6, 17, 200])
def test_sums(form, n_cells, share, n_columns):
    block, X, cells, weights = example(form, n_cells, share)
    D = np.random.default_rng(1).normal(size=(len(cells), n_columns))
    squares, products = block.sums(cells, weights, D)
    assert_allclose(squares, slow_products(X**2, cells, weights, np.ones((len(cells), 1)))[0], atol=1e-9)
    assert_allclose(products, slow_products(X, cells, weights, D), atol=1e-9)


@SAMPLES
@pytest.mark.parametrize("genes", [[], [299, 7, 0, 41], range(299, 0, -2)], ids=["none", "few", "many"])
def test_picking_genes_and_their_rows_of_the_gram_matrix(form, n_cells, share, genes):
    block, X, cells, weights = example(form, n_cells, share)
    genes = np.array(genes, dtype=int)
    assert_array_equal(dense(block.pick(cells, genes)), X[cells][:, genes])
    few = genes[:5]
    assert_allclose(block.gram_rows(cells, weights, few), slow_products(X, cells, weights, X[cells][:, few]), atol=1e-9)


def test_squares_under_many_weights(form):
    block, X, *_ = example(form, 70, 1)
    weights = np.random.default_rng(0).poisson(size=(70, 9)).astype(float)
    assert_allclose(block.squares(weights), slow_products(X**2, range(70), np.ones(70), weights), atol=1e-9)


def test_a_copy_of_some_genes_answers_as_the_block_does(form):
    block, X, cells, _ = example(form, 70, 0.5)
    kept = np.array([0, 7, 41, 100, 299])
    genes = np.array([299, 0, 100])
    assert_array_equal(dense(KeptBlock(block.among(kept), kept).pick(cells, genes)), X[cells][:, genes])


def test_the_gram_matrix_of_genes_in_any_order():
    block, X, cells, weights = example("by cell", 70, 0.8)
    genes = np.random.default_rng(0).permutation(N_GENES)[:50]
    picked = block.pick(cells, genes)
    G = by_cell.gram(picked.indptr, picked.indices, picked.data, weights, len(genes))
    assert_allclose(G, slow_products(X[:, genes], cells, weights, X[cells][:, genes]), atol=1e-12)


def test_duplicate_entries_add_up_and_the_matrix_stays_as_it_was():
    X = sparse.csr_array((np.array([1, 2, 5]), np.array([1, 1, 0]), np.array([0, 3])), shape=(1, 2))
    squares, _ = prepared(X, None).sums(np.arange(1), np.ones(1), np.ones((1, 1)))
    assert squares.tolist() == [25, 9]
    assert X.data.tolist() == [1, 2, 5]
