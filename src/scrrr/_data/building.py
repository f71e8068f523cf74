"""Making and copying MuData objects alike on all supported versions of mudata."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet_mudata() -> Iterator[None]:
    """Silence mudata 0.3, which announces a change of its own defaults whenever an object is made."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "From 0.4", FutureWarning)
        yield
