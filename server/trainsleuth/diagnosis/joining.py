"""Joins the logs and events that a caller brought to the pods of a job."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from trainsleuth.logs.digest import Digest
from trainsleuth.model.job import Job, Pod
from trainsleuth.model.telemetry import Event

_MOST_GPUS_OF_A_POD = 1024
_PREVIOUS = re.compile(r"(?i)(?<![a-z])prev(?:ious)?(?![a-z])")
# A pod's role and number, whatever the platform has put before and after them.
_SEAT = re.compile(r"(?<=-)(?:master|worker)-[0-9]+(?=(?:-[a-z0-9]{5})?$)")
_WORD = re.compile(r"[a-z0-9]+")


def ranks_by_gpus(job: Job) -> dict[str, range]:
    """Each training pod's ranks if it runs one for each GPU. Empty where a pod's GPUs are unknown or absurd."""
    gpus = {role.name.lower(): role.per_pod.gpu for role in job.roles}
    # A platform can give one specification for the master and the workers.
    common = sizes.pop() if len(sizes := {role.per_pod.gpu for role in job.roles if role.pods}) == 1 else None
    ranks, first = {}, 0
    for pod in sorted((pod for pod in job.pods if pod.node_rank is not None), key=lambda pod: pod.node_rank or 0):
        if not 0 < (size := int(gpus.get(pod.role.lower(), common) or 0)) <= _MOST_GPUS_OF_A_POD:
            return {}
        ranks[pod.id], first = range(first, first + size), first + size
    return ranks


class PodNames:
    """Finds a pod's name among other words, so that worker-1 is not found in worker-12."""

    def __init__(self, job: Job) -> None:
        pods = [*(run for pod in job.pods for run in pod.earlier), *job.pods]
        prefixes = (f"{job.id}-", f"{job.name}-")
        seats = [(_words(seat[0]), pod) for pod in job.pods if (seat := _SEAT.search(pod.id))]
        sharers = Counter(seat for seat, _ in seats)
        self._pods = {seat: pod for seat, pod in seats if sharers[seat] == 1}
        self._pods |= {_words(pod.id.removeprefix(prefix)): pod for prefix in prefixes for pod in pods}
        self._pods |= {_words(pod.id): pod for pod in pods}
        on_node: defaultdict[tuple[str, ...], list[Pod]] = defaultdict(list)
        for pod in job.pods:
            on_node[_words(pod.node or "")].append(pod)
        self._alone_on_node = {node: pods[0] for node, pods in on_node.items() if node and len(pods) == 1}
        self._lengths = sorted({len(name) for name in (*self._pods, *self._alone_on_node)}, reverse=True)

    def pod_in(self, text: str) -> Pod | None:
        return self._longest(text, self._pods)

    def pod_on_node_in(self, text: str) -> Pod | None:
        return self._longest(text, self._alone_on_node)

    def _longest(self, text: str, named: dict[tuple[str, ...], Pod]) -> Pod | None:
        words = _words(text)
        runs = (words[start : start + n] for n in self._lengths for start in range(len(words) - n + 1))
        return next((named[run] for run in runs if run in named), None)


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.lower()))


def logs_by_pod(job: Job, digests: Iterable[Digest]) -> dict[str, list[Digest]]:
    """A log that names no pod is kept under its own name. That of a run which has been superseded is left out."""
    names, current = PodNames(job), {pod.id: pod for pod in job.pods}
    witnesses = [pod for pod in job.pods if pod.is_witness]
    by_rank = {rank: current[pod] for pod, ranks in ranks_by_gpus(job).items() for rank in ranks}
    digests = list(digests)
    # Only a file for every rank shows that the job runs one rank for each GPU.
    if {digest.source.rank for digest in digests} - {None} != by_rank.keys():
        by_rank = {}
    logs: defaultdict[str, list[Digest]] = defaultdict(list)
    for digest in digests:
        source = digest.source
        pod = names.pod_in(source.pod or "") or names.pod_in(source.name) or names.pod_on_node_in(source.name)
        pod = pod or (None if source.rank is None else by_rank.get(source.rank))
        pod = pod or (witnesses[0] if len(witnesses) == 1 else None)
        if pod and pod.id not in current:
            continue
        if pod:
            digest.source = replace(source, pod=pod.id, node=pod.node, node_rank=pod.node_rank)
        logs[pod.id if pod else source.pod or source.name].append(digest)
    for pod in (current[name] for name in logs.keys() & current.keys()):
        of_its_run = [each for each in logs[pod.id] if bool(_PREVIOUS.search(each.source.name)) == pod.previous_run]
        # A container that waits to be restarted gives its last run's log with or without `--previous`.
        logs[pod.id] = of_its_run or (logs[pod.id] if pod.phase == "failed" else [])
    return {name: each for name, each in logs.items() if each}


def events_of_pods(job: Job, files: dict[str, list[Event]]) -> list[Event]:
    """An event belongs to the pod that it names, or else to the one that its file is named for."""
    names, joined = PodNames(job), []
    for name, events in files.items():
        of_file = names.pod_in(name)
        for event in events:
            pod = names.pod_in(event.message[:400]) or of_file
            joined.append(event.model_copy(update={"pod": pod.id if pod else None}))
    return joined
