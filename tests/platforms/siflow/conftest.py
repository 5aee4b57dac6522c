import pytest

from tests.support.siflow.calls import verdict_on
from tests.support.siflow.tasks import PLANTED
from trainsleuth.platforms.recording import Recorder, Recording
from trainsleuth.reports.guard import guard


@pytest.fixture
def diagnose(siflow, tmp_path):
    """Diagnoses a task, and checks that both languages keep the rules and that a replay says the same.

    Returns the English verdict with its `report`, and its next steps as one text under `steps`.
    """

    async def run(task, **request):
        recorder, path = Recorder(), tmp_path / "recording.json"
        live = await verdict_on(task.id, recorder=recorder, now=siflow.now, **request)
        recorder.save(path)
        requests = len(siflow.requests)
        replayed = await verdict_on(task.id, replay=[Recording.load(path)], **request)
        assert len(siflow.requests) == requests
        assert not [secret for secret in PLANTED if secret in path.read_text(encoding="utf-8")]
        for language in ("zh", "en"):
            answer = guard(live, language)
            assert answer.data["broken_rule"] is None
            assert guard(replayed, language) == answer
        return {**answer.data, "report": answer.text, "steps": " ".join(answer.data["next_steps"])}

    return run
