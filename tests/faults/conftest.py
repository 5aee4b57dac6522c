from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.worlds import BUILDERS


@pytest.fixture(params=BUILDERS)
def world(request, monkeypatch):
    """Its clock stands still, so that two answers can be compared whole."""
    monkeypatch.setattr("trainsleuth.platforms.gate.BACKOFF_SECONDS", 0.001)
    with ExitStack() as stack:
        built = BUILDERS[request.param](request, stack, monkeypatch)
        monkeypatch.setattr("trainsleuth.platforms.connect.datetime", SimpleNamespace(now=lambda zone: built.now))
        yield built
