"""The tool for a GPU node."""

from trainsleuth.mcp_server.tools.base import Tools


class GpuTools(Tools):
    pass
