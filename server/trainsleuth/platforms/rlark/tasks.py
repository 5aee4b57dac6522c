"""A job's tasks with their pods, and what in their definitions can never run."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from trainsleuth.model.base import Phrase
from trainsleuth.model.first_run import Flaw, Sighting
from trainsleuth.platforms.quantities import Amounts, amounts, total
from trainsleuth.platforms.rlark.objects import Container, JobObject, PodObject, TaskEntry, TaskObject, Workload

LONG_AGO = datetime.min.replace(tzinfo=UTC)
MAIN = "main"
# Where a task goes when its selector finds no node. No cluster's agent looks there.
NOWHERE = "default"
_KINDS = ("StatefulSet", "Deployment", "DaemonSet")
# A StatefulSet labels its pods with its name and a hash, in 63 characters.
_LONGEST_NAME = 52


@dataclass
class Task:
    entry: TaskEntry
    # That of its Task object and of its workload.
    name: str
    first_rank: int
    phase: str = ""
    message: str = ""
    wire: TaskObject | None = None
    pods: list[PodObject] = field(default_factory=list)

    @property
    def workload(self) -> Workload:
        return self.entry.kubernetes.workload

    @property
    def namespace(self) -> str | None:
        return self.wire.metadata.namespace if self.wire else next((pod.metadata.namespace for pod in self.pods), None)

    @property
    def main(self) -> Container | None:
        return next((each for each in self.workload.template.spec.containers if each.name == MAIN), None)

    @property
    def request(self) -> Amounts:
        sizes = (each.resources for each in self.workload.template.spec.containers)
        return total(amounts(size.limits | size.requests) for size in sizes)

    @property
    def is_skipped(self) -> bool:
        return self.entry.agentType != "Kubernetes" or self.workload.kind not in _KINDS

    @property
    def lacks_pods(self) -> bool:
        """A StatefulSet creates each pod only when the one before is ready, so those behind a pending one are due."""
        wanted = 1 if self.workload.kind == "DaemonSet" else self.workload.replicas
        return len(self.pods) < wanted and all(pod.status.phase == "Running" for pod in self.pods)

    def rank_of(self, pod: PodObject) -> int:
        """Only a StatefulSet's pods have ordinals. The others are counted in the order of their names."""
        ordinal = pod.spec.podName.rpartition("-")[2]
        has_ordinal = self.workload.kind == "StatefulSet" and ordinal.isdecimal() and len(ordinal) < 9
        return self.first_rank + (int(ordinal) if has_ordinal else [*map(id, self.pods)].index(id(pod)))

    def take_object(self, candidates: list[TaskObject]) -> None:
        """A task that found a cluster later leaves its first object behind."""
        own = [each for each in candidates if each.metadata.name == self.name]
        self.wire = max(own, key=lambda each: (each.metadata.namespace != NOWHERE, _created(each)), default=None)
        if self.wire and self.wire.status.phase:
            self.phase, self.message = self.wire.status.phase, self.wire.status.message

    def take_pods(self, candidates: list[PodObject]) -> None:
        """The object of a pod that was replaced under its name stays behind, and so does a Deployment's failed pod."""
        own = [pod for pod in candidates if pod.spec.taskName == self.name and pod.spec.podName]
        own = [pod for pod in own if self.wire is None or pod.metadata.namespace == self.namespace]
        newest = {pod.spec.podName: pod for pod in sorted(own, key=_created)}
        pods = [newest[name] for name in sorted(newest, key=lambda name: (len(name), name))]
        alive = [pod for pod in pods if pod.status.phase not in ("Failed", "Succeeded")]
        self.pods = alive if len(alive) >= self.workload.replicas else pods


def _created(wire: TaskObject | PodObject) -> datetime:
    return wire.metadata.creationTimestamp or LONG_AGO


def tasks_of(job: JobObject) -> list[Task]:
    stated = {each.name: each for each in job.status.tasks}
    tasks, rank = [], 0
    for entry in job.spec.tasks:
        task = Task(entry, f"{job.metadata.name}-{entry.name}", rank)
        if entry.name in stated:
            task.phase, task.message = stated[entry.name].phase, stated[entry.name].message
        tasks.append(task)
        rank += task.workload.replicas
    return tasks


def uses_ray(tasks: list[Task]) -> bool:
    """A job of plain containers, each with its own command, is valid too."""
    return any(task.main or task.entry.runScript or task.entry.prepareScript for task in tasks)


def find_flaws(job: JobObject, tasks: list[Task], *, has_formed: bool) -> list[Flaw]:
    """With `has_formed`, Ray is known to have all its nodes, which rules out what would keep it from that."""
    flaws = [flaw for task in tasks if task.workload.replicas and (flaw := _flaw_of(task, uses_ray(tasks)))]
    heads = [task for task in tasks if task.entry.head]
    clusters = sorted({task.namespace for task in tasks if task.namespace} - {NOWHERE})
    if not tasks:
        flaws.append(_flaw("config.argument", "no_tasks", "spec.tasks: []"))
    elif uses_ray(tasks) and not has_formed:
        if (count := sum(task.workload.replicas for task in heads)) != 1:
            shown = f"head: true on {', '.join(task.entry.name for task in heads) or 'no task'}; replicas: {count}"
            flaws.append(_flaw("config.argument", "heads", shown, count=count))
        if len(clusters) > 1 and not job.spec.domain:
            shown = "spec.domain is not set; " + ", ".join(
                f"{task.entry.name} is in {task.namespace}" for task in tasks
            )
            flaws.append(_flaw("network.rendezvous", "no_domain", shown, clusters=clusters))
    return flaws


def _flaw_of(task: Task, has_ray: bool) -> Flaw | None:
    entry, name = task.entry, task.entry.name
    if task.is_skipped and not task.pods:
        field, value = (
            ("kind", task.workload.kind) if entry.agentType == "Kubernetes" else ("agentType", entry.agentType)
        )
        return _flaw(
            "config.argument", "skipped", f'task {name}: {field}: "{value}"', task=name, field=field, value=value
        )
    if task.namespace == NOWHERE:
        selector = ", ".join(f"{key}={value}" for key, value in entry.nodeSelector.items())
        shown = f"Task {task.name} is in namespace {NOWHERE}; nodeSelector: {{{selector}}}"
        has_list = any("," in value for value in entry.nodeSelector.values())
        return _flaw("config.placement", "stranded", shown, task=name, empty=not selector, has_list=has_list)
    if task.workload.kind == "StatefulSet" and len(task.name) > _LONGEST_NAME and not task.pods:
        shown = f"StatefulSet {task.name} ({len(task.name)} characters)"
        return _flaw("config.argument", "long_name", shown, task=name, most=_LONGEST_NAME)
    if has_ray and task.main is None:
        names = ", ".join(each.name for each in task.workload.template.spec.containers)
        return _flaw("config.argument", "no_main", f"task {name}: containers: [{names}]", task=name)
    return None


def _flaw(cause: str, kind: str, shown: str, **values: object) -> Flaw:
    return Flaw(
        cause=cause,
        summary=Phrase(f"flaw.{kind}", **values),
        shown_by=Sighting(source="job definition", text=shown),
        step=Phrase(f"step.fix_{kind}", **values),
    )
