"""The tool for a job that is about to be submitted."""

import asyncio
from typing import Annotated

from mcp.types import CallToolResult
from pydantic import Field

from trainsleuth.mcp_server.tools.base import Language, Namespace, Tools
from trainsleuth.operations.preflight import Access, Request, check_job
from trainsleuth.platforms.base import Target


class PreflightTools(Tools):
    async def preflight_check(
        self,
        job: str,
        config: Annotated[str | None, Field(description="RLinf config; a path finds its groups")] = None,
        nodes: str | None = None,
        launch_record: str | None = None,
        init_launch_record: Annotated[bool, Field(description="Return a draft")] = False,
        registry: Annotated[bool, Field(description="Look the images up")] = False,
        show_config: bool = False,
        name: Annotated[str | None, Field(description="Which of several jobs")] = None,
        context: Annotated[str | None, Field(description="kubeconfig context to read nodes from")] = None,
        namespace: Namespace = None,
        language: Language = None,
    ) -> CallToolResult:
        """Checks an RLark Job or Kubernetes manifest before it is submitted. job, config, nodes and launch_record
        are each a path or the text. Only people attest."""
        settings = self._settings
        context = self._own(Target(context=context)).context
        request = Request(job, config, nodes, launch_record, name, registry, context, namespace, show_config)
        access = Access(settings.log_folders, settings.registries, settings.scope, is_offline=bool(settings.replay))
        checked = await check_job(request, access)
        if init_launch_record:
            return self._reply(await asyncio.to_thread(checked.with_record, language or settings.language), language)
        return self._reply(checked.result, language)
