"""What each workload holds and how long it ran, and the sums of those."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from trainsleuth.model.usage import Workload
from trainsleuth.model.usage_result import Task, Total, UserTotal

K = TypeVar("K")

_PLACED = ("starting", "running", "failing")
_ENDED = ("succeeded", "failed", "stopped")


@dataclass(slots=True)
class Entry:
    """A workload, with what follows from its record."""

    workload: Workload
    user: str | None
    pool: str | None
    holding: bool
    gpus_held: float | None
    ran: bool
    # When it last held resources, and for how long in all.
    ran_until: datetime | None
    running_seconds: float | None

    @property
    def queued(self) -> bool:
        return self.workload.phase == "queued"

    @property
    def ended(self) -> bool:
        return self.workload.phase in _ENDED and not self.holding


def entries_of(workloads: Sequence[Workload], now: datetime) -> list[Entry]:
    """Holders first, the largest first; then whatever else has not ended; then the rest, the newest first."""
    # One listing can name a user or a pool that another gives only by id.
    users = {each.user_id: each.user for each in workloads if each.user and each.user_id}
    pools = {each.pool_id: each.pool for each in workloads if each.pool_id and each.pool not in (None, each.pool_id)}
    entries = [
        _entry(
            each,
            user=each.user or users.get(each.user_id or "") or each.user_id or None,
            pool=pools.get(each.pool_id or "") or each.pool or each.pool_id or None,
            now=now,
        )
        for each in workloads
    ]
    return sorted(entries, key=_order)


def _entry(workload: Workload, user: str | None, pool: str | None, now: datetime) -> Entry:
    holding = workload.phase in _PLACED or bool(workload.gpus_held)
    held = workload.gpus_held if workload.gpus_held is not None else workload.gpus if holding else 0
    start = workload.started_at
    ran = bool(start or workload.running_seconds or workload.preempted or workload.phase in ("running", "succeeded"))
    if workload.phase in _PLACED:
        until: datetime | None = now
    elif workload.phase == "queued":
        until = workload.first_preempted_at
    else:
        until = workload.finished_at or (now if holding else None)
    seconds = workload.running_seconds
    if seconds is None and start and until:
        seconds = max(0.0, (min(until, now) - start).total_seconds())
    return Entry(workload, user, pool, holding, held, ran, until, seconds)


def _order(entry: Entry) -> tuple[bool, bool, float, float, str]:
    created = entry.workload.created_at
    age = created.timestamp() if created else 0
    return not entry.holding, entry.ended, -(entry.gpus_held or 0), -age if entry.ended else age, entry.workload.id


def task_of(entry: Entry, now: datetime) -> Task:
    workload = entry.workload
    instances = workload.pods if workload.instances is None else workload.instances
    return Task(
        job_id=workload.id,
        name=workload.name or workload.id,
        type=workload.type,
        kind=workload.kind,
        user=entry.user,
        region=workload.region,
        cluster=workload.cluster,
        pool=entry.pool,
        instance_type=workload.instance_type or _size_of_one(workload, instances),
        instances=instances,
        pods=workload.pods,
        gpus=workload.gpus,
        holding=entry.holding,
        gpus_held=entry.gpus_held,
        gpu_utilisation=rounded(workload.gpu_utilisation),
        cpu_utilisation=rounded(workload.cpu_utilisation),
        utilisation_age_seconds=age_of(workload, now),
        running_seconds=None if entry.running_seconds is None else round(entry.running_seconds),
        status=workload.status or workload.phase,
        phase=workload.phase,
        created_at=workload.created_at,
        preemptible=workload.preemptible,
        preempted=workload.preempted,
    )


def _size_of_one(workload: Workload, instances: float | None) -> str | None:
    """Stands in for an instance type. The GPU's name alone would make "4 × A100" read as four cards."""
    if not (workload.gpu_type and workload.gpus and instances) or workload.gpus % instances:
        return workload.gpu_type
    return f"{workload.gpus / instances:g} {workload.gpu_type}"


def age_of(workload: Workload, now: datetime) -> int | None:
    return max(0, round((now - workload.measured_at).total_seconds())) if workload.measured_at else None


def rounded(value: float | None, digits: int = 2) -> float | None:
    return None if value is None else round(value, digits)


def known_sum(values: Sequence[Any]) -> Any:
    """The sum of those that are known. Zeros beside unknown values do not make a total of zero."""
    total = sum(filter(None, values))
    return round(total, 4) if total or None not in values else None


def grouped(entries: Iterable[Entry], key: Callable[[Entry], K]) -> dict[K, list[Entry]]:
    groups: defaultdict[K, list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return groups


def held_by(holders: Sequence[Entry]) -> Total:
    return Total(gpus=known_sum([each.gpus_held for each in holders]), jobs=len(holders))


def awaited_by(entries: Iterable[Entry]) -> Total:
    """A job that is partly placed waits only for the rest."""
    asked = [(each.workload.gpus, each.gpus_held or 0) for each in entries if each.queued]
    return Total(gpus=known_sum([gpus and max(0, gpus - held) for gpus, held in asked]), jobs=len(asked))


def totals(holders: Iterable[Entry], key: Callable[[Entry], K]) -> list[tuple[K, Total]]:
    found = [(name, held_by(group)) for name, group in grouped(holders, key).items()]
    return sorted(found, key=lambda pair: (-(pair[1].gpus or 0), -pair[1].jobs, str(pair[0])))


def by_user(holders: Iterable[Entry]) -> list[UserTotal]:
    return [UserTotal(user=user, **dict(total)) for user, total in totals(holders, lambda each: each.user)]
