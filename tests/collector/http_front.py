"""ClickHouse's HTTP interface in front of the embedded engine, to stand in for a server."""

import re
import tempfile
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb
from clickhouse_connect.driver._backend.chdb_backend import CHDB_TRANSPORT_SETTINGS

from tracegrade_collector.store.database import literal


def _run(folder, parameters, body):
    if "query" in parameters:
        body = parameters.pop("query").encode() + b"\n" + body
    settings = {key: value for key, value in parameters.items() if key not in CHDB_TRANSPORT_SETTINGS}
    with closing(chdb.connect(str(folder / "engine"))) as connection, tempfile.NamedTemporaryFile(dir=folder) as file:
        if "database" in parameters:
            connection.query(f"USE {parameters['database']}")
        if settings:
            connection.query("SET " + ", ".join(f"{key} = {literal(value)}" for key, value in settings.items()))
        if insert := re.match(rb"(INSERT INTO \S+) +FORMAT (\w+)\n", body):
            file.write(body[insert.end() :])
            file.flush()
            body = b"%s FROM INFILE '%s' FORMAT %s" % (insert[1], file.name.encode(), insert[2])
        return connection.query(body.decode(), "TabSeparated").bytes() or b""


@contextmanager
def http_front(folder):
    """Yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            parameters = dict(parse_qsl(urlsplit(self.path).query))
            try:
                status, output = 200, _run(folder, parameters, self.rfile.read(int(self.headers["Content-Length"])))
            except RuntimeError as error:
                status, output = 500, str(error).encode()
            self.send_response(status)
            if status == 500:
                self.send_header("X-ClickHouse-Exception-Code", re.search(rb"\d+", output)[0].decode())
            self.send_header("Content-Length", str(len(output)))
            self.end_headers()
            self.wfile.write(output)

        def log_message(self, *_):
            pass

    with closing(chdb.connect(str(folder / "engine"))), ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
