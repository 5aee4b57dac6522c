"""From the caller's words to an open platform."""

import os
import re
from datetime import UTC, datetime
from urllib.parse import unquote

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.base import Platform, Target
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.recording import Playback, Recorder, Recording, ResolvedTarget
from trainsleuth.platforms.siflow import sdk
from trainsleuth.platforms.siflow.account import KEY_VARIABLES, SiFlowAccount, zone_of
from trainsleuth.platforms.siflow.api import Api, SiFlowDialect
from trainsleuth.platforms.siflow.platform import UUID, SiFlowPlatform
from trainsleuth.platforms.wire import echo, unwrap

_CONSOLE = r"(?i)(?:https?://)?console(?:-inner)?\.(?:siflow\.cn|scitix(?:-inner)?\.ai)/"
_LONGEST_NAME = 253


def has_form(job_id: str | None) -> bool:
    text = unwrap(job_id).lower()
    return bool(re.fullmatch(UUID, text) or re.match(_CONSOLE, text))


def is_configured() -> bool:
    return any(os.environ.get(name) for name in KEY_VARIABLES)


def is_recorded(job_id: str, recording: Recording) -> bool:
    return _task_named(job_id) in (recording.job_id, recording.target.job_id)


async def open_live(target: Target, now: datetime, recorder: Recorder | None) -> Platform:
    resolved = ResolvedTarget(
        platform="siflow",
        job_id=_task_named(target.job_id),
        region=_place(target.region, target, "region"),
        cluster=_place(target.cluster, target, "cluster"),
        user=unwrap(target.user) or None,
    )
    account = SiFlowAccount.from_environment(resolved)
    interpreter = os.path.expanduser(os.environ.get(sdk.PYTHON_VARIABLE, "").strip())  # noqa: PTH111 - never raises
    logs = sdk.SdkLogs((interpreter, account), recorder) if interpreter else None
    return SiFlowPlatform(_api(resolved, account, now, account.utc_offset, recorder), account, logs)


def open_replay(recording: Recording, recorder: Recorder | None) -> Platform:
    playback, offset = Playback(recording), recording.learned.get("utc_offset", "")
    has_logs = any(exchange.request.action == sdk.ACTION for exchange in recording.exchanges)
    api = _api(recording.target, playback, recording.now.astimezone(UTC), offset, recorder)
    return SiFlowPlatform(api, None, sdk.SdkLogs(playback, recorder) if has_logs else None)


def _api(
    target: ResolvedTarget, source: SiFlowAccount | Playback, now: datetime, offset: str, recorder: Recorder | None
) -> Api:
    if recorder:
        recorder.begin(target, now)
        recorder.learned |= {"utc_offset": offset} if offset else {}
    return Api(Gate(SiFlowDialect(target), source, recorder), target, now, zone_of(offset))


def _task_named(job_id: str | None) -> str | None:
    """The id, alone or in a console URL, or else a display name."""
    text = unwrap(job_id)
    ids = set[str](re.findall(UUID, unquote(text).lower()))
    if len(ids) == 1 and has_form(text):
        return ids.pop()
    if len(text) > _LONGEST_NAME or "/" in unquote(text):
        raise TrainsleuthError("siflow_bad_id", value=echo(text))
    return text or None


def _place(given: str | None, target: Target, name: str) -> str | None:
    """There is no default: the SDK's own is a cluster that has been retired."""
    in_url = re.search(rf"[?&]{name}=([^&#\s]*)", unwrap(target.job_id))
    places = (given, in_url[1] if in_url else None, os.environ.get(f"SIFLOW_{name.upper()}"))
    return next(filter(None, (unwrap(place).lower() for place in places)), None)
