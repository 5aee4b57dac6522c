"""Puts the tools, references and prompts together."""

import inspect
from collections.abc import Callable
from typing import Annotated

from mcp.server.auth.provider import TokenVerifier
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver.resources import TextResource
from mcp.types import ToolAnnotations
from pydantic import AnyHttpUrl, Field

from trainsleuth import __version__
from trainsleuth.mcp_server.guarded import GuardedServer
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.mcp_server.tools.base import Tools
from trainsleuth.mcp_server.tools.gpu import GpuTools
from trainsleuth.mcp_server.tools.jobs import JobTools
from trainsleuth.mcp_server.tools.preflight import PreflightTools
from trainsleuth.mcp_server.tools.usage import UsageTools
from trainsleuth.model.base import Language
from trainsleuth.operations.skills import references
from trainsleuth.reports.wording import Wording

_PROMPTS = {
    "queue": "Explain why a job waits, or waited, in the queue",
    "failure": "Find why a job failed, and on which rank",
    "health": "Check a job's throughput, hangs, hardware and restarts",
}


def build_server(settings: Settings, tokens: TokenVerifier | None = None) -> GuardedServer:
    server = GuardedServer(
        "trainsleuth",
        version=__version__,
        instructions=Wording("en").render("mcp/instructions"),
        log_level="WARNING",
        token_verifier=tokens,
        # The library wants an issuer, and never contacts it.
        auth=AuthSettings(issuer_url=AnyHttpUrl("http://localhost"), resource_server_url=None) if tokens else None,
    )
    server.language = settings.language
    for group in (JobTools, UsageTools, GpuTools, PreflightTools):
        _add_tools(server, group(settings))
    for reference in references():
        uri = f"trainsleuth://references/{reference.name}"
        server.add_resource(
            TextResource(
                uri=uri, name=reference.name, title=reference.title, mime_type="text/markdown", text=reference.text
            )
        )
    for scenario, description in _PROMPTS.items():
        server.prompt(name=f"diagnose_{scenario}", description=description)(_prompt(scenario, settings.language))
    return server


def _add_tools(server: GuardedServer, tools: Tools) -> None:
    for name, member in vars(type(tools)).items():
        if name.startswith("_") or not inspect.isfunction(member):
            continue
        hints = ToolAnnotations(
            read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=name not in tools.offline
        )
        title, description = name.replace("_", " ").capitalize(), " ".join((inspect.getdoc(member) or "").split())
        server.add_tool(getattr(tools, name), title=title, description=description, annotations=hints)


def _prompt(scenario: str, default_language: Language) -> Callable[..., str]:
    def prompt(
        job_id: Annotated[str, Field(description="A job's id, display name or console URL")],
        language: Annotated[Language, Field(description="en or zh")] = default_language,
    ) -> str:
        return Wording(language).render(f"mcp/prompt.{language}", scenario=scenario, job_id=job_id)

    return prompt
