"""The tool for who holds the resources."""

import asyncio
from typing import Annotated

from mcp.types import CallToolResult
from pydantic import Field

from trainsleuth.mcp_server.tools.base import (
    Cluster,
    KubeContext,
    Language,
    Namespace,
    PlatformName,
    Profile,
    Region,
    Time,
    Tools,
    User,
    Workspace,
)
from trainsleuth.model.usage import LOW_PERCENT, WorkloadType
from trainsleuth.operations import usage
from trainsleuth.platforms.base import Target
from trainsleuth.reports.usage import fitted


class UsageTools(Tools):
    async def resource_usage(
        self,
        job_id: Annotated[str | None, Field(description="A queued job: who holds what it waits for")] = None,
        pool: Annotated[str | None, Field(description="Quota, queue or namespace")] = None,
        workload_type: WorkloadType | None = None,
        user: User = None,
        since: Time = None,
        until: str | None = None,
        threshold: Annotated[float, Field(description="Low GPU use, %")] = LOW_PERCENT,
        platform: PlatformName = None,
        region: Region = None,
        cluster: Cluster = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """Who holds the GPUs now, by user, pool and type; tasks that leave them unused; and statistics of idle (spot)
        tasks, by default of 7 days."""
        request = usage.UsageRequest(job_id, region, cluster, pool, workload_type, user, since, until, threshold)
        target = Target(job_id, platform, region, workspace, profile, context, namespace, cluster)
        async with self._connect(target) as source:
            result = await usage.resource_usage(source, request)
        return self._reply(await asyncio.to_thread(fitted, result, language or self._settings.language), language)
