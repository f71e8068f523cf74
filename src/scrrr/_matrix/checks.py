"""A fit's checks against all genes, which it may put off until those of its whole batch can share one product."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Checks:
    """Either a list of the checks that are still owed, or a record of how those went that were made at once."""

    postpone: bool
    """Whether the fit may go on as if a check had passed. It is made again from its start if one then fails."""
    owed: list[Callable[[Any], bool]] = field(default_factory=list)
    """Each takes the `Predictors` to read from, and tells whether it passes."""
    failed: bool = False
    """Whether any check that could have been put off has failed."""
