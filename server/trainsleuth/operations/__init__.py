"""What the command line and the MCP server both call. Each returns a model for the guard to word."""
