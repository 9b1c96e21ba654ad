"""The real OpenTelemetry Collector, on loopback ports of its own."""

import os
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.go_clients import go_program
from tests.support.ports import listens, reserved_port

DEPLOYED = Path(__file__).parents[2] / "deploy" / "otel-collector.yaml"


@dataclass(frozen=True)
class Otelcol:
    process: subprocess.Popen
    http: str  # HOST:PORT
    grpc: str
    log: Path


def deployed_config():
    return yaml.safe_load(DEPLOYED.read_text())


def to_clickhouse(endpoint, **options):
    """The deployed receiver, and the contrib exporter, which fills `otel.otel_traces`."""
    return {
        "receivers": deployed_config()["receivers"],
        "exporters": {"clickhouse": {"endpoint": endpoint, "database": "otel", "username": "default", **options}},
        "service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["clickhouse"]}}},
    }


@contextmanager
def otelcol(folder, config, env=None):
    """Only the ports, the queue's folder and its own metrics differ from `config`. The queue outlasts the process."""
    program, ports = go_program("otelcol"), {"http": reserved_port(), "grpc": reserved_port()}
    addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    ours = {
        "receivers": {"otlp": {"protocols": {name: {"endpoint": at} for name, at in addresses.items()}}},
        "service": {"telemetry": {"metrics": {"level": "none", "readers": []}}},
    }
    if "extensions" in config:
        ours["extensions"] = {"file_storage": {"directory": str(folder / "queue")}}
    folder.mkdir(parents=True, exist_ok=True)
    command, log = [program], folder / "otelcol.log"
    for name, settings in (("config.yaml", config), ("overrides.yaml", ours)):
        (folder / name).write_text(yaml.safe_dump(settings))
        command += ["--config", folder / name]
    with (
        log.open("w") as output,
        subprocess.Popen(command, env={**os.environ, **(env or {})}, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + 60
            while not all(map(listens, ports.values())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield Otelcol(process, addresses["http"], addresses["grpc"], log)
        finally:
            process.kill()
