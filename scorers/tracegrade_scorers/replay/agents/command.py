"""An agent that is a command, in any language: JSON on its stdin, the answer on its stdout."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.interception import ENVIRONMENT_STUBS_URL
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.replay.agents.base import MAX_ANSWER_SIZE, AgentFailed, AgentRequest
from tracegrade_scorers.replay.agents.http_answers import answer_in
from tracegrade_scorers.replay.agents.receiver import Receiver
from tracegrade_scorers.time_limit import TimedOut

_CANNOT_RUN = (126, 127, 9009)  # what shells say of a program that is missing or not executable
_COMPLAINT_BYTES = 4096
_POLL_SECONDS = 0.02


class CommandAgent:
    def __init__(self, command: str, listen: str | None, answer_path: str | None, variables: dict[str, str]) -> None:
        if not command.strip():
            raise TracegradeError("give the command after 'cmd:', as in --agent 'cmd:node agent.mjs'")
        self._command = command
        self._answer_path = answer_path
        self._variables = variables
        self._receiver = Receiver(listen or "0")
        self._running: set[subprocess.Popen[bytes]] = set()
        self._has_traced = False

    def ask(self, request: AgentRequest, timeout: float) -> str:
        environment = _environment(request, self._receiver.expect(request)) | self._variables
        # Files, not pipes: a helper process that the command leaves behind would hold a pipe open.
        with TemporaryFile() as given, TemporaryFile("a+b") as stdout, TemporaryFile("a+b") as stderr:
            given.write(json.dumps(request.fields).encode() + b"\n")
            given.seek(0)
            process = subprocess.Popen(
                self._command,
                shell=True,
                stdin=given,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                start_new_session=True,
            )
            self._running.add(process)
            try:
                _wait(process, stdout, stderr, timeout)
            finally:
                _kill(process)
                process.wait()
                self._running.discard(process)
            output, errors = _tail(stdout, MAX_ANSWER_SIZE), _tail(stderr, _COMPLAINT_BYTES)
        complaint = " | ".join(errors.decode(errors="replace").strip().splitlines()[-3:])[-400:]
        if process.returncode in _CANNOT_RUN:
            raise TracegradeError(f"cmd:{self._command} cannot be run: {complaint}")
        if process.returncode:
            raise AgentFailed(f"exit code {process.returncode}: {complaint}")
        return answer_in(output.decode("utf-8-sig", "replace").strip(), self._answer_path)

    def trace_of(self, request: AgentRequest, answered: bool) -> Trace:
        trace = self._receiver.inboxes.pop(request.trace_id).trace
        self._has_traced = self._has_traced or bool(trace.spans)
        return trace

    def notes(self, has_conversations: bool) -> Iterator[str]:
        if not self._has_traced:
            yield "The command sent no span, so no tool call was seen. For Python, use 'cmd:tracegrade run -- COMMAND'."

    def why_unsent(self, field: str) -> str | None:
        return None

    def close(self) -> None:
        for process in list(self._running):
            _kill(process)
        self._receiver.close()


def _environment(request: AgentRequest, run_url: str) -> dict[str, str]:
    """Whatever would send the spans elsewhere, or sample them, is left out."""
    elsewhere = ("OTEL_EXPORTER_OTLP_", "OTEL_TRACES_", "OTEL_SDK_DISABLED", "TRACEGRADE_INGEST_TOKEN")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(elsewhere)}
    return (
        inherited
        | {name.upper(): value for name, value in request.propagation.items()}
        | {"OTEL_EXPORTER_OTLP_ENDPOINT": run_url, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
        | {ENVIRONMENT_STUBS_URL: f"{run_url}/stubs"}
    )


def _wait(process: subprocess.Popen[bytes], stdout: IO[bytes], stderr: IO[bytes], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
        if _size(stdout) > MAX_ANSWER_SIZE:
            raise AgentFailed(f"the command printed more than the limit of {MAX_ANSWER_SIZE // 2**20} MiB")
        if process.returncode is not None:
            return
        if _size(stderr) > MAX_ANSWER_SIZE:
            os.ftruncate(stderr.fileno(), 0)  # only the last lines of a log are ever shown
        if time.monotonic() > deadline:
            raise TimedOut(timeout)


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _tail(file: IO[bytes], size: int) -> bytes:
    file.seek(max(0, _size(file) - size))
    return file.read(size)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Kills its whole process group."""
    with suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        else:
            os.killpg(process.pid, signal.SIGKILL)
