"""From the caller's words to an open platform."""

import os
import re
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import unquote

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.pai.account import checked_region, find_account
from trainsleuth.platforms.pai.dialect import PaiDialect
from trainsleuth.platforms.pai.platform import PaiPlatform
from trainsleuth.platforms.pai.profiles import CONFIG_FILE
from trainsleuth.platforms.pai.values import JOB_ID, WORKSPACE_ID, is_id
from trainsleuth.platforms.recording import Playback, Recorder, Recording, ResolvedTarget
from trainsleuth.platforms.wire import echo, unwrap
from trainsleuth.redaction import redact

_NAME_CHARS = 256


def has_form(job_id: str | None) -> bool:
    text = unwrap(job_id).lower()
    return "console.aliyun.com" in text or is_id(text)


def is_configured() -> bool:
    has_file = os.path.exists(os.path.expanduser(CONFIG_FILE))  # noqa: PTH110, PTH111 - these never raise
    return has_file or any(os.environ.get(f"ALIBABA_CLOUD_ACCESS_KEY_{part}") for part in ("ID", "SECRET"))


def is_recorded(job_id: str, recording: Recording) -> bool:
    return parse_target(Target(job_id)).job_id in (recording.job_id, recording.target.job_id)


def parse_target(target: Target) -> Target:
    """Reduces `job_id` to an id or a display name. A console URL also supplies a missing region and workspace."""
    text, region, workspace = (unwrap(value) for value in (target.job_id, target.region, target.workspace))
    job_id = text.lower() if is_id(text.lower()) else text
    if "/" in text and (in_url := re.search(rf"(?:/|[?&]jobId=)({JOB_ID})(?![\w-])", url := unquote(text))):
        job_id = in_url[1]
        region = region or _url_parameter(url, "regionId")
        workspace = workspace or _url_parameter(url, "workspaceId")
    # A display name can hold a slash. It goes only into a query.
    is_address = "/" in job_id and re.search(rf"://|aliyun\.com|\.\./|^/|^{JOB_ID}/", job_id)
    if is_address or "\n" in job_id or len(job_id) > _NAME_CHARS or redact(job_id) != job_id:
        raise TrainsleuthError("bad_job_id", value=echo(text))
    if workspace and not re.fullmatch(WORKSPACE_ID, workspace):
        raise TrainsleuthError("bad_workspace", value=echo(workspace))
    return replace(target, job_id=job_id or None, region=region or None, workspace=workspace or None)


def _url_parameter(url: str, name: str) -> str:
    # The console puts parameters both before and inside the fragment, where a URL parser does not look.
    found = re.search(rf"[?&;]{name}=([^&#/\s]*)", url)
    return found[1] if found else ""


async def open_live(target: Target, now: datetime, recorder: Recorder | None) -> PaiPlatform:
    account = await find_account(target.profile, target.region)
    resolved = ResolvedTarget(
        platform="pai", job_id=target.job_id, region=account.region, workspace=target.workspace, user=target.user
    )
    if recorder:
        recorder.begin(resolved, now)
    return PaiPlatform(Gate(PaiDialect(resolved), account, recorder), resolved, now, account)


def open_replay(recording: Recording, recorder: Recorder | None) -> PaiPlatform:
    resolved, now = recording.target, recording.now.astimezone(UTC)
    # It goes into links, and a recording comes from someone else.
    checked_region(resolved.region)
    if recorder:
        recorder.begin(resolved, now)
    return PaiPlatform(Gate(PaiDialect(resolved), Playback(recording), recorder), resolved, now, None)
