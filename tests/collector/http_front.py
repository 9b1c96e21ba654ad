"""ClickHouse's HTTP interface in front of the embedded engine, to stand in for a server.

    python -m tests.collector.http_front FOLDER [PORT]

It has a cluster, `one`, whose only shard is itself, so Distributed tables are real. The embedded engine can neither
replicate nor run ON CLUSTER: such statements are parsed whole, and then run without those parts.
"""

import re
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

CLUSTER = "one"
# The engine takes a replica with its own `tcp_port` for itself, and never opens or calls that port.
_CONFIG = f"""<clickhouse><tcp_port>{{0}}</tcp_port><remote_servers><{CLUSTER}><shard><replica>
<host>127.0.0.1</host><port>{{0}}</port></replica></shard></{CLUSTER}></remote_servers></clickhouse>"""


@contextmanager
def http_front(folder, port=0):
    """A process of its own. Yields its `url` and `process`."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, __file__, str(folder), str(port)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, "the front did not start"
            yield SimpleNamespace(url=url, process=process)
        finally:
            process.kill()


def _serve(folder, port):
    import chdb
    from clickhouse_connect.driver._backend.chdb_backend import CHDB_TRANSPORT_SETTINGS

    from tracegrade_collector.store.engine.database import literal

    address = f"{folder / 'engine'}?config-file={folder / 'config.xml'}"

    def run(parameters, body):
        if "query" in parameters:
            body = parameters.pop("query").encode() + b"\n" + body
        ignored = {*CHDB_TRANSPORT_SETTINGS, "prefer_localhost_replica"}
        settings = {key: value for key, value in parameters.items() if key not in ignored}
        with closing(chdb.connect(address)) as connection, tempfile.NamedTemporaryFile(dir=folder) as file:
            if "database" in parameters:
                connection.query(f"USE {parameters['database']}")
            if settings:
                connection.query("SET " + ", ".join(f"{key} = {literal(value)}" for key, value in settings.items()))
            if insert := re.match(rb"(INSERT INTO \S+) +FORMAT (\w+)\n", body):
                file.write(body[insert.end() :])
                file.flush()
                body = b"%s FROM INFILE '%s' FORMAT %s" % (insert[1], file.name.encode(), insert[2])
            sql = body.decode()
            if sql.startswith(("CREATE", "ALTER")) and " ON CLUSTER " in sql:
                connection.query(f"SELECT formatQuery({literal(sql)})")
                sql = sql.replace(f" ON CLUSTER '{CLUSTER}'", "")
                sql = re.sub(r"Replicated(\w+)\('[^']+', '\{replica\}'(?:, )?", r"\1(", sql)
            return connection.query(sql, "TabSeparated").bytes() or b""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            size = int(self.headers["Content-Length"])
            if len(body := self.rfile.read(size)) < size:
                return  # the collector was killed
            try:
                status, output = 200, run(dict(parse_qsl(urlsplit(self.path).query)), body)
            except RuntimeError as error:
                status, output = 500, str(error).encode()
            with suppress(ConnectionError):
                self.send_response(status)
                if status == 500:
                    self.send_header("X-ClickHouse-Exception-Code", re.search(rb"\d+", output)[0].decode())
                self.send_header("Content-Length", str(len(output)))
                self.end_headers()
                self.wfile.write(output)

        def log_message(self, *_):
            pass

    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        (folder / "config.xml").write_text(_CONFIG.format(server.server_port))
        with closing(chdb.connect(address)):
            print(f"http://127.0.0.1:{server.server_port}", flush=True)
            server.serve_forever()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 0)
