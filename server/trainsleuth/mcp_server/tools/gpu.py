"""The tool for a GPU node."""

from typing import Annotated

from mcp.types import CallToolResult
from pydantic import Field

from trainsleuth.diagnosis.gpu.node import Asker
from trainsleuth.mcp_server.tools.base import KubeContext, Language, Tools
from trainsleuth.operations.gpu import GpuRequest, diagnose_gpu_node
from trainsleuth.platforms.base import Target


class GpuTools(Tools):
    async def diagnose_gpu_node(
        self,
        node: Annotated[str | None, Field(description="Read from Kubernetes or Prometheus only")] = None,
        all: Annotated[bool, Field(description="Every GPU node, worst first")] = False,
        paths: Annotated[list[str] | None, Field(description="dmesg, nvidia-smi, DCGM, alerts, kubectl output")] = None,
        text: Annotated[str | None, Field(description="The same, pasted")] = None,
        gpus: Annotated[int | None, Field(description="Cards the node has")] = None,
        timezone: Annotated[str | None, Field(description="Of the node's clock")] = None,
        job_id: Annotated[str | None, Field(description="For the ticket")] = None,
        platform: str | None = None,
        context: KubeContext = None,
        language: Language = None,
    ) -> CallToolResult:
        """Says whether a GPU node's fault is real, its layer, what to isolate, how to recover and when it can return.
        Gives commands and a ticket; runs nothing."""
        settings = self._settings
        context = self._own(Target(context=context)).context or settings.defaults.context
        asker = Asker(job_id, platform or settings.defaults.platform, context)
        result = await diagnose_gpu_node(
            GpuRequest(paths or (), text, node, all, gpus, timezone, asker),
            matcher=settings.matcher,
            allowed=settings.log_folders,
            scope=settings.scope,
            may_connect=not settings.replay,
        )
        return self._reply(result, language)
