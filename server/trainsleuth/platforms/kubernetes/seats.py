"""Arranges a job's pods as ranks, with each replaced pod behind the one that took its place."""

import heapq
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

from trainsleuth.model.job import Pod
from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes.finding import Found
from trainsleuth.platforms.kubernetes.objects import PodObject
from trainsleuth.platforms.kubernetes.pods import CLOCK_SLACK, restart_count, translate_pod

LONG_AGO = datetime.min.replace(tzinfo=UTC)

_LEADERS = ("launcher", "submitter", "mpimaster", "master", "chief", "headgroup")
_HELPERS = re.compile(r"ps|evaluator|tensorboard|.*initializer")
# The kubelet forgets a container's crashes once it has run for this long.
_STABLE = timedelta(minutes=10)

_Seat = tuple[str, tuple[int, ...]]


def role_of(found: Found, pod: PodObject) -> str:
    roles = filter(None, map((pod.metadata.annotations | pod.metadata.labels).get, found.kind.role_labels))
    is_submitter = found.kind is kinds.RAY_JOB and kinds.RAY_CLUSTER_LABEL not in pod.metadata.labels
    is_head = pod.metadata.labels.get("ray.io/node-type") == "head"
    return next(roles, "submitter" if is_submitter else "headgroup" if is_head else "worker").lower()


def seat_pods(found: Found) -> list[Pod]:
    """Worked out once, so the pods are not to be changed."""
    if found.seated is None:
        found.seated = _seated(found)
    return found.seated


def _seated(found: Found) -> list[Pod]:
    seats = _seats(found)
    sizes = {each.role: each.pods for each in found.pod_sets}
    for role, count in Counter(role for role, _ in seats).items():
        sizes.setdefault(role, count)
    order = sorted(sizes, key=lambda role: role not in _LEADERS)
    has_relay = found.kind.relay in sizes
    training = [role for role in order if not has_relay and not _HELPERS.fullmatch(role)]
    pods = []
    for role in order:
        indexes = sorted(index for other, index in seats if other == role)
        first_rank = sum(sizes[other] for other in training[: training.index(role)]) if role in training else None
        for position, index in enumerate(indexes):
            *replaced, pod = map(translate_pod, seats[role, index])
            pod.earlier = [*(run for old in replaced for run in (*old.earlier, old)), *pod.earlier]
            # With pods missing, the others keep the ranks that their indexes give them.
            number = position if len(indexes) >= sizes[role] else _number(index, sizes[role], role, found)
            for run in (pod, *pod.earlier):
                run.role, run.relays = role, role == found.kind.relay
                run.node_rank = None if first_rank is None else first_rank + number
            pods.append(pod)
    return pods


def _number(index: tuple[int, ...], size: int, role: str, found: Found) -> int:
    if len(index) == 1:
        return index[0]
    jobs = next((job.replicas for job in (found.runner or found.job).spec.replicatedJobs if job.name == role), 1)
    return index[0] * (size // max(jobs, 1)) + index[1]


def _seats(found: Found) -> dict[_Seat, list[PodObject]]:
    """The pods of each seat, oldest first."""
    seats: dict[_Seat, list[PodObject]] = defaultdict(list)
    unnumbered: dict[str, list[PodObject]] = defaultdict(list)
    for pod in sorted(found.pods, key=_age):
        marks = pod.metadata.annotations | pod.metadata.labels
        index = tuple(int(mark) for label in found.kind.index_labels if (mark := marks.get(label, "")[:9]).isdecimal())
        role = role_of(found, pod)
        (seats[role, index] if index else unnumbered[role]).append(pod)
    declared = {each.role: each.pods for each in found.pod_sets}
    for role, pods in unnumbered.items():
        seats |= {(role, (number,)): line for number, line in enumerate(_successions(pods, declared.get(role, 1)))}
    return seats


def _successions(pods: list[PodObject], size: int) -> list[list[PodObject]]:
    """Without indexes, a pod that was created after another had failed took that one's place."""
    lines: list[list[PodObject]] = []
    vacancies: list[tuple[datetime, int]] = []
    for pod in pods:
        created = pod.metadata.creationTimestamp or LONG_AGO
        if len(lines) >= size and vacancies and vacancies[0][0] <= created:
            number = heapq.heappop(vacancies)[1]
        else:
            number = len(lines)
            lines.append([])
        lines[number].append(pod)
        if pod.status.phase == "Failed" or pod.metadata.deletionTimestamp:
            ended = translate_pod(pod).finished_at
            # The node's clock, which dates the failure, can be ahead of the API server's.
            heapq.heappush(vacancies, (ended - CLOCK_SLACK if ended else created, number))
    return lines


def _age(pod: PodObject) -> tuple[datetime, bool, str]:
    return pod.metadata.creationTimestamp or LONG_AGO, pod.status.phase != "Failed", pod.metadata.name


def restarts_seen(found: Found, pods: list[Pod]) -> int:
    return sum(map(restart_count, found.pods)) + len(found.pods) - len(pods)


def is_looping(found: Found, pod: Pod, now: datetime) -> bool:
    """Whether a pod that runs, or is about to, is only between two quick failures."""
    if not pod.earlier or (last := pod.earlier[-1]).phase != "failed" or last.evicted or not last.finished_at:
        return False
    failures = restart_count(found.pods_by_name[pod.id]) + sum(
        run.id != pod.id and run.phase == "failed" for run in pod.earlier
    )
    lasted = last.finished_at - (last.started_at or last.finished_at)
    # Once it has outlived its last run by a good margin, it has got past what ended that.
    survived = now - (pod.started_at or last.finished_at) > min(_STABLE, 2 * lasted + timedelta(minutes=1))
    return pod.phase != "succeeded" and failures >= 2 and lasted < _STABLE and not survived


def at_last_failure(pods: list[Pod]) -> list[Pod]:
    """Each pod as it was in the job's latest failure, since a run that began after that shows nothing of it."""
    failures = [run.finished_at for pod in pods for run in (pod, *pod.earlier) if run.phase == "failed"]
    latest = max(filter(None, failures), default=None)
    shown = []
    for pod in pods:
        last = pod.earlier[-1] if pod.earlier else None
        is_retry = pod.phase in ("running", "pending") and not pod.reason
        if is_retry and last and last.phase == "failed" and latest and latest - (last.finished_at or latest) < _STABLE:
            pod = last.model_copy(update={"earlier": pod.earlier[:-1]})
        shown.append(pod)
    return shown
