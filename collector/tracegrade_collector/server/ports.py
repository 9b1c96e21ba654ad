"""Takes a port, or says why not."""

import errno
import socket

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.common.settings import Settings


def bind(settings: Settings, port: int, flag: str) -> socket.socket:
    host = settings.host
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda a: a[0])
        settings.check_exposure(str(address[0]))
        return socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise TracegradeError(f"port {port} is already in use. Stop what is using it, or give {flag}") from error
        raise TracegradeError(f"cannot listen on {host}:{port}: {getattr(error, 'strerror', error)}") from error


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
