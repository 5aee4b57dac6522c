"""Lists a namespace's jobs of every kind, in a number of queries that does not grow with them."""

import re
from collections import defaultdict
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import JobFilter, JobList
from trainsleuth.platforms.gaps import read_together
from trainsleuth.platforms.kubernetes import finding, kinds
from trainsleuth.platforms.kubernetes.finding import Found
from trainsleuth.platforms.kubernetes.jobs import STATUSES, translate_job
from trainsleuth.platforms.kubernetes.kinds import Kind
from trainsleuth.platforms.kubernetes.objects import JobObject, Metadata, PodObject
from trainsleuth.platforms.kubernetes.people import is_among
from trainsleuth.platforms.kubernetes.quantities import pod_request, resources
from trainsleuth.platforms.kubernetes.resources import PODS, Cluster
from trainsleuth.platforms.kubernetes.seats import LONG_AGO
from trainsleuth.platforms.wire import echo

_PHASES = {word.lower(): phase for phase, status in STATUSES.items() for word in (phase, status)} | {
    "queuing": "queued",
    "complete": "succeeded",
    "crashloopbackoff": "failing",
}
# Telling a job that runs from one that waits takes its pods, and their selector has to fit in a URL.
_JOBS_WITH_PODS = 100
_LISTED_KINDS = [kind for kind in kinds.KINDS if kind is not kinds.POD]
_OWNED = {kind.name_label for kind in _LISTED_KINDS} | {kinds.RAY_CLUSTER_LABEL}
_UNOWNED = ",".join(f"!{label}" for label in sorted({*_OWNED, "pod-template-hash", "controller-revision-hash"}))

_Key = tuple[Kind, str]


async def list_jobs(cluster: Cluster, namespace: str, wanted: JobFilter, limit: int, now: datetime) -> JobList:
    status, listing = _checked_status(wanted.status), JobList(jobs=[])
    on_node = await _pods_on(cluster, namespace, wanted.node) if wanted.node else None
    index = _Index(cluster, namespace, listing)
    await index.read()
    tops = index.tops
    if on_node is not None:
        ran_there = {found.id for pod in on_node if (found := index.top_of(pod))}
        tops = [found for found in tops if found.id in ran_there]
        listing.notes += [] if tops else [Phrase("note.node_by_pods", node=wanted.node)]
    if wanted.user or wanted.mine:
        tops = await _of_user(cluster, tops, wanted.user, listing)
    rest = wanted.model_copy(update={"user": None})
    tops = [found for found in tops if (wanted.name or "").casefold() in found.name]
    if wanted.since or wanted.until:
        tops = [found for found in tops if rest.admits(translate_job(found, now))]
    tops.sort(key=lambda found: (_created(found), found.name), reverse=True)
    shown = tops if status else tops[:limit]
    unended = [found for found in shown if not found.pods_were_read and not translate_job(found, now).ended]
    await index.add_pods(unended[:_JOBS_WITH_PODS])
    if status and len(unended) > _JOBS_WITH_PODS:
        listing.notes.append(Phrase("note.status_without_pods", count=len(unended) - _JOBS_WITH_PODS))
    jobs = [translate_job(found, now) for found in shown]
    jobs = [job for job in jobs if status in ("", job.status.lower()) or _PHASES.get(status) == job.phase]
    listing.jobs, listing.total = jobs[:limit], len(jobs if status else tops)
    return listing


def _checked_status(status: str | None) -> str:
    word = (status or "").strip().lower()
    if word and word not in (*_PHASES, "suspended"):
        raise TrainsleuthError("bad_status", value=echo(status or ""), choices=", ".join(STATUSES.values()))
    return word


def _created(found: Found) -> datetime:
    times = (each.metadata.creationTimestamp for each in (found.job, *found.pods))
    return next(filter(None, times), LONG_AGO)


async def _pods_on(cluster: Cluster, namespace: str, node: str) -> list[PodObject]:
    if not re.fullmatch(r"[a-z0-9.-]{1,253}", name := node.strip().lower()):
        raise TrainsleuthError("bad_node_name", value=echo(node))
    return await cluster.select(PODS, namespace, fields=f"spec.nodeName={name}")


async def _of_user(cluster: Cluster, tops: list[Found], user: str | None, listing: JobList) -> list[Found]:
    """Where no job bears one of the caller's names, theirs are among those that name nobody."""
    names = [user] if user else await cluster.caller_names()
    marked = [found for found in tops if is_among(found.user, names)]
    unmarked = [found for found in tops if not found.user]
    if unmarked:
        key = "note.unmarked_left_out" if marked or user else "note.unmarked_are_mine"
        listing.notes.append(Phrase(key, count=len(unmarked)))
    return marked if marked or user else unmarked


