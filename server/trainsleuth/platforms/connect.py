"""Opens the platform that a target names, live or from a recording."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.base import Platform, Target
from trainsleuth.platforms.pai import opening as pai
from trainsleuth.platforms.recording import Recorder, Recording
from trainsleuth.platforms.wire import echo

PLATFORMS = ("pai",)


@asynccontextmanager
async def connect(
    target: Target,
    *,
    defaults: Target | None = None,
    recorder: Recorder | None = None,
    replay: Sequence[Recording] = (),
    now: datetime | None = None,
) -> AsyncIterator[Platform]:
    """Raises `TrainsleuthError` for a target that makes no sense, or that no recording in `replay` holds.

    Missing credentials or region are raised by the first request instead, so that `check_setup` can report them.
    `defaults` fill what neither the target nor its URL says. A replay runs on its recording's clock, whatever `now` is.
    """
    defaults = defaults or Target()
    if platform_name := target.platform or defaults.platform:
        _require_known(platform_name)
    given = {name: value for name, value in asdict(pai.parse_target(target)).items() if value}
    target = replace(pai.parse_target(defaults), **given)
    if replay:
        recording = _choose(replay, target.job_id)
        _require_known(recording.target.platform)
        platform = pai.open_replay(recording, recorder)
    else:
        platform = await pai.open_live(target, (now or datetime.now(UTC)).astimezone(UTC), recorder)
    try:
        yield platform
    finally:
        await platform.close()


def _require_known(platform: str) -> None:
    if platform.strip().lower() not in PLATFORMS:
        raise TrainsleuthError("unknown_platform", platform=echo(platform), choices=", ".join(PLATFORMS))


def _choose(recordings: Sequence[Recording], job_id: str | None) -> Recording:
    if job_id is None and len(recordings) == 1:
        return recordings[0]
    recorded = echo(", ".join(recording.job_id for recording in recordings if recording.job_id), 1000)
    if job_id is None:
        raise TrainsleuthError("replay_needs_job", recorded=recorded)
    for recording in recordings:
        if recording.job_id == job_id:
            return recording
    raise TrainsleuthError("job_not_recorded", job_id=job_id, recorded=recorded)
