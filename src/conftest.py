"""Keeps the examples in docstrings off the network."""

import os
from pathlib import Path

import pytest

_DOWNLOADING = {"fuzik2016", "published_files", "scala2020", "scala2020_phys_temp"}


@pytest.fixture(autouse=True)
def _cached_data(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    """Let the examples that load published data use the test data as their cache, or skip them."""
    if request.node.name.rpartition(".")[2] in _DOWNLOADING:
        if not os.environ.get("SCRRR_TEST_DATA"):
            pytest.skip("SCRRR_TEST_DATA is not set")
        monkeypatch.setenv("SCRRR_CACHE", str(Path(os.environ["SCRRR_TEST_DATA"]).resolve() / "upstream"))
        # A file that is missing there must fail, and not be fetched.
        monkeypatch.setattr("scrrr.datasets._download._HOST", "offline://")