class _Index:
    """A namespace's jobs, and the way from a pod to the outermost of them."""

    def __init__(self, cluster: Cluster, namespace: str, listing: JobList) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._gaps = listing.gaps
        self._jobs: dict[_Key, Found] = {}
        self._ray_jobs: dict[str, Found] = {}

    @property
    def tops(self) -> list[Found]:
        return [found for found in self._jobs.values() if self._outermost(found) is found]

    def top_of(self, pod: PodObject) -> Found | None:
        owner = finding.job_of(pod.metadata)
        found = self._jobs.get((owner[0], owner[1].name) if owner else (kinds.POD, pod.metadata.name))
        found = found or self._ray_jobs.get(pod.metadata.labels.get(kinds.RAY_CLUSTER_LABEL, ""))
        return self._outermost(found) if found and not finding.is_a_namesakes(pod, found) else None

    async def read(self) -> None:
        listings, failures = await read_together(
            self._cluster.select(kind.resource, self._namespace) for kind in _LISTED_KINDS
        )
        by_kind = dict(zip(_LISTED_KINDS, listings, strict=True))
        if by_kind[kinds.JOB] is None and not any(listings):
            raise failures[-1]
        self._gaps += [failure.as_gap("job") for failure in failures]
        self._jobs = {(kind, job.metadata.name): Found(kind, job) for kind in by_kind for job in by_kind[kind] or []}
        for found in self._jobs.values():
            if found.job.status.rayClusterName:
                self._ray_jobs[found.job.status.rayClusterName] = found
            if found.kind is kinds.JOB_SET and (outer := self._outermost(found)).kind is kinds.TRAIN_JOB:
                outer.runner = found.job
        await self._add_known_by_pods([kind for kind, jobs in by_kind.items() if jobs is None])

    async def _add_known_by_pods(self, hidden: list[Kind]) -> None:
        """The jobs of kinds that cannot be listed, and pods that ask for GPUs on their own."""
        labels = {kind.name_label for kind in hidden if kind is not kinds.RAY_JOB}
        pods = await self._pods([_UNOWNED, *sorted(labels)]) or []
        stubs = []
        for pod in pods:
            kind, owner = finding.job_of(pod.metadata) or (kinds.POD, None)
            if owner and kind in hidden and (kind, owner.name) not in self._jobs:
                job = JobObject(metadata=Metadata(name=owner.name, namespace=self._namespace, uid=owner.uid))
                stubs.append(self._jobs.setdefault((kind, owner.name), Found(kind, job, was_read=False)))
            elif not (owner or pod.metadata.ownerReferences) and resources(pod_request(pod.spec)).gpu:
                self._jobs[kinds.POD, pod.metadata.name] = finding.as_found(kinds.POD, pod)
        self._hand_out(pods, stubs)

    async def add_pods(self, jobs: list[Found]) -> None:
        values: defaultdict[str, set[str]] = defaultdict(set)
        for found in jobs:
            old = [{kinds.JOB.name_label: found.name}] if found.kind is kinds.PYTORCH_JOB else []
            for selector in finding.usable([*finding.pod_selectors(found), *old]):
                label = min(selector)
                values[label].add(selector[label])
        pods = await self._pods([f"{label} in ({','.join(sorted(values[label]))})" for label in sorted(values)])
        if pods is not None:
            self._hand_out(pods, jobs)

    async def _pods(self, selectors: list[str]) -> list[PodObject] | None:
        listings, failures = await read_together(
            self._cluster.select(PODS, self._namespace, selector) for selector in selectors
        )
        self._gaps += [gap for each in failures[:1] if (gap := each.as_gap("pods")) not in self._gaps]
        return None if failures else list({pod.metadata.name: pod for each in listings for pod in each or []}.values())

    def _hand_out(self, pods: list[PodObject], jobs: list[Found]) -> None:
        by_job: defaultdict[str, list[PodObject]] = defaultdict(list)
        for pod in pods:
            if found := self.top_of(pod):
                by_job[found.id].append(pod)
        for found in jobs:
            found.take_pods(by_job[found.id])

    def _outermost(self, found: Found) -> Found:
        for _ in range(finding.MOST_OWNERS):
            owner = finding.owner_of(found.job.metadata)
            found = (owner and self._jobs.get((owner[0], owner[1].name))) or found
        return found
