"""A cluster's objects, read through the gate: selected on the server, a page at a time, each request made once."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from trainsleuth.errors import PlatformError, TrainsleuthError
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.kubernetes import routes
from trainsleuth.platforms.kubernetes.dialect import KubernetesDialect
from trainsleuth.platforms.kubernetes.objects import Page
from trainsleuth.platforms.kubernetes.resources import MOST_OBJECTS, Resource
from trainsleuth.platforms.wire import Route, W

PAGE_SIZE = 500
# Nodes' clocks do not agree beyond the millisecond, and every quoted line would carry the other six digits.
_NANOSECONDS = re.compile(r"^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3})\d{6}(Z|[+-]\d\d:\d\d)")


class Api:
    is_live = True

    def __init__(self, gate: Gate, dialect: KubernetesDialect) -> None:
        self.context = dialect.context
        self._gate = gate
        self._dialect = dialect
        self._answers: dict[object, Any] = {}
        self._asking: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def close(self) -> None:
        await self._gate.close()

    async def serves(self, resource: Resource[Any]) -> bool:
        return await self._version(resource) is not None

    async def get(self, resource: Resource[W], namespace: str | None, name: str) -> W | None:
        if (version := await self._version(resource)) is None:
            return None
        route: Route[W] = routes.BY_RESOURCE[resource, version, "get"]
        try:
            return await self._once(route, name=name, **({"namespace": namespace} if resource.namespaced else {}))
        except PlatformError as error:
            if error.kind == "object_not_found":
                return None
            raise

    async def select(
        self,
        resource: Resource[W],
        namespace: str | None,
        labels: Mapping[str, str] | None = None,
        fields: str | None = None,
        most: int = MOST_OBJECTS,
    ) -> list[W]:
        selector = ",".join(f"{name}={value}" for name, value in (labels or {}).items())
        query = {"labelSelector": selector or None, "fieldSelector": fields, "limit": min(PAGE_SIZE, most)}
        items: list[W] = []
        token = None
        for _ in range(MOST_OBJECTS // PAGE_SIZE):
            page = await self.page(resource, namespace, **query, **{"continue": token})
            items += page.items or []
            if not (token := page.metadata.next_page):
                return items
            if len(items) >= most:
                break
        raise TrainsleuthError("too_many_objects", resource=resource.name, count=len(items))

    async def count(self, resource: Resource[Any], namespace: str) -> int:
        page = await self.page(resource, namespace, limit=1)
        return len(page.items or []) + page.metadata.remainingItemCount

    async def page(self, resource: Resource[W], namespace: str | None, **query: str | int | None) -> Page[W]:
        if (version := await self._version(resource)) is None:
            return Page(items=[])
        access: routes.Access = "list" if namespace and resource.namespaced else "list_everywhere"
        route: Route[Page[W]] = routes.BY_RESOURCE[resource, version, access]
        return await self._once(route, **query, **({"namespace": namespace} if access == "list" else {}))

    async def log(
        self, namespace: str, pod: str, container: str | None, lines: int, previous: bool, since: datetime | None = None
    ) -> list[str]:
        query: dict[str, str | int | None] = {
            "namespace": namespace,
            "name": pod,
            "container": container,
            "tailLines": lines,
            "previous": "true" if previous else None,
            "sinceTime": f"{since:%Y-%m-%dT%H:%M:%SZ}" if since else None,
            "timestamps": "true",
        }
        query["tailLines"] = self._gate.servable_limit(routes.LOG, "tailLines", **query)
        text = (await self._ask(routes.LOG, **query)).lines
        # A kubelet whose runtime has removed the container says so with status 200, in a line with no timestamp.
        if len(text) == 1 and text[0].startswith(("unable to retrieve container logs", "failed to try resolving")):
            raise TrainsleuthError("log_gone")
        return [_NANOSECONDS.sub(r"\1\2", line, count=1) for line in text[-lines:]]

    async def _version(self, resource: Resource[Any]) -> str | None:
        """Discovery is open to every user, while a request for a kind that is not installed can be refused with 403."""
        if resource.group in ("", "batch"):
            return resource.versions[0]
        served = {each.groupVersion for group in (await self._once(routes.GROUPS)).groups for each in group.versions}
        for version in resource.versions:
            if f"{resource.group}/{version}" in served:
                listed = await self._once(routes.GROUP, group=resource.group, version=version)
                if any(each.name == resource.plural for each in listed.resources):
                    return version
        return None

    async def _once(self, route: Route[W], **arguments: str | int | None) -> W:
        key = route, *sorted(arguments.items())
        async with self._asking[key]:
            if key not in self._answers:
                try:
                    self._answers[key] = await self._ask(route, **arguments)
                except TrainsleuthError as error:
                    self._answers[key] = error
        answer: W | TrainsleuthError = self._answers[key]
        if isinstance(answer, TrainsleuthError):
            raise answer
        return answer

    async def _ask(self, route: Route[W], **arguments: str | int | None) -> W:
        try:
            return await self._gate.get(route, **arguments)
        except PlatformError as error:
            raise self._dialect.reword(error, route) from None
