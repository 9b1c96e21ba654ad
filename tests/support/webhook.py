"""A loopback server that stands for the webhook of alerts."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def webhook():
    """`.bodies` is what it took, and `.status` what it answers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), server.status
            (server.bodies if status == 200 else server.refused).append(body)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.bodies, server.refused = 200, [], []
        server.url = f"http://127.0.0.1:{server.server_port}/services/hush-hush"
        server.told = lambda: [(body["alert"]["state"], body["alert"]["name"]) for body in server.bodies]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
