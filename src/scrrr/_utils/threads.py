"""How many threads scrrr uses, decided in one place, and running work on them.

In order of precedence: a tool's `n_jobs`, that of `joblib.parallel_config`, and all cores. A function without
`n_jobs` stays within the limit of BLAS too, which batch systems and process pools set for their jobs.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, wraps
from numbers import Integral
from typing import Any

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

QUEUED_PER_THREAD = 2
"""Items that are under way for each thread: enough to keep it busy, and few enough that results do not pile up."""

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)


def within_n_jobs[**Arguments, Result](tool: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a tool's keyword `n_jobs` limit all that the tool does."""

    @wraps(tool)
    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with using_jobs(kwargs.get("n_jobs")):
            return tool(*args, **kwargs)

    return limited


@contextmanager
def using_jobs(n_jobs: Any) -> Iterator[None]:
    """Set the number of jobs. Each has one BLAS thread, so that no result depends on how many there are."""
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"`n_jobs` must be a whole number other than 0, or None, not {n_jobs!r}.")
    token = _n_jobs.set(int(n_jobs or requested_jobs() or -1))
    try:
        with one_blas_thread():
            yield
    finally:
        _n_jobs.reset(token)


def requested_jobs() -> int | None:
    """Return the `n_jobs` in force, in joblib's notation, where -1 is all cores and -2 all but one."""
    _, configured = get_active_backend()
    return _n_jobs.get() or configured


def n_threads() -> int:
    """Return how many threads to use. That is never more than there are cores, as those would only take turns."""
    n_cores = _n_cores()
    n_jobs = requested_jobs()
    if n_jobs is None:
        n_jobs = min((library["num_threads"] for library in _blas().info()), default=n_cores)
    if n_jobs < 0:
        n_jobs += n_cores + 1
    return max(min(n_jobs, n_cores), 1)


def most_under_way() -> int:
    """Return how many items `threaded_map` can hold at once. It ignores `n_jobs`, so a method may be chosen by it."""
    return QUEUED_PER_THREAD * _n_cores()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Keep BLAS from starting threads beside ours."""
    return _blas().limit(limits=1)


def alone[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function as one job of several, which must not start jobs of its own."""
    with using_jobs(1):
        return function(*arguments)


def threaded_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, most: int
) -> Iterator[Result]:
    """Yield `function(item)` in the order of the items, from at `most` so many threads."""
    size = 1 if most <= 1 else min(most, n_threads())
    if size == 1:
        yield from map(function, items)
        return

    context = copy_context()  # which holds NumPy's error state too
    context.run(_n_jobs.set, 1)
    with one_blas_thread(), ThreadPoolExecutor(size, thread_name_prefix="scrrr") as pool:
        yield from pool.map(lambda item: context.copy().run(function, item), items, buffersize=QUEUED_PER_THREAD * size)


@cache
def _n_cores() -> int:
    return joblib.cpu_count()  # which knows of affinity masks and containers


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")  # finding the libraries takes longer than a small fit
