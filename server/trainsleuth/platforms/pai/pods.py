"""Translates a job's pods, which arrive in no known order and without ranks or exit codes."""

import re
from collections import Counter
from typing import NamedTuple

from trainsleuth.model.job import Pod, PodPhase
from trainsleuth.platforms.moments import moment
from trainsleuth.platforms.pai.dlc_wire import JobItem, PodIncarnation, PodItem, ReasonDocument

_PHASES: dict[str, PodPhase] = {
    "Pending": "pending",
    "Running": "running",
    "Succeeded": "succeeded",
    "Failed": "failed",
}
_NAMED = re.compile(r"-([a-z]+)-([0-9]{1,7})$")
_LEADERS = ("master", "chief", "head")
_HELPERS = ("aimaster", "ps", "evaluator", "graphlearn", "launcher", "submitter")


class _Seat(NamedTuple):
    """Sorts as ranks do: the leader, the workers by index, and last the pods that do not train."""

    helper: bool
    follower: bool
    role: str
    number: int


def translate_pods(item: JobItem, reason: ReasonDocument) -> list[Pod]:
    unique = {pod.PodId: pod for pod in item.Pods if pod.PodId}
    seated = sorted(((_seat(pod), pod) for pod in unique.values()), key=lambda pair: (pair[0], pair[1].PodId))
    ranks = _ranks([seat for seat, _ in seated if not seat.helper], item)
    exits = {
        (role.lower(), number): entry
        for entry in sorted(reason.content, key=lambda entry: entry.time or 0)
        if re.fullmatch(r"-?[0-9]{1,10}", entry.reason)
        for role, numbers in entry.pods.items()
        for number in numbers
    }
    pods = []
    for position, (seat, wire) in enumerate(seated):
        rank = None if seat.helper else ranks[position]
        pod = _pod(wire, wire, seat, rank)
        pod.earlier = [_pod(earlier, wire, seat, rank) for earlier in wire.HistoryPods]
        pod.earlier.sort(key=lambda earlier: earlier.created_at.timestamp() if earlier.created_at else 0)
        if entry := exits.get((seat.role, seat.number)):
            # An exit from before the pod was created is an earlier incarnation's.
            for incarnation in (pod, *reversed(pod.earlier)):
                if not (entry.time and incarnation.created_at) or incarnation.created_at.timestamp() <= entry.time:
                    incarnation.exit_code = int(entry.reason)
                    break
        pods.append(pod)
    return pods


def role_in_id(pod_id: str) -> str | None:
    named = _NAMED.search(pod_id.lower())
    return named[1] if named else None


def _seat(pod: PodItem) -> _Seat:
    # The id outranks `Type`, which can say Worker for the worker that was made master.
    named = _NAMED.search(pod.PodId.lower())
    role, number = (named[1], int(named[2])) if named else (pod.Type.lower(), 0)
    return _Seat(role in _HELPERS, role not in _LEADERS, role, number)


def _ranks(seats: list[_Seat], item: JobItem) -> list[int]:
    """With pods missing from the list, the others keep the ranks that their indexes give them."""
    declared = Counter(
        {spec.Type.lower(): spec.PodCount for spec in item.JobSpecs if spec.Type.lower() not in _HELPERS}
    )
    if len(seats) == declared.total() or len(set(seats)) < len(seats):
        return list(range(len(seats)))
    sizes = Counter({role: declared[role] for role in _LEADERS})
    for seat in seats:
        sizes[seat.role] = max(sizes[seat.role], seat.number + 1)
    first, taken = {}, 0
    for role, size in sizes.items():
        first[role], taken = taken, taken + size
    return [first[seat.role] + seat.number for seat in seats]


def _pod(wire: PodIncarnation, current: PodItem, seat: _Seat, rank: int | None) -> Pod:
    return Pod(
        id=wire.PodId or current.PodId,
        uid=wire.PodUid or None,
        role=seat.role,
        node_rank=rank,
        phase=_PHASES.get(wire.Status, "unknown"),
        status=wire.Status,
        sub_status=wire.SubStatus or None,
        evicted=wire.SubStatus.lower() in ("evicted", "preempted"),
        node=wire.NodeName or None,
        created_at=moment(wire.GmtCreateTime),
        started_at=moment(wire.GmtStartTime),
        finished_at=moment(wire.GmtFinishTime),
    )
