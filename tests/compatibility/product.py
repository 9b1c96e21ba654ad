"""Drives the product as a user does, through its command and HTTP.

Nothing here imports the product, so the same code runs against a past release and against today's.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx

from tests.support.command import TRACEGRADE
from tests.support.model_server import ModelServer, Reply

HERE = Path(__file__).parent
RELEASES = sorted(path for path in (HERE / "releases").iterdir() if path.is_dir())
FIRST_RELEASE = HERE / "releases" / "2eb53e6"
VIEWS = ("runs", "tasks", "steps", "task_steps", "scores", "evals", "skipped_traces", "otel_traces", "otel_logs")
LATER_VIEWS = ("charges", "reviews")  # the first release did not have these
EVAL = ("eval", "golden", "--agent", "agent.py:agent", "--iterations", 2, "--json")


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"timed out at line {condition.__code__.co_firstlineno}"
        time.sleep(0.1)
    return found


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


class Workspace:
    """A user's folder. With `now`, the clock of its processes starts at that time."""

    def __init__(self, folder, now=None):
        self.folder = folder
        self.clock_shift = round(now - time.time()) if now else 0
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("TRACEGRADE_", "OTEL_"))}
        self.env |= {"PYTHONPATH": str(HERE / "startup"), "TEST_CLOCK_SHIFT_SECONDS": str(self.clock_shift)}

    def now(self):
        return time.time() + self.clock_shift

    def run(self, *arguments, program=TRACEGRADE, exit_codes=(0,), env=None):
        command = [program, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.folder, env=self.env | (env or {}), capture_output=True, encoding="utf-8", timeout=150
        )
        assert done.returncode in exit_codes, done.stdout[-2000:] + done.stderr
        return done.stdout

    def talk(self, collector, version, *arguments):
        """Runs the project's traffic.py, which says what the arguments are."""
        resource = f"service.version={version},deployment.environment.name=production"
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_RESOURCE_ATTRIBUTES": resource}
        self.run("traffic.py", *arguments, program=sys.executable, env=env)

    @contextmanager
    def serve(self, *flags):
        log = self.folder / "serve.log"
        command = [TRACEGRADE, "serve", "--data", "data", "--http-port", "0", "--grpc-port", "0", "--settle", "0.2"]
        with log.open("w") as stderr:
            process = subprocess.Popen([*command, *flags], stderr=stderr, cwd=self.folder, env=self.env)
        try:
            wait_for(lambda: process.poll() is not None or "gRPC: " in log.read_text())
            assert process.poll() is None, log.read_text()
            with Collector(re.search(r"HTTP: (\S+)", log.read_text())[1]) as collector:
                yield collector
        finally:
            process.terminate()
            try:
                process.wait(40)
            finally:
                process.kill()


class Collector(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=60, trust_env=False)
        self.url = url

    def json(self, path, body=None):
        reply = self.get(path) if body is None else self.post(path, json=body)
        assert reply.is_success, f"{path}: {reply.text}"
        return reply.json()

    def rows(self, query):
        reply = self.post("/sql", content=query, params={"default_format": "JSONEachRow"})
        assert reply.is_success, reply.text
        return json_lines(reply.text)

    def wait_until_scored(self):
        pending = "SELECT 1 FROM scores WHERE status = 'pending'"
        wait_for(lambda: not self.json("/api/status")["settling"] and not self.rows(pending))


def _judge_or_user(request):
    if "You play a person" not in json.dumps(request):
        return Reply('{"reason": "It is polite.", "verdict": "pass"}')
    return Reply("###DONE###" if "Done: Find" in json.dumps(request) else "Find Niebla")


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def project(release, folder, now=None):
    """A copy of the release's project, with a judge and a webhook on loopback."""
    shutil.copytree(release / "project", folder, dirs_exist_ok=True)
    workspace = Workspace(folder, now)
    with ModelServer(_judge_or_user) as judge, HTTPServer(("127.0.0.1", 0), _Webhook) as webhook:
        webhook.posts = workspace.webhook_posts = []
        threading.Thread(target=webhook.serve_forever, args=(0.01,), daemon=True).start()
        webhook_url = f"http://127.0.0.1:{webhook.server_port}/"
        config = folder / "tracegrade.toml"
        text = config.read_text().replace('"JUDGE_URL"', f'"{judge.url}/v1"')
        config.write_text(text.replace('"WEBHOOK_URL"', f'"{webhook_url}"'))
        workspace.env |= {
            "LIBRARY_JUDGE_KEY": "test",
            "LIBRARY_WEBHOOK": webhook_url,
            "TRACEGRADE_MASK_KEY": "a key for tests only",
        }
        try:
            yield workspace
        finally:
            webhook.shutdown()
