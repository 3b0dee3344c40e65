"""The assistant and the MCP server. Both only call operations, with the caller's role."""
