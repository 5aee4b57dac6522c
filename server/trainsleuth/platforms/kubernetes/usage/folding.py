"""Folds pods, and the objects between them and their top owner, into one group for each thing that was submitted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from trainsleuth.model.usage import WorkloadType
from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes.finding import MOST_OWNERS
from trainsleuth.platforms.kubernetes.kinds import Kind
from trainsleuth.platforms.kubernetes.usage import marks
from trainsleuth.platforms.kubernetes.usage.records import EntryRecord, EventRecord, JobRecord, Owned, PodRecord, Size

_WORDS = {(kind.resource.group, kind.resource.kind): kind.words[0] for kind in kinds.KINDS}
_KINDS = {kind.words[0]: kind.resource.kind for kind in kinds.KINDS}
_SERVICES = ("Deployment", "StatefulSet", "InferenceService", "LeaderWorkerSet", "ReplicationController")


class Key(NamedTuple):
    namespace: str
    # Its word in an id for a kind in `KINDS`, and otherwise the kind as the API writes it.
    word: str
    name: str

    @property
    def kind(self) -> str:
        return _KINDS.get(self.word, self.word)


@dataclass
class Group:
    key: Key
    job: JobRecord | None = None
    # What its spec asks for. A TrainJob's is that of its JobSet.
    declared: Size = field(default_factory=Size)
    pods: list[PodRecord] = field(default_factory=list)
    entry: EntryRecord | None = None
    # When events say that one of its pods was preempted.
    preemptions: list[datetime] = field(default_factory=list)

    @property
    def created(self) -> datetime | None:
        return self.job.created if self.job else min(filter(None, (pod.created for pod in self.pods)), default=None)

    @cached_property
    def marks(self) -> dict[str, str]:
        """The job's own win over those of its pods."""
        job, merged = self.job, dict(self.declared.marks or ())
        for each in (*self.pods[:1], job) if job else self.pods[:1]:
            merged |= each.labels or ()
            merged |= each.annotations or ()
        return merged

    @property
    def type(self) -> WorkloadType:
        if self.job:
            return "training"
        if self.key.word == "Notebook" or marks.HUB_USER in self.marks:
            return "notebook"
        if self.key.word in _SERVICES or marks.RAY_SERVES in self.marks:
            return "service"
        return "training" if self.key.kind.endswith(("Job", "JobSet", "PodGroup")) else "other"


class Folding:
    def __init__(self, jobs: Mapping[Kind, list[JobRecord]]) -> None:
        self.groups: dict[Key, Group] = {}
        self._jobs = {Key(job.namespace, kind.words[0], job.name): job for kind in jobs for job in jobs[kind]}
        self._ray_jobs = {
            Key(key.namespace, "RayCluster", job.ray_cluster): key for key, job in self._jobs.items() if job.ray_cluster
        }
        for key, job in self._jobs.items():
            group = self._group(key)
            if group.key == key:
                group.job = job
            if job.size.pods and (group.key == key or key.word == "jobset"):
                group.declared = job.size

    def add_pods(self, pods: Iterable[PodRecord]) -> None:
        for pod in pods:
            self._group(self._first_owner(pod)).pods.append(pod)

    def add_entries(self, entries: Iterable[EntryRecord]) -> None:
        for entry in entries:
            if group := self.groups.get(self._top(_owner(entry))):
                group.entry = entry

    def add_preemptions(self, events: list[EventRecord]) -> None:
        """A preempted pod is deleted, and its name, which begins with its job's, is all that leads back."""
        if not events:
            return
        named = {(key.namespace, key.name): group for key, group in self.groups.items()}
        named |= {(pod.namespace, pod.name): group for group in self.groups.values() for pod in group.pods}
        for event in (each for each in events if each.about == "Pod"):
            parts, time = event.name.split("-"), event.first or event.time
            stems = ("-".join(parts[:count]) for count in range(len(parts), 0, -1))
            group = next(filter(None, (named.get((event.namespace, stem)) for stem in stems)), None)
            # An older event is that of a deleted namesake.
            if group and time and time >= (group.created or time):
                group.preemptions.append(time)

    def _group(self, key: Key) -> Group:
        top = self._top(key)
        return self.groups.get(top) or self.groups.setdefault(top, Group(top))

    def _top(self, key: Key) -> Key:
        """An owner that is no job, such as a CronJob or a pipeline, submits jobs and is not one."""
        for _ in range(MOST_OWNERS):
            job = self._jobs.get(key)
            if job is None or not job.owner or (owner := _owner(job)).word not in _KINDS or owner.word == "pod":
                break
            key = owner
        return key

    def _first_owner(self, pod: PodRecord) -> Key:
        for label, word in marks.OWNERS.items() if pod.labels else ():
            if pod.labels and (name := pod.labels.get(label)):
                key = Key(pod.namespace, word, name)
                return self._ray_jobs.get(key, key)
        if pod.owner_kind == "ReplicaSet":
            return Key(pod.namespace, "Deployment", pod.owner.rpartition("-")[0] or pod.owner)
        if pod.owner:
            return _owner(pod)
        group = marks.first_of(marks.GROUPS, pod.annotations) or marks.first_of(marks.GROUPS, pod.labels)
        return Key(pod.namespace, "PodGroup", group) if group else Key(pod.namespace, "pod", pod.name)


def _owner(record: Owned) -> Key:
    word = _WORDS.get((record.owner_api.rpartition("/")[0], record.owner_kind), record.owner_kind)
    return Key(record.namespace, word, record.owner)
