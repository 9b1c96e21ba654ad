"""A real ClickHouse endpoint on loopback, with HTTP, the native protocol, users, grants and settings profiles.

It is the engine library from chDB's npm package, which `make clickhouse` fetches, run as clickhouse-local with its
listeners started. chDB's Python package cannot do this, as it refuses to listen.
"""

import ctypes
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import pytest

from tests.support.captures import REPOSITORY
from tests.support.ports import listens, reserved_port

PACKAGE, VERSION = "@chdb/lib-linux-x64-gnu", "26.7.3-stable.1"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
LIBRARY = _CACHE / "tracegrade" / f"libchdb-{VERSION}.so"
MISSING = "needs a ClickHouse endpoint: run `make clickhouse` (Linux on x86-64, with npm)"
TIME_ZONE = "Asia/Kathmandu"  # 5:45 ahead, so code that assumes UTC or whole hours shows it
GRAFANA_PASSWORD = "for-grafana"
DEPLOY = REPOSITORY / "deploy" / "clickhouse"

_CONFIG = """<clickhouse>
    <timezone>{time_zone}</timezone>
    <users_config>{folder}/users.xml</users_config>
    <format_schema_path>{folder}/schemas/</format_schema_path>
    <access_control_improvements>
        <on_cluster_queries_require_cluster_grant>true</on_cluster_queries_require_cluster_grant>
        <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
        <select_from_information_schema_requires_grant>true</select_from_information_schema_requires_grant>
        <settings_constraints_replace_previous>true</settings_constraints_replace_previous>
        <table_engines_require_grant>{engines}</table_engines_require_grant>
    </access_control_improvements>
    {more}
</clickhouse>"""
_USERS = """<clickhouse>
    <profiles><default/></profiles>
    <quotas><default/></quotas>
    <users><default>
        <password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>
        <access_management>1</access_management>
    </default></users>
</clickhouse>"""
_LISTEN = """SYSTEM START LISTEN HTTP; SYSTEM START LISTEN TCP;
    SELECT sleep(86400) SETTINGS function_sleep_max_microseconds_per_block = 0"""


@dataclass(frozen=True)
class Ports:
    http: int = field(default_factory=reserved_port)
    tcp: int = field(default_factory=reserved_port)


@dataclass(frozen=True)
class Node:
    ports: Ports
    process: subprocess.Popen

    @property
    def url(self):
        return f"http://127.0.0.1:{self.ports.http}"


@dataclass(frozen=True)
class Endpoint:
    url: str
    cluster: str | None
    nodes: list[str] = field(default_factory=list)  # the address of each shard, if the tests started them


@contextmanager
def clickhouse_node(folder, ports=None, more_config="", *, users=(), engines_need_grants=False):
    """A server in a process of its own. Starting it on the same folder again finds the same data.

    `users` are pieces of XML with more profiles and users, which can only be given at the start.
    Without the library, the test is skipped.
    """
    if not LIBRARY.exists():
        pytest.skip(MISSING)
    ports = ports or Ports()
    (folder / "users.d").mkdir(parents=True, exist_ok=True)
    config = _CONFIG.format(time_zone=TIME_ZONE, folder=folder, engines=int(engines_need_grants), more=more_config)
    (folder / "config.xml").write_text(config)
    for number, xml in enumerate(users):
        (folder / "users.d" / f"{number}.xml").write_text(f"<clickhouse>{xml}</clickhouse>")
    (folder / "users.xml").write_text(_USERS)
    shutil.copy(DEPLOY / "grafana-user.xml", folder / "users.d")
    flags = {"config-file": folder / "config.xml", "path": folder / "data", "listen_host": "127.0.0.1"}
    flags |= {"http_port": ports.http, "tcp_port": ports.tcp, "query": _LISTEN}
    command = [sys.executable, "-P", "-m", __name__, "run", *(f"--{name}={value}" for name, value in flags.items())]
    env = {
        **os.environ,
        "PYTHONPATH": str(REPOSITORY),
        "TZ": TIME_ZONE,
        "CLICKHOUSE_GRAFANA_PASSWORD": GRAFANA_PASSWORD,
    }
    log = folder / "log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=output, stderr=output) as process,
    ):
        try:
            node, deadline = Node(ports, process), time.monotonic() + 90
            while not listens(ports.tcp):  # this listener starts last
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield node
        finally:
            process.kill()  # it does not stop promptly on SIGTERM


@contextmanager
def one_server(folder, **options):
    """`options` are those of `clickhouse_node`."""
    with clickhouse_node(folder, **options) as node:
        yield Endpoint(node.url, None, [node.url])


def run_on(server, statement):
    reply = httpx.post(httpx.URL(server).copy_with(path="/"), content=statement, timeout=120, trust_env=False)
    assert reply.status_code == 200, reply.text
    return reply.text


def _fetch():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("The ClickHouse library for the tests runs only on Linux on x86-64.")
    if not LIBRARY.exists() and not shutil.which("npm"):
        sys.exit("The ClickHouse library for the tests is fetched with npm. Install npm first.")
    if not LIBRARY.exists():
        LIBRARY.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=LIBRARY.parent) as folder:
            subprocess.run(["npm", "pack", "--silent", f"{PACKAGE}@{VERSION}"], cwd=folder, check=True)
            partial = Path(folder, "library")
            with tarfile.open(next(Path(folder).glob("*.tgz"))) as package, partial.open("wb") as file:
                shutil.copyfileobj(package.extractfile("package/libchdb.so"), file)
            partial.rename(LIBRARY)
    print(f"The ClickHouse library for the tests is {LIBRARY}")


def _run(arguments):
    def exit_with_parent(pipe):
        os.read(pipe, 1)
        os._exit(0)

    threading.Thread(target=exit_with_parent, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # the engine would take the pipe for input data
    library = ctypes.CDLL(str(LIBRARY))
    library.chdb_query_cmdline.restype = ctypes.c_void_p
    library.chdb_result_error.argtypes, library.chdb_result_error.restype = [ctypes.c_void_p], ctypes.c_char_p
    argv = [b"clickhouse", *map(os.fsencode, arguments)]
    result = library.chdb_query_cmdline(len(argv), (ctypes.c_char_p * len(argv))(*argv))
    sys.exit(f"ClickHouse stopped: {library.chdb_result_error(result)}")


if __name__ == "__main__":
    _fetch() if sys.argv[1] == "fetch" else _run(sys.argv[2:])
