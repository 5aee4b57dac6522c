import pytest

from tests.support.rlark import StandIn


@pytest.fixture
def rlark(scratch_home, monkeypatch):
    """A started stand-in, with the environment pointing at it. No test may send it a request that is not listed."""
    monkeypatch.setattr("trainsleuth.platforms.gate.BACKOFF_SECONDS", 0.001)
    with StandIn() as stand_in:
        for name, value in stand_in.env().items():
            monkeypatch.setenv(name, value)
        yield stand_in
    assert stand_in.strays == []
