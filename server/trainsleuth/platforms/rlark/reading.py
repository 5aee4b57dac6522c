"""Reads all that the gateway knows of one job. Its own status says too little to be taken alone."""

import asyncio
import re
from dataclasses import dataclass, field

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.first_run import StartLog
from trainsleuth.model.gap import Gap
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.rlark import routes, wrappers
from trainsleuth.platforms.rlark.events import own_events
from trainsleuth.platforms.rlark.gateway import Gateway
from trainsleuth.platforms.rlark.objects import EventObject, JobObject, PodObject
from trainsleuth.platforms.rlark.tasks import Task, tasks_of
from trainsleuth.platforms.wire import echo

PODS_WITH_EVENTS = 32
MOST_TASKS = 256
_LABEL_VALUE = re.compile(r"[A-Za-z0-9][\w.-]{0,62}", re.ASCII)
# The gateway puts its own messages in the place of a log.
_NO_LOG = re.compile(r"error fetching logs: (.*)|pod is \w*, no logs available")


@dataclass
class Found:
    job: JobObject
    tasks: list[Task]
    pods_known: bool = True
    # By pod name.
    events: dict[str, list[EventObject]] = field(default_factory=dict)
    logs: dict[str, StartLog] = field(default_factory=dict)
    relaying: set[str] = field(default_factory=set)
    # Clusters whose agent did not answer. What the gateway says of them can be old.
    cut_off: set[str] = field(default_factory=set)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def pods(self) -> list[tuple[Task, PodObject]]:
        return [(task, pod) for task in self.tasks for pod in task.pods]

    @property
    def head(self) -> str | None:
        return next((pod.spec.podName for task, pod in self.pods if task.entry.head and task.main), None)


async def read_job(gateway: Gateway, job: JobObject) -> Found:
    found = Found(job, tasks_of(job))
    if len(found.tasks) > MOST_TASKS:
        raise TrainsleuthError("too_many_tasks", count=len(found.tasks), most=MOST_TASKS)
    await _add_pods(gateway, found)
    if not job.spec.stopped:
        await _add_logs(gateway, found)
        await _add_events(gateway, found)
    # In one order, whichever request failed first.
    found.gaps = sorted({(gap.source, gap.kind): gap for gap in found.gaps}.values(), key=lambda gap: gap.source)
    return found


async def _add_pods(gateway: Gateway, found: Found) -> None:
    # Pods are found by a label, so a task whose name cannot be a label's value has none.
    tasks = [task for task in found.tasks if _LABEL_VALUE.fullmatch(task.name)]
    objects, listings = await asyncio.gather(
        or_gap(gateway.select(routes.TASKS, f"rlinf.io/job={found.job.metadata.name}"), "tasks", found.gaps),
        asyncio.gather(
            *(or_gap(gateway.select(routes.PODS, f"rlark.io/task-name={t.name}"), "pods", found.gaps) for t in tasks)
        ),
    )
    for task in found.tasks:
        task.take_object(objects or [])
    for task, pods in zip(tasks, listings, strict=True):
        task.take_pods(pods or [])
    found.pods_known = None not in listings


async def _add_logs(gateway: Gateway, found: Found) -> None:
    started = [pod.spec.podName for task, pod in found.pods if task.main and pod.status.phase not in ("Pending", "")]
    logs = await or_gap(read_logs(gateway, found.job.metadata.name), "logs", found.gaps) if started else None
    if logs is not None:
        await asyncio.to_thread(_read_starts, found, logs, started)


def _read_starts(found: Found, logs: dict[str, list[str]], pods: list[str]) -> None:
    head = found.head
    for name in pods:
        try:
            lines = log_of(logs, name)
        except TrainsleuthError as error:
            found.gaps.append(error.as_gap("logs"))
            continue
        found.logs[name] = wrappers.read_start(name, lines, is_head=name == head)
        if name == head and wrappers.relays(lines):
            found.relaying.add(name)


async def _add_events(gateway: Gateway, found: Found) -> None:
    def calm(pair: tuple[Task, PodObject]) -> tuple[bool, ...]:
        task, pod = pair
        log = found.logs.get(pod.spec.podName)
        at_work = bool(log and log.stage == "joined" and not log.ended)
        return not task.entry.head, pod.status.phase == "Running", at_work, task.phase == "Running"

    pods = [pod for _, pod in sorted(found.pods, key=calm)[:PODS_WITH_EVENTS]]
    gaps: list[list[Gap]] = [[] for _ in pods]
    readings = (or_gap(read_events(gateway, pod), "pod_events", own) for pod, own in zip(pods, gaps, strict=True))
    for pod, said, own in zip(pods, await asyncio.gather(*readings), gaps, strict=True):
        found.gaps += own
        if said is not None:
            found.events[pod.spec.podName] = said
        elif own[0].kind == "agent_unreachable":
            found.cut_off.add(pod.metadata.namespace)


async def read_events(gateway: Gateway, pod: PodObject) -> list[EventObject]:
    return own_events(pod, (await gateway.get(routes.POD_EVENTS, name=pod.metadata.name)).events or [])


async def read_logs(gateway: Gateway, job: str) -> dict[str, list[str]]:
    """By pod name. A name is there twice when the object of an earlier pod was left behind."""
    entries = (await gateway.get(routes.LOGS, name=job)).pods or []
    return {entry.podName: entry.logs for entry in sorted(entries, key=lambda entry: not _refusal(entry.logs))}


def log_of(logs: dict[str, list[str]], pod: str) -> list[str]:
    if pod not in logs:
        raise TrainsleuthError("log_gone")
    if (refusal := _refusal(logs[pod])) is None:
        return logs[pod]
    if refusal[1] is None:
        raise TrainsleuthError("pod_not_started")
    if "is not valid for pod" in refusal[1]:
        raise TrainsleuthError("no_main_container")
    # What comes before the reason is the address of RLark's own proxy.
    raise TrainsleuthError("agent_unreachable", message=echo(re.sub(r'Get "[^"]{0,2000}": ', "", refusal[1]), 300))


def _refusal(lines: list[str]) -> re.Match[str] | None:
    return _NO_LOG.match(lines[0]) if lines else None
