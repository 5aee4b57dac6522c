"""A task's pods, from SiFlow's rows. A pod's status is free text: these are Kubernetes' words for it."""

import re
from datetime import datetime

from trainsleuth.model.job import Pod, PodPhase
from trainsleuth.platforms.siflow.api import Api
from trainsleuth.platforms.siflow.replies import PodRow

_BLOCKED = r"ImagePull|ErrImage|InvalidImageName|CreateContainer|FailedMount"
_NOT_STARTED = _BLOCKED + r"|StartError|RunContainerError|ContainerCannotRun|OCI runtime create|failed to pull"
_PHASES: tuple[tuple[PodPhase, str], ...] = (
    ("pending", _BLOCKED),
    ("failed", r"Fail|Error|OOMKilled|CrashLoop|Evicted|Preempted|ContainerCannotRun"),
    ("pending", r"Pending|Queu|Waiting|Creating|Init|Schedul"),
    ("running", r"Running"),
    ("succeeded", r"Succe|Completed"),
)
_ROLES = ("master", "head", "worker", "submitter")
# What the container runtime reports for a program that it could not start.
_START_ERROR_CODE = 128


def translate_pods(api: Api, rows: list[PodRow], started_at: datetime | None, *, ended: bool) -> list[Pod]:
    """In the order of their ranks. A pod that was replaced is among the `earlier` of its successor."""
    pods: dict[str, Pod] = {}
    gone: set[str] = set()
    vacated: dict[tuple[str, int | None], tuple[datetime | None, str]] = {}
    for row in sorted(rows, key=lambda row: (not row.deleted, api.moment(row.createTime) or api.now)):
        pod = _translate(api, row, started_at)
        seat = pod.role, _index(pod)
        # A successor can have a name of its own, and then only its role and number lead back.
        left, name = vacated.get(seat, (None, ""))
        follows = left and pod.created_at and left <= pod.created_at
        if row.deleted and None not in seat:
            vacated[seat] = api.moment(row.updateTime), row.name
        if before := pods.pop(name if follows and name in gone else row.name, None):
            pod.earlier, before.earlier = [*before.earlier, before], []
        if row.name:
            pods[row.name] = pod
        gone = gone | {row.name} if row.deleted else gone - {row.name}
    # While a task goes on, a deleted pod belongs to its past. Once it has ended, all of its pods get deleted.
    kept = sorted((pod for pod in pods.values() if ended or pod.id not in gone), key=_order)
    _number(kept)
    return kept


def _translate(api: Api, row: PodRow, started_at: datetime | None) -> Pod:
    words = ": ".join(filter(None, (row.status, row.statusMsg)))
    phase = next((phase for phase, known in _PHASES if re.search(known, row.status, re.IGNORECASE)), "unknown")
    if phase == "unknown" and row.exitCode:
        phase = "failed"
    could_not_start = re.search(_NOT_STARTED, words, re.IGNORECASE) is not None
    had_a_place = bool(row.node or row.exitCode) or phase in ("running", "succeeded")
    began = had_a_place and phase != "pending" and not could_not_start and row.exitCode != _START_ERROR_CODE
    explains = bool(row.statusMsg) or row.status not in ("Failed", "Error")
    is_blocked = phase == "pending" and (could_not_start or (row.node and re.search(r"(?i)fail|error", row.statusMsg)))
    return Pod(
        id=row.name,
        role=next((role for role in reversed(re.split(r"[-.]", row.name)) if role in _ROLES), ""),
        phase=phase,
        status=row.status,
        evicted=row.status == "Evicted",
        node=row.node or None,
        # A pod that has not exited can carry a zero.
        exit_code=row.exitCode if phase == "succeeded" else row.exitCode or None,
        created_at=api.moment(row.createTime),
        started_at=(started_at or api.moment(row.createTime)) if began else None,
        reason=words if (phase == "failed" and explains) or is_blocked else None,
        stated_cause="runtime.host_oom" if phase == "failed" and "OOMKilled" in words else None,
    )


def _index(pod: Pod) -> int | None:
    found = re.search(r"-([0-9]{1,4})(?:-[a-z0-9]{5})?$", pod.id)
    return int(found[1]) if found else None


def _order(pod: Pod) -> tuple[int, int, str]:
    return _ROLES.index(pod.role or "worker"), _index(pod) or 0, pod.id


def _number(pods: list[Pod]) -> None:
    """A worker's number comes from its name, so that a pod which has vanished does not shift the others."""
    is_ray = any(pod.role == "head" for pod in pods)
    for position, pod in enumerate(pods):
        # A RayJob's submitter has no role in its name. It prints what the other pods' processes log.
        if pod.role == "submitter" or (is_ray and not pod.role):
            pod.role, pod.relays = "submitter", True
        elif pod.role == "worker" and not is_ray and (index := _index(pod)) is not None:
            pod.node_rank = index + 1
        else:
            pod.node_rank = position
