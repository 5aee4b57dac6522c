"""Saved `kubectl get -o yaml` or `-o json` output, read as a cluster."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.setup import Setup
from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes.finding import Found, as_found, top_of, with_pods
from trainsleuth.platforms.kubernetes.ids import JobId, parse_id
from trainsleuth.platforms.kubernetes.jobs import translate_job
from trainsleuth.platforms.kubernetes.platform import KubernetesPlatform, Place
from trainsleuth.platforms.kubernetes.resources import EVENTS, MOST_OBJECTS, TENANTS, Resource
from trainsleuth.platforms.wire import W, echo
from trainsleuth.redaction import redact_data

_LISTED_JOBS = 10
_JOB_KINDS = [kind.resource.kind for kind in kinds.KINDS]


class SavedCluster:
    is_live = False
    context = None

    def __init__(self, documents: Sequence[Any]) -> None:
        self._saved: dict[tuple[str, str], dict[tuple[str, str], dict[str, Any]]] = defaultdict(dict)
        for item in saved_objects(documents):
            group, metadata = str(item.get("apiVersion")).rpartition("/")[0], item["metadata"]
            metadata["namespace"] = str(metadata.get("namespace") or "default")
            if not metadata.get("name") and item.get("kind") in _JOB_KINDS:
                raise TrainsleuthError("saved_without_name", object=str(item["kind"]))
            key = group.removeprefix("events.k8s.io"), str(item.get("kind"))
            self._saved[key][metadata["namespace"], str(metadata.get("name") or len(self._saved[key]))] = item

    @property
    def latest_time(self) -> datetime | None:
        """The newest time in any object: the output was saved no earlier."""
        read = (_kept(resource, item) for resource in kinds.RESOURCES for item in self._of(resource).values())
        return max((time for each in read for time in _times(each)), default=None)

    async def close(self) -> None:
        self._saved.clear()

    async def learn(self, question: str, find_out: Callable[[], Awaitable[str]]) -> str:
        return await find_out()

    async def caller_names(self) -> list[str]:
        return []

    async def serves(self, resource: Resource[Any]) -> bool:
        return bool(self._of(resource))

    async def get(self, resource: Resource[W], namespace: str | None, name: str) -> W | None:
        if not self._of(resource) and resource not in (kind.resource for kind in kinds.KINDS):
            raise TrainsleuthError("not_saved", resource=resource.name)
        item = self._of(resource).get((namespace or "default", name))
        return _redacted(resource, item) if item else None

    async def select(
        self,
        resource: Resource[W],
        namespace: str | None,
        labels: Mapping[str, str] | str | None = None,
        fields: str | None = None,
        most: int = MOST_OBJECTS,
    ) -> list[W]:
        # Nothing shows that saved pods are all of a node's or a namespace's, and a part would understate the use.
        if resource is TENANTS or not self._of(resource):
            raise TrainsleuthError("others_not_saved" if resource is TENANTS else "not_saved", resource=resource.name)
        equal = labels if isinstance(labels, Mapping) else {}
        wanted = [(("metadata", "labels", name), value) for name, value in equal.items()]
        wanted += [(tuple(path.split(".")), value) for path, value in re.findall(r"([\w.]+)=([^,]*)", fields or "")]
        return [
            _redacted(resource, item)
            for (within, _), item in self._of(resource).items()
            if namespace in (None, within) and all(_at(item, path) == value for path, value in wanted)
        ]

    async def select_some(
        self, resource: Resource[W], namespace: str | None, fields: str | None, most: int, deadline: float | None
    ) -> tuple[list[W], TrainsleuthError | None]:
        return [], TrainsleuthError("others_not_saved")

    async def count(self, resource: Resource[Any], namespace: str | None) -> int:
        return sum(namespace in (None, within) for within, _ in self._of(resource))

    async def log(
        self,
        namespace: str,
        pod: str,
        container: str | None,
        lines: int | None,
        previous: bool,
        since: datetime | None = None,
    ) -> list[str]:
        raise TrainsleuthError("times_not_saved" if since else "log_not_saved")

    def _of(self, resource: Resource[Any]) -> dict[tuple[str, str], dict[str, Any]]:
        return self._saved.get((resource.group, resource.kind), {})


async def open_saved(documents: Sequence[Any], job_id: str | None) -> KubernetesPlatform:
    """Without `job_id`, the only job, or else the only one in trouble."""
    cluster = SavedCluster(documents)
    tops: dict[str, Found] = {}
    for kind in kinds.KINDS:
        for item in await cluster.select(kind.resource, None) if await cluster.serves(kind.resource) else []:
            top = await top_of(cluster, as_found(kind, item))
            tops.setdefault(top.id, top)
    if not tops:
        raise TrainsleuthError("no_job_saved")
    choices = echo(", ".join(sorted(tops)[:_LISTED_JOBS]), 1000)
    if wanted := parse_id(job_id):
        namespaces = {top.namespace for top in tops.values() if top.name == wanted.name}
        namespaces = namespaces or {top.namespace for top in tops.values()}
        if wanted.namespace is None and len(namespaces) > 1:
            raise TrainsleuthError("several_jobs_saved", count=len(tops), choices=choices)
        wanted = replace(wanted, namespace=wanted.namespace or namespaces.pop())
    else:
        candidates = list(tops.values())
        if len(candidates) > 1:
            jobs = [(top, translate_job(await with_pods(cluster, top), None)) for top in candidates]
            candidates = [top for top, job in jobs if job.phase not in ("running", "succeeded", "stopped")]
        if len(candidates) != 1:
            raise TrainsleuthError("several_jobs_saved", count=len(tops), choices=choices)
        wanted = JobId(candidates[0].namespace, candidates[0].kind, candidates[0].name)
    now = cluster.latest_time or datetime.now(UTC)
    return KubernetesPlatform(cluster, Place(wanted.namespace or "default"), wanted, now, _needs_nothing)


async def _needs_nothing() -> Setup:
    return Setup(platform="kubernetes", credentials=Phrase("setup.replay"))


def saved_objects(documents: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """Those that came from a cluster. A manifest has neither a status nor a time of creation."""
    for document in documents:
        if isinstance(document, list):
            yield from saved_objects([each for each in document if isinstance(each, dict)])
        elif isinstance(document, dict) and isinstance(items := document.get("items"), list):
            # The items of the API's own lists have no kind.
            shared = {"apiVersion": document.get("apiVersion"), "kind": str(document.get("kind")).removesuffix("List")}
            yield from saved_objects([shared | each for each in items if isinstance(each, dict)])
        elif isinstance(document, dict) and isinstance(metadata := document.get("metadata"), dict):
            if "regarding" in document:
                document["involvedObject"] = document["regarding"]
            if document.get("status") or metadata.get("creationTimestamp") or document.get("kind") == EVENTS.kind:
                yield document


def _at(item: Any, path: tuple[str, ...]) -> str | None:
    for key in path:
        item = item.get(key) if isinstance(item, dict) else None
    return None if item is None else str(item)


def _kept(resource: Resource[W], item: dict[str, Any]) -> W:
    return resource.wire.model_validate(item)


def _redacted(resource: Resource[W], item: dict[str, Any]) -> W:
    """Reduced and redacted as the gate does it to a reply."""
    return _kept(resource, redact_data(_kept(resource, item).model_dump(mode="json", exclude_defaults=True)))


def _times(value: object) -> Iterator[datetime]:
    if isinstance(value, datetime):
        yield value
    elif isinstance(value, BaseModel):
        # A deletion's time is the end of its grace period, which can lie ahead.
        yield from (time for name, each in value if name != "deletionTimestamp" for time in _times(each))
    elif isinstance(value, list):
        yield from (time for each in value for time in _times(each))
