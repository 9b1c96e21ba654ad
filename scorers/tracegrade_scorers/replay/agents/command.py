"""An agent that is a command, in any language: JSON on its stdin, the answer on its stdout."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.interception import ENVIRONMENT_STUBS_URL, ENVIRONMENT_SWITCH
from tracegrade._shared.known_signs import ENVIRONMENT_SIGNS, signs_for_agent
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.replay.agents.base import AgentFailed, AgentRequest
from tracegrade_scorers.replay.agents.http_answers import answer_in
from tracegrade_scorers.replay.agents.receiver import Receiver
from tracegrade_scorers.time_limit import TimedOut

_CANNOT_RUN = (126, 127, 9009)  # what shells say of a program that is missing or not executable


class CommandAgent:
    def __init__(self, command: str, listen: str | None, answer_path: str | None) -> None:
        if not command.strip():
            raise TracegradeError("give the command after 'cmd:', as in --agent 'cmd:node agent.mjs'")
        self._command = command
        self._answer_path = answer_path
        self._receiver = Receiver(listen or "0")
        self._running: set[subprocess.Popen[bytes]] = set()
        self._has_traced = False

    def ask(self, request: AgentRequest, timeout: float) -> str:
        pipe = subprocess.PIPE
        environment = _environment(request, self._receiver.expect(request))
        process = subprocess.Popen(
            self._command, shell=True, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
        )
        self._running.add(process)
        with process:
            try:
                output, errors = process.communicate(json.dumps(request.fields).encode() + b"\n", timeout)
            except subprocess.TimeoutExpired:
                _kill(process)
                raise TimedOut(timeout) from None
            finally:
                self._running.discard(process)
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
        | {ENVIRONMENT_SWITCH: "1", ENVIRONMENT_STUBS_URL: f"{run_url}/stubs", ENVIRONMENT_SIGNS: signs_for_agent()}
    )


def _kill(process: subprocess.Popen[bytes]) -> None:
    """With all that it started."""
    with suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        else:
            os.killpg(process.pid, signal.SIGKILL)
