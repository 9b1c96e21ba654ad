"""Ports for the servers that must be told their port before they start. Every other server asks for port 0."""

import atexit
import socket
from contextlib import ExitStack, suppress

# Below the ports that the system hands out by itself, to a connection or a listener in any process, at any moment.
_RESERVABLE = range(20_000, 32_768)


def reserved_port():
    """A TCP port that stays free for this process until it ends, however late or often its server starts."""
    for port in _RESERVABLE:
        with suppress(OSError), ExitStack() as stack:
            # Holding the UDP port of the same number keeps other test processes off it.
            claim = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
            atexit.register(stack.pop_all().close)
            return port
    raise OSError(f"no port is free from {_RESERVABLE[0]} to {_RESERVABLE[-1]}")


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
