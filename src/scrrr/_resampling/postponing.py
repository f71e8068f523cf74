"""Letting the fits of a batch share the product that checks them against all genes.

That check reads all of X for only a column or two, and a replicate or a permutation nearly always passes it. So each
fit goes on as if it had, and one wide product then checks them all. A fit that fails is made again, with each check
in its place. A check that passes changes nothing, so the results are the same either way.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from .._matrix.batches import map_waiting_for_passes
from .._matrix.checks import Checks
from .._matrix.predictors import Predictors
from .._utils.threads import n_threads, threaded_map

MOST_FAILURES = 0.2
"""If a larger share of the fits fails a check, making those twice costs more than the others save."""


def map_postponing_checks[Item, Result](
    function: Callable[[Predictors, Item], Result], X: Predictors, batches: Sequence[Sequence[Item]]
) -> Iterator[Result]:
    """Yield `function(X, item)` for each item. Checks are postponed as long as those of earlier items mostly passed."""
    n_scouts = n_threads()
    first, *others = batches
    failures: list[bool] = []
    for batch in first[:n_scouts], first[n_scouts:], *others:
        postpone = sum(failures) < MOST_FAILURES * len(failures)
        for result, failed in (_postponing if postpone else _checking)(function, X, batch):
            failures.append(failed)
            yield result


def _checking[Item, Result](
    function: Callable[[Predictors, Item], Result], X: Predictors, items: Sequence[Item]
) -> Iterator[tuple[Result, bool]]:
    """Yield each result, and whether any of its checks failed on the way."""
    for result, checks in threaded_map(partial(_attempt, function, X, postpone=False), items, most=len(items)):
        yield result, checks.failed


def _postponing[Item, Result](
    function: Callable[[Predictors, Item], Result], X: Predictors, items: Sequence[Item]
) -> Iterator[tuple[Result, bool]]:
    """Yield the same as `_checking`."""
    attempts = list(threaded_map(partial(_attempt, function, X, postpone=True), items, most=len(items)))
    owed = [(number, check) for number, (_, checks) in enumerate(attempts) for check in checks.owed]
    passed = map_waiting_for_passes(lambda shared, check: check(shared), X, [check for _, check in owed])
    failed = sorted({number for (number, _), has_passed in zip(owed, passed, strict=True) if not has_passed})

    again = dict(zip(failed, _checking(function, X, [items[number] for number in failed]), strict=True))
    for number, (result, _) in enumerate(attempts):
        yield again.get(number, (result, False))


def _attempt[Item, Result](
    function: Callable[[Predictors, Item], Result], X: Predictors, item: Item, *, postpone: bool
) -> tuple[Result, Checks]:
    checks = Checks(postpone)
    return function(replace(X, checks=checks), item), checks
