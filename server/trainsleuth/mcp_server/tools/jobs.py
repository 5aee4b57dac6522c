"""The tools for one job, or its logs."""

import asyncio
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field

from trainsleuth import limits
from trainsleuth.mcp_server.tools.base import (
    JobId,
    KubeContext,
    Language,
    Namespace,
    PlatformName,
    PodId,
    Profile,
    Region,
    Tools,
    Workspace,
)
from trainsleuth.model import verdict
from trainsleuth.operations import diagnose, facts, logs
from trainsleuth.platforms.base import Target
from trainsleuth.reports.drafts import validate_draft


class JobTools(Tools):
    offline = ("diagnose_logs", "validate_report")

    async def diagnose_job(
        self,
        job_id: JobId,
        ctx: Context[Any, Any],
        scenario: Annotated[
            verdict.Scenario | None,
            Field(description="Leave out to route by status. Use queue for why a job waited, even a finished one"),
        ] = None,
        utilisation: Annotated[bool, Field(description="Add GPU utilisation to a health report")] = False,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        language: Language = None,
    ) -> CallToolResult:
        """Start here. Says why a training job is queued, stuck, failed or slow: the cause, the culprit rank, pod and
        node, and the evidence. It reads the job, its events and every pod's log. Show the report as it is."""
        async with self._connect(Target(job_id, platform, region, workspace, profile, context)) as source:
            result = await diagnose.diagnose_job(
                source,
                matcher=self._settings.matcher,
                scenario=scenario,
                utilisation=utilisation,
                on_progress=ctx.report_progress,
            )
        return self._reply(result, language)

    async def diagnose_logs(
        self,
        paths: Annotated[list[str] | None, Field(description="Log files or folders of one job")] = None,
        text: Annotated[str | None, Field(description="Pasted log text, events or kernel log")] = None,
        language: Language = None,
    ) -> CallToolResult:
        """Finds the cause and the culprit rank in training logs of any size, with no platform or credentials.
        Give all of a job's logs in one call, with any saved `kubectl get -o yaml` output."""
        settings = self._settings
        result = await asyncio.to_thread(
            logs.diagnose_logs, paths or (), text, matcher=settings.matcher, allowed=settings.log_folders
        )
        return self._reply(result, language)

    async def get_job(
        self,
        job_id: JobId,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        language: Language = None,
    ) -> CallToolResult:
        """A job's status, resources, restarts and pods."""
        async with self._connect(Target(job_id, platform, region, workspace, profile, context)) as source:
            return self._reply(await facts.get_job(source), language)

    async def get_job_events(
        self,
        job_id: JobId,
        max_events: int = limits.JOB_EVENTS,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        language: Language = None,
    ) -> CallToolResult:
        """A job's newest events, at most 50."""
        async with self._connect(Target(job_id, platform, region, workspace, profile, context)) as source:
            return self._reply(await facts.get_job_events(source, max_events), language)

    async def get_pod_events(
        self,
        job_id: JobId,
        pod_id: PodId = None,
        max_events: int = limits.POD_EVENTS,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        language: Language = None,
    ) -> CallToolResult:
        """One pod's newest events, at most 20."""
        async with self._connect(Target(job_id, platform, region, workspace, profile, context)) as source:
            return self._reply(await facts.get_pod_events(source, pod_id, max_events), language)

    async def get_pod_logs(
        self,
        job_id: JobId,
        pod_id: PodId = None,
        max_lines: int = limits.LOG_LINES,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        language: Language = None,
    ) -> CallToolResult:
        """One pod's newest log lines, at most 100. To find a cause, use diagnose_job."""
        async with self._connect(Target(job_id, platform, region, workspace, profile, context)) as source:
            return self._reply(await facts.get_pod_logs(source, pod_id, max_lines), language)

    async def sanity_check_results(
        self,
        job_id: JobId,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        language: Language = None,
    ) -> CallToolResult:
        """The results of the platform's hardware checks for a job."""
        async with self._connect(Target(job_id, platform, region, workspace, profile, context)) as source:
            return self._reply(await facts.sanity_check_results(source), language)

    async def quota_diagnosis(
        self,
        job_id: JobId,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        language: Language = None,
    ) -> CallToolResult:
        """The figures of a job's quota: limits, use, gap, place in the queue, largest holders and nodes."""
        async with self._connect(Target(job_id, platform, region, workspace, profile, context)) as source:
            return self._reply(await facts.quota_diagnosis(source, self._settings.matcher), language)

    async def list_jobs(
        self,
        status: Annotated[str | None, Field(description="Such as Running, Queuing or Failed")] = None,
        max_jobs: int = 20,
        platform: PlatformName = None,
        region: Region = None,
        workspace: Workspace = None,
        profile: Profile = None,
        context: KubeContext = None,
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """Jobs, newest first, at most 50. Use it to find a job's id."""
        async with self._connect(Target(None, platform, region, workspace, profile, context, namespace)) as source:
            return self._reply(await facts.list_jobs(source, status, max_jobs), language)

    def validate_report(
        self,
        report: Annotated[str, Field(description="Your draft, in Markdown")],
        scenario: Annotated[
            Literal["queue", "failure", "health", "starting", "stopped"] | None,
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
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """Says which credentials were found and which calls are permitted. It shows no key."""
        target = Target(job_id, platform, region, workspace, profile, context, namespace)
        return self._reply(await facts.check_setup(target, self._settings.defaults, self._settings.replay), language)
