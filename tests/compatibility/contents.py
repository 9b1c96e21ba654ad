"""What goes into a store for these tests, and the questions that read it back."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from tests.compatibility.product import VIEWS, wait_for

VISITS = [
    ("1.0", "north", "ines", "visit-1", "Find Niebla", "Lend Niebla", "Thanks"),
    ("1.1", "south", "omar", "visit-2", "Lend Marianela", "Help me"),
    ("1.1", "south", "omar", "", "Find Atlantis", "Find 雪国", "Write to omar@example.com about CARD-77"),
]
FAILED, CYCLIC, KIOSK_FAILED, KIOSK_TURN = (f"{number:032x}" for number in range(0xA1, 0xA5))


def _attributes(values):
    return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]


def _send_unusual_traces(collector, now_ns):
    """What the SDK does not send: a link, an event, a log record, a span that is its own parent, a sampled service."""
    span_id = "00000000000000b1"

    def send(service, trace_id, attributes=None, **fields):
        span = {"traceId": trace_id, "spanId": span_id, "name": "execute_tool find_book", "kind": 2, **fields}
        span |= {"startTimeUnixNano": str(now_ns - 10**9), "endTimeUnixNano": str(now_ns)}
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find_book"}
        span["attributes"] = _attributes(tool | (attributes or {}))
        resource = {"attributes": _attributes({"service.name": service})}
        scope = {"scope": {"name": "desk", "version": "3"}, "spans": [span]}
        collector.json("/v1/traces", {"resourceSpans": [{"resource": resource, "scopeSpans": [scope]}]})

    def log(name, attributes):
        record = {"traceId": FAILED, "spanId": span_id, "timeUnixNano": str(now_ns), "eventName": name}
        return record | {"body": {"stringValue": "The shelf is stuck"}, "attributes": _attributes(attributes)}

    verdict = {"gen_ai.evaluation.name": "resolved", "gen_ai.evaluation.score.label": "fail"}
    records = [log("desk.note", {"shelf": "B4"}), log("gen_ai.evaluation.result", verdict)]
    resource = {"attributes": _attributes({"service.name": "library"})}
    collector.json("/v1/logs", {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]})
    error = {"code": 2, "message": "the catalogue is down"}
    event = {"name": "retry", "timeUnixNano": str(now_ns), "attributes": _attributes({"attempt": "2"})}
    link = {"traceId": CYCLIC, "spanId": span_id, "traceState": "a=1", "attributes": _attributes({"why": "cause"})}
    send("library", FAILED, status=error, events=[event], links=[link], traceState="b=2")
    send("library", CYCLIC, parentSpanId=span_id, flags=0x300)
    for number in range(0xC1, 0xC7):  # sampled at a half: some are left out, and the others weigh 2
        send("catalogue", f"{number:032x}")
    send("kiosk", KIOSK_TURN, {"session.id": "kiosk-1"})
    wait_for(lambda: collector.rows(f"SELECT 1 FROM skipped_traces WHERE trace_id = '{KIOSK_TURN}'"))
    send("kiosk", KIOSK_FAILED, {"session.id": "kiosk-1"}, status=error)  # brings back the turn that was left out
    wait_for(lambda: collector.rows(f"SELECT 1 FROM runs WHERE trace_id = '{KIOSK_TURN}'"))


def fill(workspace, collector):
    """Needs the project's config. Returns the reply to the posted scores."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda visit: workspace.talk(collector, *visit), VISITS))
    _send_unusual_traces(collector, int(workspace.now()) * 10**9)
    collector.wait_until_scored()
    scores = [
        {"trace_id": trace_of(collector, "Find Atlantis"), "name": "thumbs", "value": False, "reason": "Not found"},
        {"trace_id": trace_of(collector, "Find Niebla"), "name": "stars", "value": 4.5, "label": "good"},
    ]
    reply = collector.json("/api/scores", scores)
    for name in ("thumbs", "loop", "look-before-lending"):
        wait_for(lambda name=name: any(name in post["text"] for post in workspace.webhook_posts))
    return reply


def trace_of(collector, message):
    [row] = collector.rows(f"SELECT trace_id FROM runs WHERE input = '{message}'")
    return row["trace_id"]


def post_report(collector, report):
    labels = {"suite": "golden", "service": "library", "agent": "desk", "version": "1.1", "commit": "c0ffee"}
    return collector.json("/api/evals", {"report": report, "branch": "main", **labels})


def questions(collector, now):
    """The addresses that read the store, each with its route. Their period is fixed, so their answers are too."""
    since, until = (datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") for at in (now - 3600, now + 1))
    period = f"since={since}&until={until}"
    asked = {f"/api/{name}?{period}": f"/api/{name}" for name in ("runs", "facets", "overview", "findings", "paths")}
    asked |= {f"/api/cost?by={by}&{period}": "/api/cost" for by in ("tenant", "model")}
    asked[f"/api/compare?before=1.0&after=1.1&min_sample=2&{period}"] = "/api/compare"
    asked |= {path: path for path in ("/api/evals", "/api/alerts")}
    for row in collector.rows("SELECT id FROM evals"):
        asked[f"/api/evals/{row['id']}"] = "/api/evals/{eval_id}"
    for row in collector.rows("SELECT trace_id, session_id FROM runs ORDER BY trace_id"):
        routes = ["/api/runs/{trace_id}", "/api/traces/{trace_id}", "/api/traces/{trace_id}/waterfall"]
        routes += ["/api/runs/{trace_id}/conversation"] if row["session_id"] else []
        asked |= {route.format(**row): route for route in routes}
    return asked


def view_rows(collector):
    return {view: collector.rows(f"SELECT * FROM {view}") for view in VIEWS}
