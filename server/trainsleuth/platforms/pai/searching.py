"""Finds the jobs that fit a filter: on the server where `ListJobs` can, and otherwise among the newest."""

import asyncio
from collections.abc import Collection
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import JobFilter, JobList
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.moments import moment, stamp
from trainsleuth.platforms.pai import routes
from trainsleuth.platforms.pai.dlc_wire import JobItem
from trainsleuth.platforms.pai.instances import read_instances
from trainsleuth.platforms.pai.jobs import translate_job
from trainsleuth.platforms.pai.lifecycle import PHASES, PLACED, first_in
from trainsleuth.platforms.pai.listing import JobListings
from trainsleuth.platforms.pai.paging import MAX_PAGES, PAGE_SIZE
from trainsleuth.platforms.pai.windows import listing_arguments
from trainsleuth.platforms.recording import ResolvedTarget
from trainsleuth.platforms.wire import echo

_STATUSES = {status.lower(): status for status in PHASES} | {"queued": "Queuing"}
# For a filter that the server cannot apply.
SEARCHED_PAGES = 10
# Jobs that are read singly, because the listing does not name their nodes.
OPENED_JOBS = 40
_SHORTEST_USER_ID = 12


async def search_jobs(gate: Gate, target: ResolvedTarget, now: datetime, wanted: JobFilter, limit: int) -> JobList:
    arguments = _arguments(target, now, wanted)
    found = await _search(gate, target, wanted, limit, arguments)
    if arguments["Status"] in ("Failed", "Succeeded"):
        # A job that is retained after its end has a status of its own, and the server takes one at a time.
        kept = await _search(gate, target, wanted, limit, arguments | {"Status": f"{arguments['Status']}Reserving"})
        jobs = {job.id: job for job in (*kept.jobs, *found.jobs)}.values()
        found.jobs = sorted(jobs, key=lambda job: job.created_at or now, reverse=True)[: max(limit, 1)]
        found.total = None if found.total is None or kept.total is None else found.total + kept.total
        found.gaps, found.notes = found.gaps or kept.gaps, found.notes or kept.notes
    return found


async def _search(
    gate: Gate, target: ResolvedTarget, wanted: JobFilter, limit: int, arguments: dict[str, str | None]
) -> JobList:
    user = wanted.user
    is_number = user is not None and user.isdecimal()
    by_user = {"UserIdForFilter" if is_number else "Username": user}
    found = await _Search(gate, target, wanted, max(limit, 1)).run(arguments | by_user)
    if not found.jobs and is_number and len(user or "") < _SHORTEST_USER_ID:
        # Some companies name their users by number.
        return await _Search(gate, target, wanted, max(limit, 1)).run(arguments | {"Username": user})
    return found


def _arguments(target: ResolvedTarget, now: datetime, wanted: JobFilter) -> dict[str, str | None]:
    status = (wanted.status or "").strip().lower()
    if status and status not in _STATUSES:
        raise TrainsleuthError("bad_status", value=echo(wanted.status or ""), choices=", ".join(PHASES))
    return {
        **listing_arguments(target, now),
        **({"EndTime": stamp(wanted.until)} if wanted.until else {}),
        "Status": _STATUSES.get(status),
        "DisplayName": wanted.name or None,
        "ShowOwn": "true" if wanted.mine else None,
        "FromAllWorkspaces": "true" if wanted.mine and not target.workspace else None,
    }


class _Search:
    def __init__(self, gate: Gate, target: ResolvedTarget, wanted: JobFilter, limit: int) -> None:
        self._gate = gate
        self._target = target
        self._wanted = wanted
        self._limit = limit
        self._admitted: dict[str, bool] = {}
        self._result = JobList(jobs=[])

    async def run(self, arguments: dict[str, str | None]) -> JobList:
        wanted, result = self._wanted, self._result
        # The server matches part of a user's name, and knows nothing of nodes.
        sifts = bool(wanted.node or arguments.get("Username"))
        size = PAGE_SIZE if sifts else min(self._limit, PAGE_SIZE)
        listings = JobListings(self._gate, arguments, wanted.since, SEARCHED_PAGES if sifts else MAX_PAGES, size)
        try:
            await listings.read_recent(self._has_enough)
            if listings.recent.complete and not self._has_enough(listings.recent.items):
                await listings.read_older()
        except TrainsleuthError as error:
            if not listings.items:
                raise
            result.gaps.append(error.as_gap(routes.LIST_JOBS.action))
        items = sorted(filter(self._admits, listings.items), key=_created, reverse=True)
        items, unplaced = await self._on_node(items) if wanted.node else (items, 0)
        if listings.complete and not unplaced:
            result.total = len(items)
        elif not (sifts or wanted.since) and len(items) == len(listings.items):
            result.total = listings.recent.total
        if len(items) < self._limit and not listings.complete:
            result.notes.append(Phrase("note.search_partial", searched=len(listings.items)))
        if len(items) < self._limit and unplaced:
            result.notes.append(Phrase("note.nodes_unknown", count=unplaced))
        instances = await read_instances(self._gate, items[: self._limit])
        result.jobs = [translate_job(item, self._target, instances) for item in items[: self._limit]]
        return result

    def _admits(self, item: JobItem) -> bool:
        if item.JobId not in self._admitted:
            self._admitted[item.JobId] = self._wanted.admits(translate_job(item, self._target, {}))
        return self._admitted[item.JobId]

    def _has_enough(self, items: Collection[JobItem]) -> bool:
        node = self._wanted.node
        return sum(self._admits(item) and (not node or _ran_on(item, node)) for item in items) >= self._limit

    async def _on_node(self, items: list[JobItem]) -> tuple[list[JobItem], int]:
        """Those that ran on the node, and how many more can have."""
        unplaced = [item for item in items if not _nodes(item) and _had_pods(item)]
        opened = await asyncio.gather(*map(self._add_pods, unplaced[:OPENED_JOBS]))
        return [item for item in items if _ran_on(item, self._wanted.node or "")], len(unplaced) - sum(opened)

    async def _add_pods(self, item: JobItem) -> bool:
        try:
            item.Pods = (await self._gate.get(routes.GET_JOB, JobId=item.JobId, NeedDetail="true")).Pods
        except TrainsleuthError:
            return False
        return True


def _created(item: JobItem) -> float:
    created = moment(item.GmtCreateTime)
    return created.timestamp() if created else 0


def _nodes(item: JobItem) -> set[str]:
    of_pods = (each.NodeName for pod in item.Pods for each in (pod, *pod.HistoryPods))
    return {name.casefold() for name in (*item.NodeNames, *of_pods) if name}


def _ran_on(item: JobItem, node: str) -> bool:
    return node.casefold() in _nodes(item)


def _had_pods(item: JobItem) -> bool:
    """Without a history, an ended job can have had them."""
    ended_unseen = not item.StatusHistory and PHASES.get(item.Status) != "queued"
    return bool(item.GmtRunningTime or item.Status in PLACED or first_in(item, *PLACED) or ended_unseen)
