"""Opens the platform that a target names, live or from a recording."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.base import Platform, Target
from trainsleuth.platforms.kubernetes import opening as kubernetes
from trainsleuth.platforms.pai import opening as pai
from trainsleuth.platforms.recording import Recorder, Recording
from trainsleuth.platforms.rlark import opening as rlark
from trainsleuth.platforms.siflow import opening as siflow
from trainsleuth.platforms.wire import echo, unwrap


class Opening(Protocol):
    """A platform's `opening` module."""

    def has_form(self, job_id: str | None) -> bool:
        """Whether no other platform's id looks like this."""

    def is_configured(self) -> bool: ...

    def is_recorded(self, job_id: str, recording: Recording) -> bool:
        """Whether the caller's words name the job in one of this platform's recordings."""

    async def open_live(self, target: Target, now: datetime, recorder: Recorder | None) -> Platform: ...

    def open_replay(self, recording: Recording, recorder: Recorder | None) -> Platform: ...


class _Known(NamedTuple):
    opening: Opening
    # The arguments that mean something to it.
    places: tuple[str, ...] = ()
    other_names: tuple[str, ...] = ()


_KNOWN = {
    "pai": _Known(pai, ("region", "workspace", "profile"), ("dlc", "pai-dlc")),
    "kubernetes": _Known(kubernetes, ("context", "namespace"), ("k8s", "ack")),
    "siflow": _Known(siflow, ("region", "cluster")),
    "rlark": _Known(rlark),
}
_OPENINGS = {name: known.opening for name, known in _KNOWN.items()}
PLATFORMS = tuple(_KNOWN)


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
    if replay:
        recording = _choose_recording(replay, target, defaults)
        platform = _OPENINGS[_known(recording.target.platform)].open_replay(recording, recorder)
    else:
        name = choose_platform(target, defaults)
        if name == "pai":
            target, defaults = pai.parse_target(target), pai.parse_target(defaults)
        now = (now or datetime.now(UTC)).astimezone(UTC)
        platform = await _OPENINGS[name].open_live(_filled(target, defaults), now, recorder)
    try:
        yield platform
    finally:
        await platform.close()


def platforms_meant(target: Target, defaults: Target | None = None) -> tuple[str, ...]:
    """The one platform that the caller's words single out, or else all of them."""
    defaults = defaults or Target()
    if name := target.platform or defaults.platform:
        return (_known(name),)
    if by_form := [name for name, opening in _OPENINGS.items() if opening.has_form(target.job_id)]:
        # PAI claims every URL of Alibaba Cloud's console, ACK's too.
        return (min(by_form, key=lambda name: name == "pai"),)
    given = {place for known in _KNOWN.values() for place in known.places if getattr(target, place)}
    fitting = [name for name, known in _KNOWN.items() if given and given.issubset(known.places)]
    if len(fitting) > 1:
        # A region alone is PAI's, unless only SiFlow is set up.
        fitting = [name for name in fitting if _OPENINGS[name].is_configured()] or fitting
    return tuple(fitting[:1]) or PLATFORMS


def choose_platform(target: Target, defaults: Target) -> str:
    for meant in (platforms_meant(target, defaults), platforms_meant(defaults)):
        if len(meant) == 1:
            return meant[0]
    configured = [name for name, opening in _OPENINGS.items() if opening.is_configured()]
    if len(configured) == 1:
        return configured[0]
    raise TrainsleuthError("platform_needed", choices=", ".join(PLATFORMS), configured=bool(configured))


def _known(platform: str) -> str:
    for name, known in _KNOWN.items():
        if platform.strip().lower() in (name, *known.other_names):
            return name
    raise TrainsleuthError("unknown_platform", platform=echo(platform), choices=", ".join(PLATFORMS))


def _filled(target: Target, defaults: Target) -> Target:
    return replace(defaults, **{name: value for name, value in asdict(target).items() if value})


def _choose_recording(recordings: Sequence[Recording], target: Target, defaults: Target) -> Recording:
    meant, job_id = platforms_meant(target, defaults), unwrap(target.job_id or defaults.job_id)
    if not job_id and len(recordings) == 1:
        return recordings[0]
    recorded = echo(", ".join(recording.job_id for recording in recordings if recording.job_id), 1000)
    if not job_id:
        raise TrainsleuthError("replay_needs_job", recorded=recorded)
    for recording in recordings:
        name = _known(recording.target.platform)
        if job_id == recording.job_id or (name in meant and _holds(_OPENINGS[name], job_id, recording)):
            return recording
    raise TrainsleuthError("job_not_recorded", job_id=echo(job_id, 200), recorded=recorded)


def _holds(opening: Opening, job_id: str, recording: Recording) -> bool:
    try:
        return opening.is_recorded(job_id, recording)
    except TrainsleuthError:
        # The words are no id on that recording's platform.
        return False
