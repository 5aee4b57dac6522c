"""The tool for a job that is about to be submitted."""

from trainsleuth.mcp_server.tools.base import Tools


class PreflightTools(Tools):
    pass
