from contextlib import ExitStack

import pytest

from tests.support import prometheus
from tests.support.gpu import diagnose


@pytest.fixture
def given(tmp_path_factory):
    """Diagnoses texts as files whose names say nothing: 0.txt, 1.txt and so on."""

    def run(*texts, **request):
        folder = tmp_path_factory.mktemp("evidence")
        for number, text in enumerate(texts):
            (folder / f"{number}.txt").write_text(text, encoding="utf-8")
        return diagnose(folder, **request)

    return run


@pytest.fixture
def monitor(monkeypatch):
    with ExitStack() as stack:

        def start(series):
            url = stack.enter_context(prometheus.running(series))
            monkeypatch.setenv("TRAINSLEUTH_PROMETHEUS_ENDPOINT", url)
            return url

        yield start
