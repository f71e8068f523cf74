"""Letting a batch of fits share each pass over a matrix that is slow to read.

Each fit runs until it needs a pass, and stops there. One pass then answers them all, and each runs again from its
start, now with its answers at hand. Solving takes little time beside reading, so little is lost by repeating it,
and a method needs to know nothing of this. It only has to ask the same each time.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from .._utils.threads import threaded_map
from .matrix import in_memory
from .passes import Reader
from .predictors import Predictors
from .requests import Answer, Request


def map_sharing_passes[Item, Result](
    function: Callable[[Predictors, Item], Result], X: Predictors, items: Sequence[Item]
) -> list[Result]:
    """Return `function(X, item)` for each item, in as many passes as the most demanding one needs by itself."""
    if in_memory(X.matrix.source):
        return [function(X, item) for item in items]
    return map_waiting_for_passes(function, X, items)


def map_waiting_for_passes[Item, Result](
    function: Callable[[Predictors, Item], Result], X: Predictors, items: Sequence[Item]
) -> list[Result]:
    """Do the same even in memory. That pays for functions that do little but ask for a narrow product."""
    results: dict[int, Result] = {}
    unfinished = {number: _WaitingReader(X.reader) for number in range(len(items))}
    is_mostly_python = X.small and not X.tall  # so that threads would only be in each other's way

    def attempt(number: int) -> None:
        with suppress(_PassNeeded):
            results[number] = function(replace(X, reader=unfinished[number]), items[number])

    while unfinished:
        list(threaded_map(attempt, unfinished, most=1 if is_mostly_python else len(unfinished)))
        unfinished = {number: reader for number, reader in unfinished.items() if number not in results}
        requests = [request for reader in unfinished.values() for request in reader.waiting]
        answers = iter(X.reader.answer_in_one_pass(requests) if requests else ())
        for reader in unfinished.values():
            reader.receive([next(answers) for _ in reader.waiting])
    return [results[number] for number in range(len(items))]


class _PassNeeded(BaseException):
    """Stops a fit. It is no `Exception`, so that no handler of errors on the way takes it for one."""


class _WaitingReader:
    """One fit's view of the shared reader. It remembers its answers, and collects the requests that need a pass."""

    def __init__(self, shared: Reader) -> None:
        self.waiting: list[Request] = []
        self._shared = shared
        self._answered: list[tuple[Request, Answer]] = []
        self._stopped_at: Request | None = None

    def announce(self, request: Request) -> None:
        if self._recall(request) is None and self._shared.needs_pass(request):
            self.waiting.append(request)

    def answer(self, request: Request) -> Answer:
        if self._stopped_at is not None and _same(request, self._stopped_at):
            self._stopped_at = None
        answer = self._recall(request)
        if answer is None:
            # A fit that has not come back to where it stopped asks something else each time. It would never end,
            # so it makes its own passes.
            if self._stopped_at is None and self._shared.needs_pass(request):
                self.waiting.append(request)
                self._stopped_at = request
                raise _PassNeeded
            answer = self._shared.answer(request)
            self._answered.append((request, answer))
        return deepcopy(answer)  # which the fit may write to

    def receive(self, answers: Sequence[Answer]) -> None:
        self._answered += zip(self.waiting, answers, strict=True)
        self.waiting = []

    def _recall(self, request: Request) -> Answer | None:
        return next((answer for earlier, answer in self._answered if _same(request, earlier)), None)


def _same(a: Request, b: Request) -> bool:
    if a.function is not b.function or len(a.per_cell) != len(b.per_cell):
        return False
    return all(map(_equal, (*a.arguments, *a.per_cell), (*b.arguments, *b.per_cell), strict=True))


def _equal(a: Any, b: Any) -> bool:
    if a is b or a is None or b is None:
        return a is b
    return np.array_equal(a, b) or np.array_equal(a, b, equal_nan=True)  # the first is much quicker
