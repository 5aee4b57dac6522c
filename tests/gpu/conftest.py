import pytest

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
