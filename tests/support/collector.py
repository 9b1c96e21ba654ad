"""Collectors for tests. Import the fixtures that a test module needs.

`served`: a real `tracegrade serve` on free ports, one for the module. `serve(...)` starts one with other flags.
`local`: an empty collector in this process with a fake clock; nothing is scored until `local.advance(seconds)`.

With TRACEGRADE_TEST_CLICKHOUSE=http://USER:PASSWORD@HOST:PORT they store on that server, in databases named
`tracegrade_test_*` that are dropped at the end; TRACEGRADE_TEST_CLUSTER adds `--cluster`.
`make test-clickhouse` sets both, for endpoints that it starts.
"""

import atexit
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import httpx
import pytest

from tests.support.clickhouse import run_on
from tests.support.command import TRACEGRADE
from tracegrade_scorers.config.collector import Retention
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.reading.otlp.protobuf import request_from_logs, request_from_spans

PROTOBUF = {"Content-Type": "application/x-protobuf"}
START = 1_800_000_000.0
SERVER = os.environ.get("TRACEGRADE_TEST_CLICKHOUSE", "").rstrip("/")
CLUSTER = os.environ.get("TRACEGRADE_TEST_CLUSTER") or None
embedded_only = pytest.mark.skipif(bool(SERVER), reason="about the embedded engine")
own_endpoint = pytest.mark.skipif(
    bool(SERVER), reason="starts a ClickHouse of its own, and runs only in the pass on the embedded engine"
)


@cache
def database_on(server, folder):
    """The same folder gives the same database, as it gives the same embedded store."""
    name = f"tracegrade_test_{uuid.uuid4().hex[:12]}"
    if server == SERVER:
        everywhere = f" ON CLUSTER '{CLUSTER}'" if CLUSTER else ""
        for each in (name, f"{name}_otel"):
            atexit.register(run_on, server, f"DROP DATABASE IF EXISTS {each}{everywhere}")
    return f"{server}/{name}"


class Handle:
    def __init__(self, url, grpc_url):
        self.url, self.grpc_url = url, grpc_url
        self.grpc_target = grpc_url.partition("://")[2]
        self.http = httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False)

    def post(self, body, path="/v1/traces", **headers):
        return self.http.post(path, content=body, headers={**PROTOBUF, **headers})

    def send(self, spans=(), logs=()):
        for path, request in (("/v1/logs", request_from_logs(logs)), ("/v1/traces", request_from_spans(spans))):
            if body := request.SerializeToString():
                assert self.post(body, path).raise_for_status().content == b""

    def sql(self, query):
        """Rows as lists."""
        reply = self.http.post("/sql", content=query, params={"default_format": "JSONCompact"})
        assert reply.status_code == 200, reply.text
        return reply.json()["data"]

    def value(self, query):
        return self.sql(query)[0][0]

    def get(self, path, /, **parameters):
        return self.http.get(path, params=parameters).raise_for_status().json()

    def record(self, trace_id):
        reply = self.http.get(f"/api/runs/{trace_id}")
        return None if reply.status_code == 404 else reply.raise_for_status().json()

    def metric(self, name):
        found = re.search(rf"^tracegrade_{re.escape(name)} (\S+)$", self.http.get("/metrics").text, re.MULTILINE)
        return float(found[1]) if found else 0

    def wait_until_scored(self, seconds=90):
        deadline = time.monotonic() + seconds
        while self.get("/api/status")["settling"]:
            assert time.monotonic() < deadline, "scoring did not finish"
            time.sleep(0.1)


@contextmanager
def serve(folder, *flags, env=None):
    """Later flags win. The handle has `.process`, `.log` (the path of its stderr), and `.database_name`."""
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "serve.log"
    command = [TRACEGRADE, "serve", "--data", folder / "data", "--http-port", 0, "--grpc-port", 0, "--settle", 0.2]
    if SERVER:
        command += ["--clickhouse", database_on(SERVER, folder / "data"), *(["--cluster", CLUSTER] if CLUSTER else [])]
    with log.open("w") as stderr:
        process = subprocess.Popen(
            [*map(str, command), *map(str, flags)], stderr=stderr, cwd=folder, env={**os.environ, **(env or {})}
        )
    try:
        deadline = time.monotonic() + 90
        while not (ready := re.search(r"HTTP: (\S+)\s+gRPC: (\S+)\s", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        handle = Handle(*ready.groups())
        handle.process, handle.log = process, log
        handle.database_name = database_on(SERVER, folder / "data").rpartition("/")[2] if SERVER else "tracegrade"
        with closing(handle.http):
            yield handle
    finally:
        process.send_signal(signal.SIGTERM)
        try:
            process.wait(40)
        finally:
            process.kill()


class Local(Handle):
    def __init__(self, collector, clock):
        super().__init__(collector.url, collector.grpc_url or "")
        self.collector, self.clock = collector, clock
        self.database = collector.state.database
        self.restart_scoring()

    def restart_scoring(self, config=None, added=None, **settings):
        """A new loop that knows only what is in the store, with another config, extensions or settings if given."""
        from tracegrade_collector.pipeline.loop import ScoringLoop
        from tracegrade_collector.pipeline.wiring import extensions
        from tracegrade_collector.store.context import Context

        state = self.collector.state
        self.context = Context(self.database, replace(state.settings, **settings), config or state.config, self.clock)
        self.extensions = added or extensions(self.context)
        self.loop = ScoringLoop(self.context, self.extensions)

    def advance(self, seconds=11):
        """Move the clock on, and score all that is then due."""
        self.clock.now += seconds
        stamps = self.collector.stamps  # no other process writes, so nothing is yet to become visible
        while self.loop.step(stamps.horizon() + stamps.visibility_ms):
            pass
        self.collector.state.metrics.progress = self.loop.progress

    def run_jobs(self):
        for job in self.extensions.jobs:
            job.run()


class FakeClock:
    def __init__(self, now=START):
        self.now = now

    def __call__(self):
        return self.now


@contextmanager
def in_process(folder, config=None, clock=None, *, from_copy=True, **settings):
    """Only one at a time: a process can have one embedded engine open."""
    from tracegrade_collector.common.settings import Settings
    from tracegrade_collector.server.startup import Collector

    clock = clock or FakeClock()
    if SERVER:
        settings = {"clickhouse": database_on(SERVER, folder), "cluster": CLUSTER, **settings}
    settings = Settings(data=folder, http_port=0, grpc_port=0, **settings)
    config = config or Config()
    if "retention" not in config.collector.model_fields_set:  # rows expire by the real clock, not the fake one
        forever = Retention(spans_days="forever", runs_days="forever")
        config = config.model_copy(update={"collector": config.collector.model_copy(update={"retention": forever})})
        if from_copy and not (settings.clickhouse or any(folder.glob("*"))):
            shutil.copytree(_empty_store(), folder, symlinks=True, dirs_exist_ok=True)
    with Collector(settings, config, scoring=False, clock=clock) as collector:
        handle = Local(collector, clock)
        with closing(handle.http):
            yield handle


@cache
def _empty_store():
    """Copying it is much quicker than running the migrations for every test."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with in_process(folder, from_copy=False):
        return folder


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("served")) as handle:
        yield handle


@pytest.fixture
def local(tmp_path):
    with in_process(tmp_path / "data") as handle:
        yield handle
        handle.extensions.resources.close()
