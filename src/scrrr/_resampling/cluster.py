"""Running one function on many items on a Dask cluster, whose workers may die."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from .._utils.threads import alone

MAX_RESTARTS = 3
"""How often the work is sent again without a new result between, before the cluster counts as broken."""


class _Parcel:
    """A function with its data and its items. Dask sends it as it is, and does not search it for tasks."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self.function = function
        self.items = items


def map_on_cluster(client: Any, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """Yield `function(item)` for each item. All data is sent once, and each task is only an item's number.

    Dask repeats the tasks of a worker that dies. Data that was sent to that worker alone is lost, however, and Dask
    then cancels all that needs it. Those items are submitted again, with a new copy.
    """
    from distributed.comm import CommClosedError

    n_done = 0
    n_restarts = 0
    while n_done < len(items):
        futures = []
        try:
            parcel = client.scatter(_Parcel(function, items), hash=False)
            futures = [client.submit(_call, parcel, number, pure=False) for number in range(n_done, len(items))]
            for future in futures:
                result = future.result()
                n_done += 1
                n_restarts = 0
                yield result
        except CancelledError, CommClosedError:  # the second, if the worker dies while it receives the data
            n_restarts += 1
            if n_restarts > MAX_RESTARTS:
                raise
        finally:
            client.cancel(futures)


def _call(parcel: _Parcel, number: int) -> Any:
    return alone(parcel.function, parcel.items[number])
