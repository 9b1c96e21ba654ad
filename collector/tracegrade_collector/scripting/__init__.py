"""For scripts and coding agents: a Python client of the collector, and an MCP server over it."""
