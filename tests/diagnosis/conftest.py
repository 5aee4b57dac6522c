import json

import pytest
from mcp import Client

from trainsleuth import limits
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.mcp_server.server import build_server
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import connect
from trainsleuth.platforms.recording import Recorder, Recording
from trainsleuth.reports.guard import guard


@pytest.fixture
def diagnose(pai, tmp_path):
    """Diagnoses a stand-in's job, records that, and replays it through an MCP client in both languages.

    Returns the English verdict, with the Chinese report under `report_zh`.
    """

    async def run(job, **request):
        recorder = Recorder()
        async with connect(Target(job.id), recorder=recorder, now=pai.now) as platform:
            live = await diagnose_job(platform, matcher=bundled_matcher(), **request)
        recorder.save(tmp_path / "recording.json")
        requests = len(pai.requests)
        verdicts = {}
        async with Client(build_server(Settings(replay=[Recording.load(tmp_path / "recording.json")]))) as client:
            for language in ("en", "zh"):
                result = await client.call_tool("diagnose_job", {"job_id": job.id, "language": language, **request})
                assert not result.is_error, result.content[0].text
                verdict = verdicts[language] = result.structured_content
                assert verdict["broken_rule"] is None
                assert result.content[0].text == verdict["report"] == guard(live, language).text
                assert len(verdict["report"]) <= limits.REPORT_CHARS
                assert len(json.dumps({**verdict, "report": ""}, ensure_ascii=False)) <= limits.VERDICT_CHARS + 14
                assert verdict["links"]["monitor"].endswith(f"/dlc/jobs/{job.id}/monitor")
        assert len(pai.requests) == requests
        return {**verdicts["en"], "report_zh": verdicts["zh"]["report"]}

    return run
