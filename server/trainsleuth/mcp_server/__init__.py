"""The MCP server. Importing it takes a second, so only `serve` does."""
