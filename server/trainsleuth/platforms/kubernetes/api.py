"""A cluster's objects, read through the gate: selected on the server, a page at a time, each request made once."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from typing import Any

from trainsleuth.errors import PlatformError, TrainsleuthError
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.kubernetes import routes
from trainsleuth.platforms.kubernetes.dialect import KubernetesDialect
from trainsleuth.platforms.kubernetes.objects import Page
from trainsleuth.platforms.kubernetes.resources import MOST_OBJECTS, Resource
from trainsleuth.platforms.moments import stamp
from trainsleuth.platforms.once import Once
from trainsleuth.platforms.wire import Route, W

PAGE_SIZE = 500
LOG_BYTES = 2 * 2**20
# The status for a `continue` token whose snapshot the server has dropped.
_EXPIRED = 410
# Nodes' clocks do not agree beyond the millisecond, and every quoted line would carry the other six digits.
_NANOSECONDS = re.compile(r"^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3})\d{6}(Z|[+-]\d\d:\d\d)")


class Api:
    is_live = True

    def __init__(self, gate: Gate, dialect: KubernetesDialect, caller: Callable[[], list[str]] = list) -> None:
        self.context = dialect.context
        self._gate = gate
        self._dialect = dialect
        self._caller = caller
        self._asked = Once()

    async def close(self) -> None:
        await self._gate.close()

    async def learn(self, question: str, find_out: Callable[[], Awaitable[str]]) -> str:
        return await self._gate.learn(question, find_out)

    async def caller_names(self) -> list[str]:
        async def find_out() -> str:
            return "\n".join(self._caller())

        return (await self.learn("caller", find_out)).splitlines()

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
        labels: Mapping[str, str] | str | None = None,
        fields: str | None = None,
        most: int = MOST_OBJECTS,
    ) -> list[W]:
        if isinstance(labels, Mapping):
            labels = ",".join(f"{name}={value}" for name, value in labels.items())
        items: list[W] = []
        await self._list(items, resource, namespace, most, labelSelector=labels or None, fieldSelector=fields)
        return items

    async def select_some(
        self, resource: Resource[W], namespace: str | None, fields: str | None, most: int, deadline: float | None
    ) -> tuple[list[W], TrainsleuthError | None]:
        items: list[W] = []
        try:
            async with asyncio.timeout_at(deadline):
                await self._list(items, resource, namespace, most, fieldSelector=fields)
        except TimeoutError:
            return items, TrainsleuthError("deadline")
        except TrainsleuthError as error:
            return items, error
        return items, None

    async def _list(
        self, items: list[W], resource: Resource[W], namespace: str | None, most: int, **selectors: str | None
    ) -> None:
        size = min(resource.page_size or PAGE_SIZE, most)
        try:
            await self._walk(items, resource, namespace, most, {**selectors, "limit": size})
        except PlatformError as error:
            if error.http_status != _EXPIRED:
                raise
            items.clear()
            # With another limit, no page is answered from those already read.
            await self._walk(items, resource, namespace, most, {**selectors, "limit": size + 1})

    async def _walk(
        self, items: list[W], resource: Resource[W], namespace: str | None, most: int, query: dict[str, Any]
    ) -> None:
        token, last = None, None
        for _ in range(max(most, MOST_OBJECTS) // PAGE_SIZE):
            page = await self.page(resource, namespace, **query, **{"continue": token})
            if page.metadata.next_page == token or (page.items and page.items == last):
                break
            items += page.items or []
            token, last = page.metadata.next_page, page.items
            if not token:
                return
            if len(items) >= most:
                raise TrainsleuthError("too_many_objects", resource=resource.name, count=len(items))
        raise TrainsleuthError("listing_repeats", resource=resource.name)

    async def count(self, resource: Resource[Any], namespace: str | None) -> int:
        page = await self.page(resource, namespace, limit=1)
        return len(page.items or []) + page.metadata.remainingItemCount

    async def page(self, resource: Resource[W], namespace: str | None, **query: str | int | None) -> Page[W]:
        if (version := await self._version(resource)) is None:
            return Page(items=[])
        access: routes.Access = "list" if namespace and resource.namespaced else "list_everywhere"
        route: Route[Page[W]] = routes.BY_RESOURCE[resource, version, access]
        return await self._once(route, **query, **({"namespace": namespace} if access == "list" else {}))

    async def log(
        self,
        namespace: str,
        pod: str,
        container: str | None,
        lines: int | None,
        previous: bool,
        since: datetime | None = None,
    ) -> list[str]:
        query: dict[str, str | int | None] = {
            "namespace": namespace,
            "name": pod,
            "container": container,
            "tailLines": lines,
            "previous": "true" if previous else None,
            "sinceTime": stamp(since) if since else None,
            "timestamps": "true",
            "limitBytes": None if lines else LOG_BYTES,
        }
        if lines:
            query["tailLines"] = self._gate.servable_limit(routes.LOG, "tailLines", **query)
        text = (await self._ask(routes.LOG, **query)).lines
        # A kubelet whose runtime has removed the container says so with status 200, in a line with no timestamp.
        if len(text) == 1 and text[0].startswith(("unable to retrieve container logs", "failed to try resolving")):
            raise TrainsleuthError("log_gone")
        return [_NANOSECONDS.sub(r"\1\2", line, count=1) for line in text[-(lines or 0) :]]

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
        return await self._asked.ask((route, *sorted(arguments.items())), lambda: self._ask(route, **arguments))

    async def _ask(self, route: Route[W], **arguments: str | int | None) -> W:
        try:
            return await self._gate.get(route, **arguments)
        except PlatformError as error:
            raise self._dialect.reword(error, route) from None
