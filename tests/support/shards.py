"""Two real ClickHouse shards behind real Distributed tables.

The endpoint has no Keeper, so it can neither queue ON CLUSTER statements nor replicate. A relay in front of the first
node stands in for that queue, and for nothing else. Every request goes to that node unchanged. When the node has
parsed and authorised a statement and answers that distributed DDL is disabled, the relay runs the statement on each
node as the same user, without ON CLUSTER and with the unreplicated form of its table engine.
"""

import re
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.clickhouse import Endpoint, Ports, clickhouse_node

CLUSTER = "two"
_NO_DISTRIBUTED_DDL = b"Replicated DDL queries are disabled"
_FRAMING = {"connection", "keep-alive", "transfer-encoding", "content-length"}


@contextmanager
def two_shards(folder, **options):
    """`options` are those of `clickhouse_node`."""
    ports = [Ports(), Ports()]
    replicas = (f"<replica><host>127.0.0.1</host><port>{each.tcp}</port></replica>" for each in ports)
    shards = "".join(f"<shard><internal_replication>true</internal_replication>{each}</shard>" for each in replicas)
    # With a secret, a query runs on the other shard as its own user, so that user's grants and profile apply there.
    cluster = f"<remote_servers><{CLUSTER}><secret>shared</secret>{shards}</{CLUSTER}></remote_servers>"
    with ExitStack() as stack:
        nodes = []
        for number, each in enumerate(ports, 1):
            config = f"{cluster}<macros><shard>{number}</shard><replica>only</replica></macros>"
            nodes.append(stack.enter_context(clickhouse_node(folder / f"shard{number}", each, config, **options)))
        relay = stack.enter_context(_Relay(nodes))
        threading.Thread(target=relay.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(relay.shutdown)
        yield Endpoint(f"http://127.0.0.1:{relay.server_port}", CLUSTER, [node.url for node in nodes])


def _for_one_node(statement):
    statement = statement.replace(f" ON CLUSTER '{CLUSTER}'".encode(), b"", 1)
    return re.sub(rb"ENGINE = Replicated(\w+)\('[^']+', '\{replica\}'(?:, )?", rb"ENGINE = \1(", statement, count=1)


class _Relay(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, nodes):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.nodes = nodes
        self.ddl_queue = threading.Lock()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(size)) < size:
            return  # the collector was killed
        reply, output = self._forward(self.server.nodes[0], body)
        if reply.status != 200 and _NO_DISTRIBUTED_DDL in output:
            with self.server.ddl_queue:
                replies = [self._forward(node, _for_one_node(body)) for node in self.server.nodes]
            reply, output = max(replies, key=lambda each: each[0].status)
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in _FRAMING:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(output)))
        self.end_headers()
        self.wfile.write(output)

    def handle(self):
        with suppress(ConnectionError):  # when one side has gone, the other sees its connection close
            super().handle()

    def _forward(self, node, body):
        headers = {name.lower(): value for name, value in self.headers.items() if name.lower() not in _FRAMING}
        with closing(HTTPConnection("127.0.0.1", node.ports.http)) as connection:
            connection.request("POST", self.path, body, headers | {"accept-encoding": "identity"})
            reply = connection.getresponse()
            return reply, reply.read()
