"""The resampling engine: one function applied to many samples of the cells, in parallel."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from .convoy import Convoy
from .matrix import in_memory
from .moments import Problem

Sample = TypeVar("Sample")
Result = TypeVar("Result")

CONVOY_SIZE = 12
"""How many samples share each pass over data that is not in memory."""


@dataclass(frozen=True, eq=False)
class _Job:
    """A function with its data, which a cluster receives once."""

    function: Callable[[Problem, Any], Any]
    problem: Problem


def resample(
    function: Callable[[Problem, Sample], Result],
    problem: Problem,
    samples: Sequence[Sample],
    n_jobs: int | None,
    label: str,
) -> list[Result]:
    """Return `function(problem, sample)` for each sample.

    Each call has one BLAS thread, so its result does not depend on how many run at once.
    """
    job = _Job(function, problem)
    if not in_memory(problem.X.matrix.source):
        results = _in_convoys(job, samples)
    elif _client_is_active() and n_jobs != 1:
        results = _on_cluster(job, samples)
    else:
        parallel = Parallel(-1 if n_jobs is None else n_jobs, prefer="threads", return_as="generator")
        results = _started(parallel, job, samples)
    with _thread_pools().limit(limits=1, user_api="blas"):
        return list(tqdm(results, desc=label, total=len(samples), delay=2, leave=False))


def _started(parallel: Parallel, job: _Job, samples: Sequence[Any]) -> Iterator[Any]:
    yield from parallel(delayed(_call)(job, sample) for sample in samples)


def _call(job: _Job, sample: Any) -> Any:
    return job.function(job.problem, sample)


def _on_cluster(job: _Job, samples: Sequence[Any]) -> Iterator[Any]:
    with parallel_config(backend="dask", scatter=[job]):
        yield from _started(Parallel(-1, return_as="generator"), job, samples)


def _in_convoys(job: _Job, samples: Sequence[Any]) -> Iterator[Any]:
    X = job.problem.X
    for start in range(0, len(samples), CONVOY_SIZE):
        members = samples[start : start + CONVOY_SIZE]
        with Convoy(X.matrix, len(members)) as convoy:
            shared = _Job(job.function, replace(job.problem, X=replace(X, matrix=convoy)))
            parallel = Parallel(len(members), backend="threading", pre_dispatch="all", return_as="generator")
            yield from parallel(delayed(convoy.travel)(_call, shared, sample) for sample in members)


def _client_is_active() -> bool:
    if "distributed" not in sys.modules:
        return False
    try:
        sys.modules["distributed"].default_client()
    except ValueError:
        return False
    return True


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the loaded libraries takes longer than a small fit
