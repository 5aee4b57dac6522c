import pytest

from tests.support.siflow import StandIn
from tests.support.siflow.sdk import FakeSdk


@pytest.fixture
def siflow(scratch_home, monkeypatch):
    """A started stand-in, with the environment pointing at it. Retries in this process barely pause."""
    monkeypatch.setattr("trainsleuth.platforms.gate.BACKOFF_SECONDS", 0.001)
    with StandIn() as stand_in:
        for name, value in stand_in.env().items():
            monkeypatch.setenv(name, value)
        yield stand_in


@pytest.fixture
def siflow_sdk(siflow, tmp_path, monkeypatch):
    return FakeSdk(tmp_path / "site", monkeypatch)
