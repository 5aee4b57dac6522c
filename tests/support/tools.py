"""Calls the MCP tools as a client does."""

import json

from mcp import Client

from trainsleuth import limits
from trainsleuth.mcp_server.server import build_server
from trainsleuth.mcp_server.settings import Settings


async def call(tool, settings=None, **arguments):
    async with Client(build_server(settings or Settings())) as client:
        return await client.call_tool(tool, arguments)


async def answer(tool, settings=None, **arguments):
    """The structured content with the text, after checking that both languages keep the limit."""
    for language in ("zh", "en"):
        result = await call(tool, settings, **arguments, language=language)
        assert not result.is_error, result.content[0].text
        data = json.dumps(result.structured_content, ensure_ascii=False)
        assert max(len(result.content[0].text), len(data)) <= limits.RESULT_CHARS
    return {**result.structured_content, "text": result.content[0].text}


async def error(tool, settings=None, **arguments):
    result = await call(tool, settings, **arguments)
    assert result.is_error
    return result.content[0].text
