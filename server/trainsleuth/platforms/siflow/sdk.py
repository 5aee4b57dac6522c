"""Logs through the vendor's SDK, the only known way to them. Its pins clash with ours, so it runs in a subprocess."""

import asyncio
import json
from pathlib import PurePath

from trainsleuth import limits
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.telemetry import PodLog
from trainsleuth.platforms.programs import run_program
from trainsleuth.platforms.recording import Exchange, Playback, Recorder
from trainsleuth.platforms.siflow.account import SiFlowAccount
from trainsleuth.platforms.siflow.routes import is_task_id
from trainsleuth.platforms.wire import LenientWire, Reply, Request, echo
from trainsleuth.redaction import redact_data

PYTHON_VARIABLE = "TRAINSLEUTH_SIFLOW_PYTHON"
ACTION = "tasks.query_logs"
SDK_SECONDS = 25.0
OUTPUT_BYTES = 16 * 2**20
_PROCESSES = 4
_PROBLEMS = ("missing", "too_old", "failed", "no_interpreter", "timeout", "oversized")

# For whichever Python 3 has the SDK. The working folder leaves the path first, so that nothing there is imported.
_PROGRAM = """
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import json, os

def fetch(uuid, region, cluster, limit):
    try:
        from siflow import SiFlow
    except ImportError as error:
        return {"problem": "missing", "detail": error.name}
    client = SiFlow(region=region, cluster=cluster)
    if not hasattr(client.tasks, "query_logs"):
        return {"problem": "too_old"}
    items = client.tasks.query_logs(uuid, limit=int(limit), sort_order="desc").logs or []
    return {"lines": [str(item.content or "") for item in items]}

answer = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
try:
    result = fetch(*sys.argv[1:])
except Exception as error:
    result = {"problem": "failed", "detail": type(error).__name__}
json.dump(result, answer)
answer.close()
os._exit(0)
"""


class _Result(LenientWire):
    lines: list[str] | None = None
    problem: str = ""
    # A name or a number, never the SDK's message, which can quote the signed request.
    detail: str = ""


class SdkLogs:
    """Runs the SDK once for a task, however often its log is asked for."""

    def __init__(self, source: tuple[str, SiFlowAccount] | Playback, recorder: Recorder | None) -> None:
        """The `source` is an interpreter with the account, or a recording."""
        self._source = source
        self._recorder = recorder
        self._results: dict[str, _Result] = {}
        self._running = asyncio.Semaphore(_PROCESSES)

    async def tail(self, task_id: str, limit: int) -> PodLog:
        if not is_task_id(task_id):
            raise TrainsleuthError("bad_id", value=echo(task_id))
        if task_id not in self._results:
            self._results[task_id] = await self._ask(task_id)
        result = self._results[task_id]
        if result.lines is None:
            problem = result.problem if result.problem in _PROBLEMS else "failed"
            raise TrainsleuthError(f"siflow_sdk_{problem}", detail=echo(result.detail))
        lines = [line for item in result.lines for line in item.removesuffix("\n").split("\n")]
        truncated = len(lines) > limit or len(result.lines) >= limits.DEEP_LOG_LINES
        return PodLog(pod="", lines=lines[-limit:], truncated=truncated)

    async def _ask(self, task_id: str) -> _Result:
        request = Request(action=ACTION, path=task_id)
        if isinstance(self._source, Playback):
            reply = self._source.answer(request)
        else:
            async with self._running:
                result = await _run(*self._source, task_id)
            reply = Reply(body=result.model_dump(exclude_defaults=True))
        if self._recorder:
            self._recorder.exchanges.append(Exchange(request=request, reply=reply))
        return _Result.model_validate(reply.body)


async def _run(interpreter: str, account: SiFlowAccount, task_id: str) -> _Result:
    place = (account.target.region or "", account.target.cluster or "")
    command = (interpreter, "-c", _PROGRAM, task_id, *place, str(limits.DEEP_LOG_LINES))
    try:
        code, output = await run_program(command, {}, seconds=SDK_SECONDS, output_bytes=OUTPUT_BYTES)
    except TimeoutError:
        return _Result(problem="timeout", detail=f"{SDK_SECONDS:g}")
    except (OSError, ValueError):
        return _Result(problem="no_interpreter", detail=PurePath(interpreter).name)
    if output is None:
        return _Result(problem="oversized", detail=f"{OUTPUT_BYTES / 2**20:g}")
    try:
        result = _Result.model_validate(await asyncio.to_thread(redact_data, json.loads(output), account.secrets))
    except (ValueError, RecursionError):
        return _Result(problem="failed", detail=f"exit code {code}")
    result.lines = result.lines and result.lines[-limits.DEEP_LOG_LINES :]
    return result
