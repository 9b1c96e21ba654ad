"""`tracegrade mcp`."""

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Url
from tracegrade._shared.errors import TracegradeError


def mcp(url: Url = DEFAULT_URL) -> None:
    """Let a coding agent read the collector, as an MCP server on standard input and output."""
    from tracegrade_collector.scripting.client import Client

    try:
        from tracegrade_collector.scripting.mcp_server import build_server
    except ImportError as error:
        raise TracegradeError('this needs version 2 of the MCP SDK. In a clone, run: pip install ".[mcp]"') from error
    with Client(url) as client:
        build_server(client).run()
