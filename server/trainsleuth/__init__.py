"""Tells why a distributed training job is stuck, failed or unhealthy.

The supported interfaces are the command line, the MCP tools and their JSON. The modules below are internal.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
