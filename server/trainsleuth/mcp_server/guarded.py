"""A server whose every tool result and error passes the guard, whichever tool it comes from."""

import logging
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent
from pydantic import ValidationError

from trainsleuth.errors import TrainsleuthError, internal_error
from trainsleuth.model.base import Language
from trainsleuth.model.results import Result
from trainsleuth.model.verdict import Verdict
from trainsleuth.reports.guard import guard, guard_error, guard_unworded

_log = logging.getLogger(__name__)


class Reply(CallToolResult):
    """A result that has been through the guard: the only kind that the server lets out as it is."""

    @classmethod
    def of(cls, result: Verdict | Result, language: Language) -> "Reply":
        answer = guard(result, language)
        data = {**answer.data, "report": answer.text} if isinstance(result, Verdict) else answer.data
        return cls(content=[TextContent(text=answer.text)], structured_content=data)


class GuardedServer(MCPServer):
    language: Language = "en"

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult:
        accepted = {tool.name: list(tool.input_schema["properties"]) for tool in await self.list_tools()}
        try:
            if name not in accepted:
                raise TrainsleuthError("unknown_tool", tool=name, accepted=", ".join(accepted))
            # The library would ignore them, and the caller would believe that they took effect.
            if unknown := sorted(arguments.keys() - accepted[name]):
                problem = f"unknown: {', '.join(unknown)}"
                raise TrainsleuthError("bad_arguments", problem=problem, accepted=", ".join(accepted[name]))
            return _guarded(await super().call_tool(name, arguments, context))
        except ToolError as failure:
            error = _reason(failure, accepted[name])
        except TrainsleuthError as refusal:
            error = refusal
        asked = arguments.get("language")
        answer = guard_error(error, asked if asked in ("en", "zh") else self.language)
        if error.kind in ("internal", "withheld"):
            _log.error("%s: %s", name, answer.text)
        return CallToolResult(content=[TextContent(text=answer.text)], is_error=True)


def _guarded(result: object) -> CallToolResult:
    if isinstance(result, Reply):
        return result
    if not isinstance(result, CallToolResult):
        raise TrainsleuthError("withheld", rule="text_only")
    text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
    answer = guard_unworded(text, result.structured_content)
    return CallToolResult(
        content=[TextContent(text=answer.text)], structured_content=answer.data, is_error=result.is_error
    )


def _reason(failure: ToolError, accepted: list[str]) -> TrainsleuthError:
    cause = failure.__cause__ or failure
    if isinstance(cause, TrainsleuthError):
        return cause
    if isinstance(cause, ValidationError) and type(failure) is ToolError:
        problem = "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in cause.errors() if each["loc"])
        return TrainsleuthError("bad_arguments", problem=problem, accepted=", ".join(accepted))
    return internal_error(cause)
