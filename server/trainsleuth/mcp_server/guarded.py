"""A server whose every tool result and error passes the guard, whichever tool it comes from."""

import json
import logging
import time
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, Tool
from pydantic import ValidationError

from trainsleuth.errors import TrainsleuthError, internal_error
from trainsleuth.mcp_server.schemas import compact_schema
from trainsleuth.model.base import Language
from trainsleuth.model.results import Result
from trainsleuth.model.verdict import Verdict
from trainsleuth.reports.guard import guard, guard_error, guard_unworded

_log = logging.getLogger(__name__)
# One line for each call. It holds no argument, and of the result only what the guard let out.
calls = logging.getLogger("trainsleuth.calls")


class Reply(CallToolResult):
    """A result that has been through the guard: the only kind that the server lets out as it is."""

    @classmethod
    def of(cls, result: Verdict | Result, language: Language) -> "Reply":
        answer = guard(result, language)
        data = {**answer.data, "report": answer.text} if isinstance(result, Verdict) else answer.data
        return cls(content=[TextContent(text=answer.text)], structured_content=data)


class GuardedServer(MCPServer):
    language: Language = "en"

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        return [tool.model_copy(update={"input_schema": compact_schema(tool.input_schema)}) for tool in tools]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult:
        accepted = {tool.name: list(tool.input_schema["properties"]) for tool in await super().list_tools()}
        started, outcome = time.monotonic(), "outcome=cancelled"
        try:
            result, outcome = await self._call(name, arguments, context, accepted)
            return result
        finally:
            known = name if name in accepted else "unknown"
            calls.info("call tool=%s seconds=%.2f %s", known, time.monotonic() - started, outcome)

    async def _call(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None, accepted: dict[str, list[str]]
    ) -> tuple[CallToolResult, str]:
        try:
            if name not in accepted:
                raise TrainsleuthError("unknown_tool", tool=name, accepted=", ".join(accepted))
            # The library would ignore them, and the caller would believe that they took effect.
            if unknown := sorted(arguments.keys() - accepted[name]):
                problem = f"unknown: {', '.join(unknown)}"
                raise TrainsleuthError("bad_arguments", problem=problem, accepted=", ".join(accepted[name]))
            result = _guarded(await super().call_tool(name, arguments, context))
            return result, _outcome(result)
        except ToolError as failure:
            error = _reason(failure, accepted[name])
        except TrainsleuthError as refusal:
            error = refusal
        asked = arguments.get("language")
        answer = guard_error(error, asked if asked in ("en", "zh") else self.language)
        if error.kind in ("internal", "withheld"):
            _log.error("%s: %s", name, answer.text)
        return CallToolResult(
            content=[TextContent(text=answer.text)], is_error=True
        ), f"outcome=error kind={error.kind}"


def _outcome(result: CallToolResult) -> str:
    data = result.structured_content or {}
    # As JSON, so that a job's name cannot forge a line.
    return " ".join(["outcome=ok", *(f"{key}={json.dumps(data[key])}" for key in ("job_id", "cause") if data.get(key))])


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
