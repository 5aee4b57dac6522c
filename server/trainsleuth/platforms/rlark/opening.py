"""From the caller's words to an open platform."""

from datetime import datetime

from trainsleuth.platforms.base import Platform, Target
from trainsleuth.platforms.recording import Recorder, Recording


def has_form(job_id: str | None) -> bool:
    return False


def is_configured() -> bool:
    return False


def is_recorded(job_id: str, recording: Recording) -> bool:
    return job_id in (recording.job_id, recording.target.job_id)


async def open_live(target: Target, now: datetime, recorder: Recorder | None) -> Platform:
    raise NotImplementedError


def open_replay(recording: Recording, recorder: Recorder | None) -> Platform:
    raise NotImplementedError
