"""Microseconds that one traced tool call costs its caller, and the same for a bare span, in turns.

Every library gets a batch processor whose exporter discards. Only the calling thread's CPU time counts.
"""

import json
import statistics
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

ARGUMENTS = {"region": "Madrid", "activity": "consultoria"}
RESULT = {"form_id": "036-0001", "status": "generated"}


class Discard(SpanExporter):
    def export(self, spans):
        return SpanExportResult.SUCCESS


class Sink(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def generate_form(region: str, activity: str) -> dict:
    """Generates the form."""
    return RESULT


def discarding_provider():
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Discard()))
    return provider


def traced_by(library):
    sink = HTTPServer(("127.0.0.1", 0), Sink)
    Thread(target=sink.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{sink.server_port}"
    if library == "openllmetry":
        from traceloop.sdk import Traceloop, decorators

        Traceloop.init(api_endpoint=url, exporter=Discard(), telemetry_enabled=False)
        return decorators.tool()(generate_form)
    if library == "openinference":
        from openinference.instrumentation import OITracer, TraceConfig

        return OITracer(discarding_provider().get_tracer("probe"), TraceConfig()).tool(generate_form)
    if library == "langfuse":
        import langfuse

        langfuse.Langfuse(public_key="public", secret_key="secret", base_url=url, span_exporter=Discard())
        return langfuse.observe(as_type="tool")(generate_form)
    import tracegrade

    tracegrade.init(endpoint=url, mask="pii")
    return tracegrade.tool(generate_form)


def bare_span():
    tracer = discarding_provider().get_tracer("probe")
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "generate_form",
        "gen_ai.tool.call.arguments": json.dumps(ARGUMENTS),
        "gen_ai.tool.call.result": json.dumps(RESULT),
    }

    def call(**arguments):
        with tracer.start_as_current_span("execute_tool generate_form", attributes=attributes):
            return generate_form(**arguments)

    return call


def microseconds(function, calls=400):
    started = time.thread_time()
    for _ in range(calls):
        function(**ARGUMENTS)
    spent = time.thread_time() - started

    time.sleep(0.1)  # for the exporting thread to catch up
    return spent / calls * 1e6


functions = traced_by(sys.argv[1]), bare_span()
rounds = [[microseconds(function) for function in functions] for _ in range(25)]
print(*map(statistics.median, zip(*rounds, strict=True)))
