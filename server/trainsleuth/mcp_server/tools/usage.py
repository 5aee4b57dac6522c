"""The tool for who holds the resources."""

from trainsleuth.mcp_server.tools.base import Tools


class UsageTools(Tools):
    pass
