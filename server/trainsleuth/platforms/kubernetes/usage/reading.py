"""Reads a cluster's workloads: one paged query for each resource, however many there are."""

import asyncio
from datetime import datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.usage import UsageQuery, Workload, Workloads
from trainsleuth.platforms.kubernetes import packing
from trainsleuth.platforms.kubernetes.finding import Found
from trainsleuth.platforms.kubernetes.kinds import PodSet
from trainsleuth.platforms.kubernetes.objects import NodeObject
from trainsleuth.platforms.kubernetes.people import user_marked
from trainsleuth.platforms.kubernetes.resources import LOCAL_QUEUES, NODES, NOTEBOOKS, Cluster, Resource
from trainsleuth.platforms.kubernetes.scheduling import UNFINISHED
from trainsleuth.platforms.kubernetes.usage import marks, records
from trainsleuth.platforms.kubernetes.usage.folding import Folding, Group
from trainsleuth.platforms.kubernetes.usage.workloads import Surroundings, holders, translate_group
from trainsleuth.platforms.prometheus.client import Prometheus
from trainsleuth.platforms.prometheus.utilisation import RunningPod, add_utilisation
from trainsleuth.platforms.wire import W

MOST_RECORDS = 100_000

_FINISHED = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"
# Of the scheduler, and of Volcano.
_PREEMPTIONS = ("reason=Preempted", "reason=Evict")


class UsageReader:
    def __init__(self, cluster: Cluster, query: UsageQuery, now: datetime) -> None:
        self._cluster = cluster
        self._query = query
        self._namespace: str | None = None
        self._around = Surroundings(now, cluster.context)
        self._nodes: list[NodeObject] = []
        self._result = Workloads(platform="kubernetes", items=[])

    async def read(self, namespace: str, only: bool, waiting: Found | None, prometheus: Prometheus) -> Workloads:
        result, query = self._result, self._query
        self._namespace = namespace if only else await self._widest_view(namespace)
        groups = [group for group in await self._read_groups() if _uses_gpus(group)]
        pairs = [(translate_group(group, self._around), group) for group in groups]
        pairs = [(workload, group) for workload, group in pairs if _is_current(workload, query.since)]
        result.items = [workload for workload, _ in pairs]
        if waiting:
            self._mark_in_the_way(waiting, pairs)
        if shared := sum(not workload.gpus and workload.gpus is not None for workload in result.items):
            result.notes.append(Phrase("note.gpu_shares", count=shared))
        result.notes.append(Phrase("note.usage_records"))
        running = [(workload, pods) for workload, group in pairs if (pods := _running(group))]
        result.gaps += await add_utilisation(prometheus, running, self._around.now, query.deadline, query.threshold)
        return result

    async def _widest_view(self, namespace: str) -> str | None:
        try:
            await self._cluster.count(records.POD_RECORDS, None)
        except TrainsleuthError as error:
            if error.kind != "forbidden":
                raise
            self._result.complete = False
            self._result.notes.append(Phrase("note.one_namespace", namespace=namespace))
            return namespace
        return None

    async def _read_groups(self) -> list[Group]:
        (live, cut_short), finished, jobs, entries, events, _ = await asyncio.gather(
            self._cluster.select_some(
                records.POD_RECORDS, self._namespace, UNFINISHED, MOST_RECORDS, self._query.deadline
            ),
            self._some(records.POD_RECORDS, "pods", _FINISHED),
            asyncio.gather(*(self._some(resource, "job") for resource in records.JOB_RECORDS.values())),
            self._some(records.ENTRY_RECORDS, "queue"),
            asyncio.gather(*(self._some(records.EVENT_RECORDS, "pod_events", each) for each in _PREEMPTIONS)),
            self._read_surroundings(),
        )
        if cut_short and not live and not any(jobs):
            raise cut_short
        self._note(cut_short, "pods")
        self._around.pods_were_read = cut_short is None
        folding = Folding(dict(zip(records.JOB_RECORDS, jobs, strict=True)))
        # A pod that ended between the two queries is in both.
        folding.add_pods({(pod.namespace, pod.name): pod for pod in (*live, *finished)}.values())
        folding.add_entries(entries)
        folding.add_preemptions([event for each in events for event in each])
        if any(key.word == "Notebook" for key in folding.groups):
            notebooks = [each.metadata for each in await self._some(NOTEBOOKS, "users")]
            self._around.creators = {(each.namespace, each.name): user_marked([each.annotations]) for each in notebooks}
        return list(folding.groups.values())

    async def _read_surroundings(self) -> None:
        self._nodes, queues = await asyncio.gather(self._some(NODES, "node"), self._some(LOCAL_QUEUES, "queue"))
        around = self._around
        around.node_labels = {node.metadata.name: node.metadata.labels for node in self._nodes}
        around.spot_nodes = frozenset(name for name, labels in around.node_labels.items() if marks.is_spot(labels))
        around.cluster_queues = {
            (each.metadata.namespace, each.metadata.name): each.spec.clusterQueue for each in queues
        }

    async def _some(self, resource: Resource[W], source: str, fields: str | None = None) -> list[W]:
        read, error = await self._cluster.select_some(
            resource, self._namespace, fields, MOST_RECORDS, self._query.deadline
        )
        self._note(error, source)
        return read

    def _note(self, error: TrainsleuthError | None, source: str) -> None:
        if error and source in ("pods", "job"):
            self._result.complete = False
        # One denied kind of job stands for the others.
        if error and all((gap.source, gap.kind) != (source, error.kind) for gap in self._result.gaps):
            self._result.gaps.append(error.as_gap(source))

    def _mark_in_the_way(self, waiting: Found, pairs: list[tuple[Workload, Group]]) -> None:
        """Pods that the scheduler cannot place wait for nodes. Before that, a job waits for its queue or its quota."""
        unplaced = [pod for pod in waiting.pods if not pod.spec.nodeName and not pod.spec.schedulingGates]
        sets = [PodSet("", 1, spec) for spec in {repr(pod.spec): pod.spec for pod in unplaced}.values()]
        usable = {node.metadata.name for node in self._nodes if any(packing.suits(each, node) for each in sets)}
        pool = self._around.pool(waiting.namespace, waiting.kueue_queue, waiting.volcano_queue)
        for workload, group in pairs:
            if workload.id == waiting.id:
                workload.in_the_way = False
            elif unplaced:
                nodes = [pod.node for pod in holders(group) if pod.size.gpus]
                workload.in_the_way = any(node in usable or not self._nodes for node in nodes)
            elif waiting.kueue_queue or waiting.volcano_queue:
                workload.in_the_way = bool(workload.pool_id) and workload.pool == pool
            else:
                workload.in_the_way = workload.namespace == waiting.namespace


def _uses_gpus(group: Group) -> bool:
    if group.job and not (group.declared.pods or group.pods):
        # Its size is not known, as that of a TrainJob which has no JobSet yet.
        return group.key.word == "trainjob"
    return any(size.gpus or size.shares for size in (group.declared, *(pod.size for pod in group.pods)))


def _is_current(workload: Workload, since: datetime) -> bool:
    has_ended = workload.phase in ("succeeded", "failed", "stopped") and not workload.gpus_held
    return not has_ended or (workload.finished_at or workload.created_at or since) >= since


def _running(group: Group) -> list[RunningPod]:
    return [
        RunningPod(pod.namespace, pod.name, pod.size.gpus or pod.size.shares, pod.size.cpus, pod.started)
        for pod in group.pods
        if pod.phase == "Running"
    ]
