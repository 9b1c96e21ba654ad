"""The demo's collector. It is a process of its own, as in real use: the demo's process is instrumented as an agent."""

import re
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.common.settings import Settings
from tracegrade_collector.demo.agent import SUITE


@contextmanager
def own_collector(grpc_port: int | None, http_port: int | None) -> Iterator[str]:
    """Yields its address. Without a port it takes the usual one, or a free one if that is in use."""
    flags = {
        "--grpc-port": _unless_taken(Settings.grpc_port) if grpc_port is None else grpc_port,
        "--http-port": _unless_taken(Settings.http_port) if http_port is None else http_port,
        "--settle": 1,
        "--suite": SUITE,
        "--config": SUITE.with_name("rules.toml"),
    }
    command = [sys.executable, "-P", "-m", "tracegrade", "serve", *(f"{flag}={value}" for flag, value in flags.items())]
    with (
        tempfile.TemporaryDirectory(prefix="tracegrade-demo-") as folder,
        subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, encoding="utf-8", errors="replace") as process,
    ):
        assert process.stderr
        try:
            said = ""
            while not (ready := re.search(r"^Ready\. HTTP: (\S+)", said, re.MULTILINE)):
                if not (line := process.stderr.readline()):
                    raise TracegradeError(said.strip().removeprefix("tracegrade: ") or "the collector did not start")
                said += line
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield ready[1]
        finally:
            process.terminate()
            process.wait()


def _unless_taken(port: int) -> int:
    try:
        socket.create_server((Settings.host, port)).close()
    except OSError:
        return 0
    return port
