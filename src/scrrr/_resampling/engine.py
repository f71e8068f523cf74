"""The resampling engine: one function applied to many samples of the cells, in parallel.

The function must give the same result each time that it is called with a sample. It may be run again, when a worker
dies or when samples share their passes over a file.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import BACKENDS, get_active_backend
from tqdm import tqdm

from .._matrix.batches import map_sharing_passes
from .._matrix.lazy import active_client
from .._matrix.matrix import in_memory
from .._matrix.moments import Moments, Problem
from .._matrix.predictors import Predictors, Sums
from .._matrix.totals import Totals
from .._utils.memory import how_many_fit
from .._utils.threads import alone, n_threads, requested_jobs, threaded_map, using_jobs
from .cluster import map_on_cluster
from .postponing import map_postponing_checks
from .sampling import Permutation, Replicate, Sample, Split

type Selector = Callable[[np.ndarray], np.ndarray]
"""From a sample's weights to a mask of its candidate genes."""

type _Run = Callable[[Predictors, _Draw], Any]
type _Drawer = Callable[[_Ticket], _Draw]

FEWEST_FOR_PREPARING = 3
"""Sorting a sparse X by gene takes about as long as it saves in so many samples."""

SUMMED_COLUMNS = 64
FEWEST_SUMMED = 8
"""The replicates x covariates in one product with X, and the fewest replicates for which that is worth it."""

MAX_BATCH = 64
"""The most samples that share their passes. Reading is then a small part of a pass, and the progress bar moves."""

WAITING_BYTES = 2**30
FEWEST_WAITING = 4
"""The memory for samples that wait for their checks, and the fewest that gain from sharing a product."""

CHECKED_COLUMNS = 48
"""About how many components a path has in all: 20 penalties at rank 2, and some to spare."""

COPIES_OF_SUMS = 6
"""How often a sample's sums over all genes are in memory during a pass: from blocks under way, and from earlier."""

COPIES_OF_WEIGHTS = 6
"""Likewise for vectors over the cells: the weights, those left out, and masks, as each request was made with them."""


def map_samples[SomeSample: Sample, Result](
    function: Callable[[Moments, SomeSample], Result],
    whole: Moments,
    samples: Sequence[SomeSample],
    *,
    keep_y_scale: bool = False,
    select: Selector | None = None,
    n_jobs: int | None,
    label: str,
) -> list[Result]:
    """Return `function(moments, sample)` for the moments of each sample of the cells in `whole`.

    With `keep_y_scale`, responses are scaled as in `whole`, so that all samples are scored in the same units.
    Call `whole.keep_gram` first if most samples are most of the cells, once each.
    """
    problem = whole.problem
    run = partial(_with_moments, function, whole.sums, whole.y.scale if keep_y_scale else None, problem)
    draw = partial(_draw, select, problem)
    with using_jobs(n_jobs):
        if in_memory(problem.X.matrix.source):
            results = _map_in_memory(run, draw, prepared_for(samples, whole).problem, samples)
        else:
            results = _map_out_of_core(run, draw, problem, samples)
        return _with_progress(results, label, len(samples))


def prepared_for(samples: Sequence[Sample], whole: Moments) -> Moments:
    """Prepare X for many passes, unless there are few, or the larger X would have to be sent to other processes.

    `map_samples` does this by itself. Call it earlier if other work on the same X can gain from it too.
    """
    reads_test_cells_only = whole.has_whole_gram and bool(samples) and isinstance(samples[-1], Split)
    if len(samples) < FEWEST_FOR_PREPARING or reads_test_cells_only or not _on_own_threads():
        return whole
    return whole.reading(whole.problem.X.for_many_samples())


def resample[Data, Item, Result](
    function: Callable[[Data, Item], Result], data: Data, samples: Sequence[Item], n_jobs: int | None, label: str
) -> list[Result]:
    """Return `function(data, sample)` for each sample, for work that needs no moments."""
    with using_jobs(n_jobs):
        return _with_progress(_map(partial(function, data), samples, len(samples)), label, len(samples))


class _Ticket(NamedTuple):
    """A sample that is ready to run, and still small."""

    sample: Any
    gene_sums: Sums | None


class _Draw(NamedTuple):
    """A sample, written out."""

    ticket: _Ticket
    Y: np.ndarray
    weights: np.ndarray
    candidates: np.ndarray | None


