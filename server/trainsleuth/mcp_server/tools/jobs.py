"""The tools for one job, or its logs."""

from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field

from trainsleuth import limits
from trainsleuth.errors import TrainsleuthError
from trainsleuth.mcp_server.tools.base import (
    Cluster,
    JobId,
    KubeContext,
    Language,
    Namespace,
    PlatformName,
    PodId,
    Profile,
    Region,
    Time,
    Tools,
    User,
    Workspace,
)
from trainsleuth.model import verdict
from trainsleuth.operations import diagnose, facts, search
from trainsleuth.operations.logs import diagnose_logs
from trainsleuth.operations.supplied import read_supplied
from trainsleuth.platforms.base import Platform, Target
from trainsleuth.platforms.confinement import place_within
from trainsleuth.platforms.wire import unwrap
from trainsleuth.reports.drafts import validate_draft


class JobTools(Tools):
    offline = ("diagnose_logs", "validate_report")

    async def diagnose_job(
        self,
        ctx: Context[Any, Any],
        job_id: JobId = None,
        scenario: Annotated[
            verdict.Scenario | None,
            Field(description="Leave out to route by status. Use queue for why a job waited, even a finished one"),
        ] = None,
        utilisation: Annotated[bool, Field(description="Add GPU utilisation to a health report")] = False,
        logs: Annotated[
            list[str] | None, Field(description="Files or folders of logs, stack dumps or events to read beside it")
        ] = None,
        text: Annotated[str | None, Field(description="The same, pasted")] = None,
        deadline: Annotated[float, Field(description="Seconds")] = limits.DEADLINE_SECONDS,
        user: Annotated[User, Field(description="Whose newest job; default: the caller's")] = None,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        cluster: Cluster = None,
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """Start here. Says why a training job is queued, stuck, failed or slow: cause, culprit rank and node,
        evidence, earlier attempts and the node's other jobs. Show the report as it is."""
        settings = self._settings
        target = Target(job_id, platform, region, workspace, profile, context, namespace, cluster, user)
        read = partial(read_supplied, logs or (), text, settings.matcher, settings.log_folders)
        given = await self._scan(read) if logs or text else None
        async with self._open_job(target) as source:
            result = await diagnose.diagnose_job(
                source,
                matcher=settings.matcher,
                scenario=scenario,
                utilisation=utilisation,
                on_progress=ctx.report_progress,
                supplied=given,
                recordings=() if settings.scope.is_confined else settings.replay,
                account={"profile": profile, "context": context},
                deadline_seconds=deadline,
            )
        return self._reply(result, language)

    async def diagnose_logs(
        self,
        paths: Annotated[list[str] | None, Field(description="Log files or folders of one job")] = None,
        text: Annotated[str | None, Field(description="Pasted logs, dumps or events")] = None,
        language: Language = None,
    ) -> CallToolResult:
        """Finds the cause and culprit rank in training logs, py-spy, faulthandler or Flight Recorder dumps, and saved
        `kubectl get -o yaml` output, with no platform. Give all of a job's files in one call."""
        settings = self._settings
        read = partial(diagnose_logs, paths or (), text, matcher=settings.matcher, allowed=settings.log_folders)
        return self._reply(await self._scan(read), language)

    async def get_job(
        self,
        job_id: JobId = None,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        cluster: Cluster = None,
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """A job's status, resources, restarts and pods."""
        async with self._open_job(
            Target(job_id, platform, region, workspace, profile, context, namespace, cluster)
        ) as source:
            return self._reply(await facts.get_job(source), language)

    async def get_job_events(
        self,
        job_id: JobId = None,
        max_events: int = limits.JOB_EVENTS,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        cluster: Cluster = None,
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """A job's newest events, at most 50."""
        async with self._open_job(
            Target(job_id, platform, region, workspace, profile, context, namespace, cluster)
        ) as source:
            return self._reply(await facts.get_job_events(source, max_events), language)

    async def get_pod_events(
        self,
        job_id: JobId = None,
        pod_id: PodId = None,
        max_events: int = limits.POD_EVENTS,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        cluster: Cluster = None,
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """One pod's newest events, at most 20."""
        async with self._open_job(
            Target(job_id, platform, region, workspace, profile, context, namespace, cluster)
        ) as source:
            return self._reply(await facts.get_pod_events(source, pod_id, max_events), language)

    async def get_pod_logs(
        self,
        job_id: JobId = None,
        pod_id: PodId = None,
        rank: Annotated[int | None, Field(description="In place of pod_id")] = None,
        attempt: Annotated[int | None, Field(description="From 1; -1 is the previous")] = None,
        container: str | None = None,
        since: Time = None,
        until: Time = None,
        contains: Annotated[str | None, Field(description="Literal text, sought in the newest 2,000 lines")] = None,
        context_lines: int = limits.CONTEXT_LINES,
        max_lines: int = limits.LOG_LINES,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        cluster: Cluster = None,
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """At most 100 log lines of one pod or rank: the newest, or those around a text. A verdict's
        `evidence[].open` has the arguments. To find a cause, use diagnose_job."""
        query = search.LogQuery(pod_id, rank, attempt, container, since, until, contains, context_lines, max_lines)
        async with self._open_job(
            Target(job_id, platform, region, workspace, profile, context, namespace, cluster)
        ) as source:
            return self._reply(await search.get_pod_logs(source, query, self._settings.matcher), language)

    async def sanity_check_results(
        self,
        job_id: JobId = None,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        cluster: Cluster = None,
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """The results of the platform's hardware checks for a job."""
        async with self._open_job(
            Target(job_id, platform, region, workspace, profile, context, namespace, cluster)
        ) as source:
            return self._reply(await facts.sanity_check_results(source), language)

    async def quota_diagnosis(
        self,
        job_id: JobId = None,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        cluster: Cluster = None,
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """The figures of a job's quota: limits, use, gap, place in the queue, largest holders and nodes."""
        async with self._open_job(
            Target(job_id, platform, region, workspace, profile, context, namespace, cluster)
        ) as source:
            return self._reply(await facts.quota_diagnosis(source, self._settings.matcher), language)

    async def list_jobs(
        self,
        status: Annotated[str | None, Field(description="Such as Running, Queuing or Failed")] = None,
        mine: bool = False,
        user: User = None,
        name: Annotated[str | None, Field(description="Part of the name")] = None,
        node: Annotated[str | None, Field(description="Ran on it, whatever their cause of failure")] = None,
        since: Time = None,
        until: Time = None,
        max_jobs: int = 20,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        cluster: Cluster = None,
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """Jobs, newest first, at most 50."""
        if mine and not user:
            self._require_one_caller()
        filters = {"status": status, "mine": mine, "user": user, "name": name, "node": node}
        async with self._connect(
            Target(None, platform, region, workspace, profile, context, namespace, cluster)
        ) as source:
            return self._reply(await facts.list_jobs(source, max_jobs, since=since, until=until, **filters), language)

    def validate_report(
        self,
        report: Annotated[str, Field(description="Your draft, in Markdown")],
        scenario: Annotated[
            Literal["queue", "failure", "health", "starting", "stopped", "gpu_node"] | None,
            Field(description="The verdict's scenario"),
        ] = None,
        cause: Annotated[str | None, Field(description="The verdict's cause")] = None,
        platform: Annotated[str | None, Field(description="The verdict's platform")] = None,
        evidence: Annotated[
            list[str] | None, Field(description="The log lines and events that the draft quotes")
        ] = None,
        language: Language = None,
    ) -> CallToolResult:
        """Checks a report that you wrote or reworded, and names each broken rule with its line and words."""
        return self._reply(
            validate_draft(report, scenario=scenario, cause=cause, platform=platform, evidence=evidence or ()), language
        )

    async def check_setup(
        self,
        job_id: Annotated[str | None, Field(description="A job to try the calls on; by default the newest")] = None,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        cluster: Cluster = None,
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """Says which credentials were found and which calls are permitted. It shows no key."""
        settings = self._settings
        target = self._own(Target(job_id, platform, region, workspace, profile, context, namespace, cluster))
        if settings.scope.is_confined:
            # A job outside the scope must not be tried, so the calls are tried on the newest inside it.
            target = place_within(replace(target, job_id=None), settings.scope, settings.defaults, required=True)
        return self._reply(await facts.check_setup(target, settings.defaults, settings.replay), language)

    def _open_job(self, target: Target) -> AbstractAsyncContextManager[Platform]:
        if not (unwrap(target.job_id) or unwrap(target.user) or self._settings.replay):
            self._require_one_caller()
        return self._connect(target)

    def _require_one_caller(self) -> None:
        if self._settings.is_shared:
            raise TrainsleuthError("user_needed")
