"""One listing in, one result out."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from trainsleuth.diagnosis.usage import idle, low
from trainsleuth.diagnosis.usage.figures import IdleTask
from trainsleuth.diagnosis.usage.tasks import (
    Entry,
    awaited_by,
    by_user,
    entries_of,
    held_by,
    known_sum,
    task_of,
    totals,
)
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Job
from trainsleuth.model.usage import UsageQuery, Workloads
from trainsleuth.model.usage_result import Filters, PoolTotal, Total, TypeTotal, UsageResult, Waiting

_DEFINED = (
    *("held", "running_time", "utilisation", "low_utilisation", "gpu_hours_wasted", "submitted", "gpu_hours"),
    *("mean_runtime_seconds", "first_preemption_p50_seconds", "preemption_rate", "trend", "outlier"),
)
# The names that each filter accepts for a task. The first is the one shown.
_NAMES: dict[str, Callable[[Entry], tuple[str | None, ...]]] = {
    "region": lambda each: (each.workload.region,),
    "cluster": lambda each: (each.workload.cluster,),
    "pool": lambda each: (each.pool, each.workload.pool_id, each.workload.namespace),
    "workload_type": lambda each: (each.workload.type,),
    "user": lambda each: (each.user, each.workload.user_id),
}
_SUGGESTED_NAMES = 8


def summarise(
    listing: Workloads, query: UsageQuery, filters: Filters, until: datetime, now: datetime, *, views: bool = False
) -> UsageResult:
    """What is held is as of `now`. The period bounds the tasks that have ended, and the idle figures."""
    listed = entries_of(listing.items, now)
    chosen, notes = _filtered(listed, filters)
    entries = [each for each in chosen if not each.ended or _existed(each, query.since, until)]
    holders = [each for each in entries if each.holding]
    # Notebooks and services run until they are stopped, and would swamp the running times of tasks.
    types = (filters.workload_type,) if filters.workload_type else ("training", "other")
    idle_tasks = [IdleTask.of(each) for each in entries if each.workload.preemptible and each.workload.type in types]
    figures, details = idle.idle_statistics(idle_tasks, query.since, until, partial=not listing.complete)
    return UsageResult(
        platform=listing.platform,
        as_of=now,
        filters=filters,
        regions=sorted({each.workload.region for each in entries if each.workload.region}),
        clusters=sorted({each.workload.cluster for each in entries if each.workload.cluster}),
        partial=not listing.complete,
        listed=len(listed),
        platform_total=listing.total,
        waiting=query.waiting and _waiting(query.waiting, listed, query.threshold, now),
        held=held_by(holders),
        queued=awaited_by(entries),
        ended=sum(each.ended for each in entries),
        by_user=by_user(holders),
        by_pool=[PoolTotal(pool=pool, **dict(total)) for pool, total in totals(holders, lambda each: each.pool)],
        by_type=[TypeTotal(type=t, **dict(total)) for t, total in totals(holders, lambda each: each.workload.type)],
        low_utilisation=low.low_utilisation(holders, query.threshold, now),
        idle=figures,
        idle_details=details,
        tasks=[task_of(each, now) for each in entries],
        definitions={name: Phrase(f"usage.define.{name}", threshold=query.threshold) for name in _DEFINED},
        gaps=listing.gaps,
        notes=[*notes, *_uncounted(entries), *listing.notes],
        idle_views=idle.idle_views(idle_tasks, query.since, until, partial=not listing.complete) if views else [],
    )


def _filtered(listed: list[Entry], filters: Filters) -> tuple[list[Entry], list[Phrase]]:
    chosen, notes = listed, []
    for name, wanted in filters:
        if not wanted or not listed:
            continue
        names = _NAMES[name]
        known = Counter(shown for each in listed if (shown := names(each)[0]))
        if not known and name in ("region", "cluster"):
            notes.append(Phrase("usage.note.no_place", name=name))
            continue
        spellings = {each for entry in listed for each in names(entry) if each and each.casefold() == wanted.casefold()}
        if name in ("region", "cluster"):
            # The connection is to that place, so a task that names no other is in it.
            chosen = [each for each in chosen if names(each)[0] in (None, *spellings)]
        else:
            chosen = [each for each in chosen if not spellings.isdisjoint(names(each))]
        if not spellings:
            others = [each for each, _ in known.most_common(_SUGGESTED_NAMES)]
            notes.append(Phrase("usage.note.no_match", name=name, wanted=wanted, others=others))
    return chosen, notes


def _existed(entry: Entry, since: datetime, until: datetime) -> bool:
    created = entry.workload.created_at
    return (entry.workload.finished_at or created or since) >= since and (created or until) <= until


def _uncounted(entries: Sequence[Entry]) -> Iterator[Phrase]:
    if count := sum(each.holding and each.gpus_held is None for each in entries):
        yield Phrase("usage.note.unknown_gpus", count=count)
    if unclear := [each.workload for each in entries if not (each.holding or each.queued or each.ended)]:
        statuses = sorted({each.status or each.phase for each in unclear})[:3]
        yield Phrase("usage.note.unknown_state", count=len(unclear), statuses=statuses)


def _waiting(job: Job, listed: Sequence[Entry], threshold: float, now: datetime) -> Waiting:
    """Among all that were listed: the filters do not change who is in the way."""
    # Its own record first, because queues in two namespaces can bear one name.
    namesakes = [each for each in listed if job.pool_id and each.workload.pool_id == job.pool_id]
    pool = min(namesakes, key=lambda each: each.workload.id != job.id).pool if namesakes else job.pool_id
    visible = pool is not None or any(each.workload.in_the_way is not None for each in listed)

    def competes(entry: Entry) -> bool:
        if entry.workload.in_the_way is not None:
            return entry.workload.in_the_way
        return pool is not None and entry.pool == pool

    rivals = [each for each in listed if each.workload.id != job.id and competes(each)]
    holders = [each for each in rivals if each.holding and not (job.demand("gpu") and each.gpus_held == 0)]
    return Waiting(
        job_id=job.id,
        name=job.name,
        status=job.status,
        queued=job.phase == "queued",
        gpus=job.demand("gpu"),
        pool=pool,
        holders_visible=visible,
        held=held_by(holders) if visible else Total(gpus=None, jobs=0),
        gpus_under_threshold=low.low_utilisation(holders, threshold, now).gpus,
        gpus_preemptible=known_sum([each.gpus_held for each in holders if each.workload.preemptible]),
        also_queued=awaited_by(rivals),
        by_user=by_user(holders),
        tasks=[task_of(each, now) for each in holders],
    )