def _tickets(X: Predictors, Z: np.ndarray, samples: Sequence[Sample]) -> list[_Ticket]:
    """Take the genes' sums in many bootstrap replicates at once, where that is quicker than one by one."""
    n_cells, n_covariates = Z.shape
    size = min(SUMMED_COLUMNS // n_covariates, how_many_fit(16 * n_cells))
    if min(size, len(samples)) < FEWEST_SUMMED or not isinstance(samples[0], Replicate):
        return [_Ticket(sample, None) for sample in samples]
    tickets: list[_Ticket] = []
    for batch in _batches(samples, size):
        weights = np.array([sample.weights(n_cells) for sample in batch]).T
        tickets += map(_Ticket, batch, X.gene_sums(weights, Z), strict=True)
    return tickets


def _draw(select: Selector | None, problem: Problem, ticket: _Ticket) -> _Draw:
    weights = ticket.sample.weights(len(problem.Y))
    order = ticket.sample.response_order()
    Y = problem.Y if order is None else problem.Y.take(order, axis=0)
    return _Draw(ticket, Y, weights, None if select is None else select(weights))


def _with_moments[Result](
    function: Callable[[Moments, Any], Result],
    totals: Totals,
    y_scale: np.ndarray | None,
    problem: Problem,
    X: Predictors,
    draw: _Draw,
) -> Result:
    sample, gene_sums = draw.ticket
    moments = Moments(
        problem.with_data(X, draw.Y),
        draw.weights,
        y_scale=y_scale,
        totals=totals,
        gene_sums=gene_sums,
        candidates=draw.candidates,
    )
    return function(moments, sample)


def _map_in_memory(run: _Run, draw: _Drawer, problem: Problem, samples: Sequence[Sample]) -> Iterator[Any]:
    """Run each sample by itself, but for its checks against all genes."""
    X = problem.X
    sample_bytes = _bytes_per_sample(problem, samples)
    most_at_once = how_many_fit(sample_bytes)
    most_waiting = min(MAX_BATCH, most_at_once, WAITING_BYTES // sample_bytes)
    function = partial(_draw_and_run, run, draw)
    ticket_bytes = 8 * X.matrix.shape[1] * (1 + SUMMED_COLUMNS // FEWEST_SUMMED)
    for batch in _batches(samples, how_many_fit(ticket_bytes)):
        tickets = _tickets(X, problem.Z, batch)
        if _on_own_threads() and min(most_waiting, len(tickets)) >= FEWEST_WAITING:
            yield from map_postponing_checks(function, X, _batches(tickets, most_waiting))
        else:
            yield from _map(partial(function, X), tickets, most_at_once)


def _draw_and_run(run: _Run, draw: _Drawer, X: Predictors, ticket: _Ticket) -> Any:
    return run(X, draw(ticket))


def _map_out_of_core(run: _Run, draw: _Drawer, problem: Problem, samples: Sequence[Sample]) -> Iterator[Any]:
    """Run the samples in batches that share their passes."""
    for batch in _batches(samples, min(MAX_BATCH, how_many_fit(_bytes_per_sample(problem, samples)))):
        draws = [draw(ticket) for ticket in _tickets(problem.X, problem.Z, batch)]
        yield from map_sharing_passes(run, problem.X, draws)


def _batches[Item](items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """Cut items into as few batches of at `most` so many as can be, and those of like size."""
    edges = np.linspace(0, len(items), math.ceil(len(items) / most) + 1).round().astype(int)
    return [items[start:stop] for start, stop in pairwise(edges.tolist())]


def _bytes_per_sample(problem: Problem, samples: Sequence[Sample]) -> int:
    """Estimate what a sample holds while it runs."""
    n_cells, n_genes = problem.X.matrix.shape
    n_columns = max(problem.Y.shape[1] + problem.Z.shape[1], CHECKED_COLUMNS)
    n_values = COPIES_OF_SUMS * n_columns * n_genes + COPIES_OF_WEIGHTS * n_cells
    if samples and isinstance(samples[-1], Permutation):
        n_values += problem.Y.size
    if problem.missing is not None:
        n_values += CHECKED_COLUMNS * n_cells  # what the filled gaps add to each component
    return 8 * n_values


def _map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], most_threads: int
) -> Iterator[Result]:
    """Run on threads, or on the cluster or joblib backend that the user has set up."""
    if _on_own_threads():
        return threaded_map(function, items, most=min(len(items), most_threads))
    backend = _configured_backend()
    if backend is None or isinstance(backend, BACKENDS.get("dask", ())):
        return map_on_cluster(active_client(), function, items)
    n_jobs = n_threads() if isinstance(backend, BACKENDS["loky"]) else requested_jobs()
    parallel = Parallel(n_jobs, return_as="generator" if backend.supports_return_generator else "list")
    return iter(parallel(delayed(alone)(function, item) for item in items))


def _on_own_threads() -> bool:
    backend = _configured_backend()
    if requested_jobs() == 1 or isinstance(backend, BACKENDS["threading"]):
        return True
    return backend is None and active_client() is None


def _configured_backend() -> Any:
    """Return the backend of `joblib.parallel_config`, if one is set. Only then does joblib ignore a preference."""
    default, _ = get_active_backend()
    preferred, _ = get_active_backend(prefer="threads")
    return default if default is preferred else None


def _with_progress[Result](results: Iterator[Result], label: str, total: int) -> list[Result]:
    return list(tqdm(results, desc=label, total=total, delay=2, mininterval=1, leave=False))
