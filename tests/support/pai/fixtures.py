import pytest

from tests.support.pai import StandIn


@pytest.fixture
def pai(scratch_home, monkeypatch):
    """A started stand-in, with the environment pointing at it. Retries in this process barely pause."""
    monkeypatch.setattr("trainsleuth.platforms.gate.BACKOFF_SECONDS", 0.001)
    with StandIn() as stand_in:
        for name, value in stand_in.env().items():
            monkeypatch.setenv(name, value)
        yield stand_in


@pytest.fixture
def impatient(monkeypatch):
    """Makes a stalled request time out after a second, with no second try."""
    monkeypatch.setattr("trainsleuth.platforms.transport.REQUEST_SECONDS", 1.0)
    monkeypatch.setattr("trainsleuth.platforms.gate.RETRY_SECONDS", 1.0)
