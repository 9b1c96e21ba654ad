"""The collector: OTLP in, scored runs out. Its commands, its routes and `Client` are public; its modules are not."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracegrade_collector.scripting.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> object:
    """Loaded on first use, since every command of the collector imports this package."""
    if name != "Client":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tracegrade_collector.scripting.client import Client

    return Client
