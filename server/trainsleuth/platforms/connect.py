"""Opens the platform that a target names, live or from a recording."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.base import Platform, Target
from trainsleuth.platforms.kubernetes import ids, kubeconfig
from trainsleuth.platforms.kubernetes import opening as kubernetes
from trainsleuth.platforms.kubernetes.platform import KubernetesPlatform
from trainsleuth.platforms.pai import opening as pai
from trainsleuth.platforms.pai.platform import PaiPlatform
from trainsleuth.platforms.recording import Recorder, Recording
from trainsleuth.platforms.wire import echo

PLATFORMS = ("pai", "kubernetes")
_OTHER_NAMES = {"k8s": "kubernetes", "ack": "kubernetes"}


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
    now = (now or datetime.now(UTC)).astimezone(UTC)
    platform: PaiPlatform | KubernetesPlatform
    if replay:
        platform = _open_replay(replay, target, defaults, recorder)
    elif _choose_platform(target, defaults) == "pai":
        platform = await pai.open_live(_filled(pai.parse_target(target), pai.parse_target(defaults)), now, recorder)
    else:
        platform = await kubernetes.open_live(_filled(target, defaults), now, recorder)
    try:
        yield platform
    finally:
        await platform.close()


def platforms_meant(target: Target, defaults: Target | None = None) -> tuple[str, ...]:
    """The one platform that the caller's words single out, or else all of them."""
    defaults = defaults or Target()
    if name := target.platform or defaults.platform:
        return (_known(name),)
    if ids.has_form(target.job_id):
        return ("kubernetes",)
    if pai.has_form(target.job_id):
        return ("pai",)
    in_pai, in_kubernetes = target.region or target.workspace or target.profile, target.context or target.namespace
    return PLATFORMS if bool(in_pai) == bool(in_kubernetes) else ("pai",) if in_pai else ("kubernetes",)


def _choose_platform(target: Target, defaults: Target) -> str:
    for meant in (platforms_meant(target, defaults), platforms_meant(defaults)):
        if len(meant) == 1:
            return meant[0]
    configured = [name for name, module in (("pai", pai), ("kubernetes", kubeconfig)) if module.is_configured()]
    if len(configured) == 1:
        return configured[0]
    raise TrainsleuthError("platform_needed", choices=", ".join(PLATFORMS), configured=bool(configured))


def _known(platform: str) -> str:
    name = platform.strip().lower()
    if (name := _OTHER_NAMES.get(name, name)) not in PLATFORMS:
        raise TrainsleuthError("unknown_platform", platform=echo(platform), choices=", ".join(PLATFORMS))
    return name


def _filled(target: Target, defaults: Target) -> Target:
    return replace(defaults, **{name: value for name, value in asdict(target).items() if value})


def _open_replay(
    recordings: Sequence[Recording], target: Target, defaults: Target, recorder: Recorder | None
) -> PaiPlatform | KubernetesPlatform:
    meant = platforms_meant(target, defaults)
    if len(meant) > 1:
        meant = tuple({_known(recording.target.platform) for recording in recordings})
    job_id = target.job_id or defaults.job_id
    if meant == ("pai",):
        job_id = pai.parse_target(Target(job_id)).job_id
    elif wanted := ids.parse_id(job_id):
        recorded = (ids.parse_id(each.job_id) for each in recordings if each.target.platform == "kubernetes")
        job_id = str(next((each for each in recorded if each and each.agrees_with(wanted)), wanted))
    recording = _choose(recordings, job_id or None)
    if _known(recording.target.platform) == "pai":
        return pai.open_replay(recording, recorder)
    return kubernetes.open_replay(recording, recorder)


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
