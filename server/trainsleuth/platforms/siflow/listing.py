"""Finds tasks. SiFlow filters by status, name and owner; the period and the node are checked here."""

import asyncio
from collections.abc import Collection
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Job, JobFilter, JobList
from trainsleuth.platforms.siflow import routes
from trainsleuth.platforms.siflow.api import Api
from trainsleuth.platforms.siflow.paging import Listing, read_tasks
from trainsleuth.platforms.siflow.replies import TaskRow
from trainsleuth.platforms.siflow.tasks import PHASES, WAITING, translate_task
from trainsleuth.platforms.wire import echo, unwrap

_SEARCHED = 10_000
# Only a task's pods name its nodes, which takes a request for each task.
_SEARCHED_FOR_A_NODE = 60
_STATUSES: dict[str, tuple[str, ...]] = {status.lower(): (status,) for status in PHASES} | {
    "queued": WAITING,
    "queuing": WAITING,
    "failed": ("Failed", "Error"),
}


async def list_tasks(api: Api, wanted: JobFilter, limit: int) -> JobList:
    status = (wanted.status or "").strip().lower()
    if status and status not in _STATUSES:
        raise TrainsleuthError("bad_status", value=echo(wanted.status or ""), choices=", ".join(PHASES))
    user = unwrap(wanted.user) or (api.target.user if wanted.mine else None)
    wanted = wanted.model_copy(update={"user": user, "name": unwrap(wanted.name) or None})
    search = _Search(api, wanted, _SEARCHED_FOR_A_NODE + 1 if wanted.node else limit)
    listings = await asyncio.gather(*map(search.read, _STATUSES.get(status, (None,))))
    rows = {row.uuid: row for listing in listings for row in listing.rows}
    if wanted.mine and not wanted.user and len({row.owner for row in rows.values()} - {""}) > 1:
        raise TrainsleuthError("siflow_whose")
    jobs = [
        job for row in rows.values() if row.status in _STATUSES.get(status, (row.status,)) if (job := search.job(row))
    ]
    found = JobList(jobs=sorted(jobs, key=search.created_at, reverse=True))
    for listing in listings:
        if not search.has_the_newest(listing.rows):
            found.gaps += listing.gaps("jobs", routes.LIST_TASKS.action)
    found.gaps += [listing.refusal.as_gap("jobs") for listing in listings if listing.refusal][:1]
    if all(listing.complete for listing in listings):
        found.total = len(jobs)
    elif len(jobs) == len(rows) and not (wanted.since or wanted.until) and all(each.total for each in listings):
        found.total = sum(listing.total or 0 for listing in listings)
    if wanted.node:
        await _keep_those_on(api, wanted.node, found, rows)
    found.jobs = found.jobs[:limit]
    return found


class _Search:
    def __init__(self, api: Api, wanted: JobFilter, count: int) -> None:
        self._api, self._wanted, self._count = api, wanted, count
        self._jobs: dict[str, Job] = {}

    async def read(self, status: str | None) -> Listing[TaskRow]:
        wanted = self._wanted
        return await read_tasks(
            self._api,
            lambda rows: len(rows) >= _SEARCHED or self.has_the_newest(rows),
            {"status": status, "name": wanted.name, "owners": wanted.user},
            everyones=not wanted.mine or bool(wanted.user),
        )

    def job(self, row: TaskRow) -> Job | None:
        """None when the filter leaves it out."""
        job = self._translated(row)
        return job if self._wanted.admits(job) and not (self._wanted.node and row.status == "Queueing") else None

    def created_at(self, job: Job) -> datetime:
        return job.created_at or datetime.min.replace(tzinfo=self._api.now.tzinfo)

    def has_the_newest(self, rows: Collection[TaskRow]) -> bool:
        """The order of a listing is not documented, so it is trusted only while it shows itself newest first."""
        times = [self.created_at(self._translated(row)) for row in rows]
        return times == sorted(times, reverse=True) and sum(1 for row in rows if self.job(row)) >= self._count

    def _translated(self, row: TaskRow) -> Job:
        if row.uuid not in self._jobs:
            self._jobs[row.uuid] = translate_task(self._api, row)
        return self._jobs[row.uuid]


async def _keep_those_on(api: Api, node: str, found: JobList, rows: dict[str, TaskRow]) -> None:
    errors: list[TrainsleuthError] = []

    async def on_the_node(job: Job) -> Job | None:
        try:
            pods = await api.rows(routes.LIST_PODS, uuid=job.id)
        except TrainsleuthError as error:
            errors.append(error)
            return None
        return translate_task(api, rows[job.id], pods) if any(pod.node == node for pod in pods) else None

    is_partial = len(found.jobs) > _SEARCHED_FOR_A_NODE
    found.jobs = [job for job in await asyncio.gather(*map(on_the_node, found.jobs[:_SEARCHED_FOR_A_NODE])) if job]
    found.gaps += [error.as_gap("pods") for error in errors[:1]]
    found.notes += [Phrase("note.siflow_node_search", count=_SEARCHED_FOR_A_NODE)] if is_partial else []
    found.total = None if is_partial or found.gaps else len(found.jobs)
