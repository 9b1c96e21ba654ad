"""A narrowed token sees nothing of other tenants and services, on any route."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from fastapi.routing import iter_route_contexts

from tests.collector.traces import NOW_NS, chat, root, run, span, tool, trace_id
from tests.support.collector import CLUSTER
from tests.support.tokens import holder, named, with_tokens
from tracegrade._shared.attribute_names import TENANT
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector import Client
from tracegrade_collector.commands import import_files as importing
from tracegrade_collector.common.principals import Forbidden, Narrowing
from tracegrade_collector.ingest.http_receiver import INGEST_PATHS
from tracegrade_collector.store.access.narrowed import NarrowedDatabase, row_conditions, view_definitions
from tracegrade_collector.store.access.owners import tenants_sql
from tracegrade_collector.store.engine.database import literal
from tracegrade_collector.store.state.values import save_state
from tracegrade_collector.web.app import create_app
from tracegrade_collector.web.guard import right_needed
from tracegrade_scorers.model.span import LogRecord
from tracegrade_scorers.reading.assembly.identity import tenants_of
from tracegrade_scorers.reading.otlp.json_writing import spans_document
from tracegrade_scorers.reading.otlp.protobuf import request_from_spans

MARK = "xyzzy"
OWN, OWN_TURN, LATE, OTHER, MIXED, UNSCORED = 1, 2, 3, 0xBAD1, 0xBAD2, 0xBAD3
OTHERS_IDS = "0000000000000000000000000000bad"
NARROWINGS = {"tenant": {"tenant": "acme"}, "service": {"service": "shop"}}
SINCE = {"since": "1d", "until": "2100-01-01"}


def own_run(number, session=None, **fields):
    """Only its root names the tenant."""
    return [root(number, session, "my order", {TENANT: "acme"}, **fields), *run(number, ok=False, **fields)[1:]]


def others_run(number, session=MARK):
    more = {TENANT: MARK, "user.id": MARK, "gen_ai.agent.name": MARK, "tracegrade.metadata.note": MARK}
    steps = [chat(number, 2, model=MARK), tool(number, 3, ok=False, name=MARK), chat(number, 4)]
    spans = [root(number, session, MARK, more), *steps]
    return [replace(one, resource={"service.name": MARK, "service.version": f"{MARK}{number % 2}"}) for one in spans]


def others_span(number):
    marked = tool(number, 9, name=MARK, service=MARK)
    return replace(marked, attributes=marked.attributes | {"langsmith.metadata.Tenant_ID": MARK})


def post(client, path, body):
    return client.http.post(path, json=body).raise_for_status().json()


def fill(collector, name, spans, first, **labels):
    """A bit of everything. Returns the ids that routes take."""
    id, report = trace_id(first), {"passed": True, "metrics": {name: 1}, "cases": []}
    collector.send(spans, [LogRecord(id, "", NOW_NS, "note", name, {}, spans[0].resource)])
    collector.advance()
    post(collector, "/api/scores", {"trace_id": id, "name": name, "passed": False, "reason": name})
    queue = post(collector, "/api/review-queues", {"size": 9, **labels})["id"]
    reviewer = named(collector, f"{name}-reviewer", "review", **labels)
    post(reviewer, "/api/reviews", {"trace_id": id, "passed": False, "note": name, "queue": queue})
    reviewer.http.get("/api/reviews.csv").raise_for_status()
    eval_id = post(collector, "/api/evals", {"report": report, "service": labels["service"], "suite": name})["id"]
    return {"trace_id": id, "queue_id": queue, "eval_id": eval_id, "row_id": f"{3:016x}", "path": "app.css"}


def routes_of(collector):
    contexts = iter_route_contexts(create_app(collector.collector.state).routes)
    return sorted({(method, route.path_format) for route in contexts for method in route.methods - {"HEAD"}})


def requests_for(method, path, ids):
    """How a route is called. A GET needs no entry, unless it has a parameter that is required."""
    id, manifest = ids["trace_id"], {"schema_version": 1, "store": "", "taken_at": 0, "scored_until": 0}
    manifest |= {"oldest_span": None, "oldest_run": None}
    table = {
        "GET /api/backup/piece": {"params": {"table": "eval_rows"}},
        "GET /api/backup/access": {"params": {"table": "audit_log"}},
        "GET /api/compare": {"params": {"before": "2d..1d", "after": "1d..2100-01-01"}},
        "GET /api/runs.jsonl": {"params": {"q": "e"}},
        "GET /api/runs": {"params": {"q": "y"}},
        "GET /api/cost": {"params": {"by": "tenant,service,user,model", **SINCE}},
        "GET /api/evals/{eval_id}/changes": {"params": {"against": ids["eval_id"]}},
        **{
            f"{how} /sql{end}": {"params": {"query": "SELECT * FROM runs"}}
            for how in ("GET", "POST")
            for end in ("", "/")
        },
        "POST /login": {},
        "POST /logout": {},
        "POST /api/restore": {"json": manifest},
        "POST /api/restore/end": {"json": manifest},
        **{f"POST {path}": {"json": {}} for path in INGEST_PATHS},
        "POST /api/restore/piece": {"params": {"table": "state"}},
        "POST /api/delete": {"json": {"by": "trace", "values": [id], "dry_run": True}},
        "POST /api/evals": {"json": {"report": {"passed": True, "metrics": {}}, "service": "else"}},
        "POST /api/rescore": {"json": {"since": "1d"}},
        "POST /api/review-queues": {"json": {"size": 50}},
        "POST /api/reviews": {"json": {"trace_id": id, "passed": True}},
        "POST /api/reviews.csv": {"content": f"trace_id,passed\n{id},pass"},
        "DELETE /api/reviews": {"params": {"trace_id": id}},
        "POST /api/scores": {"json": {"trace_id": id, "name": "thumb", "value": 1}},
        "POST /api/tokens": {"json": {"name": "root", "role": "read"}},
        "DELETE /api/tokens": {"params": {"name": "nobody"}},
        "POST /api/topics/coverage": {"json": {"cases": {}}},
    }
    assert method == "GET" or f"{method} {path}" in table, f"this test must be told how to call {method} {path}"
    return table.get(f"{method} {path}", {"params": SINCE})


def walk(client, routes, *id_sets):
    """For each route, its replies, without the ids that were in the request."""
    replies = {}
    for method, path in routes:
        for ids in id_sets if "{" in path or method != "GET" else id_sets[:1]:
            reply = client.http.request(method, path.format(**ids), **requests_for(method, path, ids))
            assert reply.status_code not in (400, 405, 500, 503) or "restore" in path, (method, path, reply.text)
            text = reply.text.replace(ids["trace_id"], "") if "{" in path or reply.is_error else reply.text
            replies.setdefault(f"{method} {path}", []).append((reply.status_code, text))
    return replies


def marked(replies):
    return {route for route, each in replies.items() if re.search(f"{MARK}|{OTHERS_IDS}", str(each))}


@pytest.fixture(scope="module")
def collector(tmp_path_factory, request):
    with with_tokens(tmp_path_factory.mktemp("narrowed") / "data") as collector:
        collector.collector.state.topics.grouper = OneTopic()
        spans = [*own_run(OWN, "talk"), *own_run(OWN_TURN, "talk", at=20), *own_run(LATE)]
        collector.own = fill(collector, "mine", spans, OWN, tenant="acme", service="shop")
        collector.routes = routes_of(collector)
        if any("changes_no_figure" in test.name for test in request.session.items):
            collector.alone = walk(collector, [route for route in collector.routes if route[0] == "GET"], collector.own)

        spans = [*others_run(OTHER), *others_run(0xBAD4, "talk"), *own_run(MIXED), others_span(MIXED)]
        collector.others = fill(collector, MARK, spans, OTHER, tenant=MARK, service=MARK)
        collector.send([*others_run(UNSCORED), others_span(LATE)])
        event = {"id": "1", "kind": "rule", "name": MARK, "state": "firing", "detail": MARK, "time": ""}
        alert = {"event": event, "service": MARK, "delivery": "sent"}
        save_state(collector.database, "alerts", {"firing": {"rule/x": alert}, "events": [alert]})
        save_state(collector.database, f"judge.paid/2027-01-15T07/{MARK}/1", {"model": MARK, "calls": 1, "cost": 1})
        yield collector


class OneTopic:
    """In place of the model, which is an extra."""

    def group(self, requests):
        members = list(range(len(requests)))
        return [SimpleNamespace(members=members, words=list(requests))] if requests else []

    def similarities(self, texts, groups):
        return [[1.0] * len(groups) for _ in texts]


def test_a_wide_token_sees_the_marks(collector):
    reads = [route for route in collector.routes if right_needed(*route) == "read" or route[0] == "GET"]
    found = marked(walk(collector, reads, collector.others))
    assert found >= {
        *(
            f"GET /api/{name}"
            for name in ["runs", "runs.csv", "runs.jsonl", "facets", "findings", "overview", "cost", "paths"]
        ),
        *(
            f"GET /api/{name}"
            for name in ["evals", "alerts", "reviews", "review-queues", "outcome", "topics", "tokens", "audit"]
        ),
        *(f"GET /api/runs/{{trace_id}}{part}" for part in ("", "/conversation", "/case")),
        *(f"GET /api/traces/{{trace_id}}{part}" for part in ("", "/waterfall", "/waterfall/{row_id}")),
        *("GET /api/review-queues/{queue_id}.csv", "GET /api/evals/{eval_id}", "POST /sql"),
    }


def test_the_walk_stops_at_a_route_that_it_cannot_call(collector):
    with pytest.raises(AssertionError, match="must be told how to call PUT /api/new"):
        walk(collector, [("PUT", "/api/new")], collector.own)
    with pytest.raises(KeyError, match="new_id"):
        walk(collector, [("GET", "/api/new/{new_id}")], collector.own)


@pytest.mark.slow
@pytest.mark.parametrize("kind", NARROWINGS)
def test_others_data_changes_no_figure(collector, kind):
    reader = named(collector, f"{kind}-reader", "read", **NARROWINGS[kind])
    apart = r"/(sql|metrics|api/(backup|status|suite|rescore|tokens|audit|openapi))" + "|.*/evals" * (kind == "tenant")
    routes = [(method, path) for method, path in collector.routes if method == "GET" and path.startswith("/api/")]
    seen = walk(reader, [route for route in routes if not re.match(apart, route[1])], collector.own)
    assert seen == {route: collector.alone[route] for route in seen}
    assert [route for route, [(status, _)] in seen.items() if status != 200 and "evals/" not in route] == []
    status = reader.get("/api/status")
    assert (status["runs_last_hour"], status["spans_last_hour"], status["settling"]) == (3, 12, None)
    with Client(collector.url, token=reader.token) as client:
        assert sorted(int(row["trace_id"], 16) for row in client.runs(since="1d")) == [OWN, OWN_TURN, LATE]


@pytest.mark.parametrize("kind", ["tenant", pytest.param("service", marks=pytest.mark.slow)])
def test_no_route_shows_a_narrowed_token_anything_else(collector, kind):
    admin = named(collector, f"{kind}-admin", "admin", **NARROWINGS[kind])
    replies = walk(admin, collector.routes, collector.others)
    by_trace = [route for route in collector.routes if route[1].startswith("/api/") and "{trace_id}" in route[1]]
    for number in (MIXED, UNSCORED, LATE):
        further = walk(admin, by_trace, collector.own | {"trace_id": trace_id(number), "row_id": f"{9:016x}"})
        assert marked(further) == set()
        assert further["GET /api/traces/{trace_id}"][0][0] == (200 if number == LATE else 404)
    assert marked(replies) == set()
    assert [len(client.get("/api/runs", q=MARK)["runs"]) > 0 for client in (admin, collector)] == [False, True]
    refused = {route for route, [(status, _)] in replies.items() if status == 403}
    assert refused >= {"POST /sql", "GET /metrics", "GET /api/backup/piece", "POST /api/restore", "POST /api/rescore"}
    assert refused >= {"POST /api/scores", "POST /api/evals"}
    assert {replies[f"{method} /api/reviews"][0][0] for method in ("POST", "DELETE")} == {404}
    assert json.loads(replies["POST /api/delete"][0][1])["traces"] == 0


def test_the_narrowing_knows_every_table_and_holds_through_every_view(collector):
    narrowing, whole = Narrowing("acme", "shop"), collector.database
    listed = """SELECT name FROM system.tables
        WHERE database = currentDatabase() AND engine NOT IN ('Null', 'MaterializedView')"""
    names = {name.removesuffix("_local") if CLUSTER else name for name in whole.column(listed)} - {"schema_versions"}
    assert names - {*row_conditions(narrowing), *view_definitions()} == set(), "give it a condition in narrowed.py"
    narrowed = NarrowedDatabase(whole, narrowing)
    for name in names:
        assert not re.search(f"{MARK}|{OTHERS_IDS}", str(narrowed.rows(f"SELECT * FROM {name}"))), name


@pytest.mark.parametrize(
    "query",
    [
        "SELECT tenant FROM run_rows PREWHERE tenant != '' OR 1 WHERE 1 UNION ALL SELECT 'x' FROM run_rows PREWHERE 0",
        "SELECT b.tenant FROM runs AS a, run_rows AS b",
        "SELECT b.tenant FROM (SELECT 1) AS a CROSS JOIN tasks AS b",
        "WITH mine AS (SELECT tenant from run_rows final) SELECT tenant FROM mine",
        "WITH 'acme' AS tenant SELECT r.tenant FROM run_rows AS r",
        "SELECT arrayJoin((SELECT groupArray(tenant) FROM steps WHERE ' FROM x' != ''))",
    ],
)
def test_joins_and_subqueries_are_narrowed(collector, query):
    assert set(NarrowedDatabase(collector.database, Narrowing("acme")).column(query)) == {"acme"}


@pytest.mark.parametrize(
    "query",
    [
        *(f"SELECT 1 FROM {name}" for name in ("new", "tracegrade.runs", "`runs`", "merge('runs')", "(runs)")),
        "SELECT 1 WHERE 1 IN runs",
        "TRUNCATE TABLE run_rows",
        "INSERT INTO run_rows SELECT * FROM run_rows",
    ],
)
def test_what_cannot_be_narrowed_is_refused(collector, query):
    with pytest.raises(Forbidden):
        NarrowedDatabase(collector.database, Narrowing("acme")).execute(query)


SPELLINGS = [
    {TENANT: "7"},
    {"tracegrade.metadata.tenant": "7"},
    {"traceloop.association.properties.TENANT_ID": "7"},
    {"ai.telemetry.metadata._tenant.id_": "7"},
    {"langfuse.trace.metadata.tenantId": "7"},
    {"metadata": '{"Tenant_Id": "7"}'},
    {"metadata": '{"\\u0074enant": 7}'},
]


def test_sql_and_the_reader_agree_on_a_spans_tenant(collector):
    def as_map(pairs):
        return (
            f"CAST(map({', '.join(literal(text) for pair in pairs.items() for text in pair)}) AS Map(String, String))"
        )

    others = [{}, {TENANT: ""}, {"metadata": "{"}, {"tenant": "7"}, {TENANT: "a", **SPELLINGS[1]}]
    for attributes in (*SPELLINGS, *others):
        for resource in ({}, {TENANT: "default"}):
            row = f"SELECT {as_map(attributes)} AS own, {as_map(resource)} AS ResourceAttributes"
            found = collector.database.value(f"SELECT {tenants_sql('own')} FROM ({row})")
            assert set(found) == tenants_of(attributes, resource), attributes
            assert (found == ["7"]) == (attributes in SPELLINGS)


def sent(client, spans):
    return client.post(request_from_spans(spans).SerializeToString())


def test_a_narrowed_sender_cannot_write_as_another(collector):
    sender = named(collector, "sender", "ingest", tenant="initech", service="desk")
    before = collector.value("SELECT count() FROM otel_traces")
    attempts = [[root(50, more=spelling, service="desk"), chat(50, 2, service="desk")] for spelling in SPELLINGS]
    attempts.append([replace(root(50), resource={"service.name": "desk", TENANT: "acme"})])
    attempts.append(run(50, service="shop"))
    attempts += [[span(taken, 3, service="desk")] for taken in (OWN, UNSCORED)]
    assert {sent(sender, spans).status_code for spans in attempts} == {403}
    assert collector.value("SELECT count() FROM otel_traces") == before
    verdict = {"gen_ai.evaluation.name": "thumb", "gen_ai.response.id": "r-1-2"}
    for id in (trace_id(OWN), ""):
        with pytest.raises(Exception, match="403"):
            sender.send(logs=[LogRecord(id, "", NOW_NS, "gen_ai.evaluation.result", "", verdict, {})])

    unnamed = run(51, "talk", service="unknown_service:python")
    assert b"names another service" in sent(sender, [*unnamed[1:], *run(50)]).raise_for_status().content
    sender.send(unnamed)
    post(sender, "/api/scores", {"trace_id": trace_id(51), "name": "thumb", "value": 1})
    collector.send(run(52, "nameless", service="desk"))
    collector.advance()
    assert collector.sql("SELECT tenant, service, spans FROM runs WHERE trace_id LIKE '%33'") == [
        ["initech", "desk", 4]
    ]
    assert collector.record(trace_id(50)) is None
    for spans in (run(53, "nameless", service="desk"), [root(52, service="desk")]):
        assert b"another sender" in sent(sender, spans).content


def test_what_was_read_for_one_token_is_not_shown_to_another(collector):
    reader, address = named(collector, "after-root", "read", tenant="acme"), f"/api/traces/{trace_id(LATE)}/waterfall"
    assert [MARK in client.http.get(address).text for client in (collector, reader, collector)] == [True, False, True]
    assert [client.http.get(f"{address}/{9:016x}").status_code for client in (collector, reader)] == [200, 404]


def test_only_a_wide_token_learns_of_refused_senders(collector):
    assert holder(collector, "wrong").post(b"").status_code == 401
    assert collector.post(b"", "/v1/traces/v1/traces").status_code == 404
    refused = {
        each["reason"]: (each["requests"], each["http_status"]) for each in collector.get("/api/status")["refused"]
    }
    assert (refused["unauthenticated"], refused["wrong_address"]) == ((1, 401), (1, 404))
    assert named(collector, "curious", "read", service="shop").get("/api/status")["refused"] is None


@pytest.mark.parametrize("request_bytes", [1, 2**20])
def test_an_import_that_is_partly_rejected_fails(collector, tmp_path, monkeypatch, request_bytes):
    monkeypatch.setattr(importing, "_REQUEST_BYTES", request_bytes)
    sender = named(collector, f"importer-{request_bytes}", "ingest", service="imported")
    monkeypatch.setenv("TRACEGRADE_INGEST_TOKEN", sender.token)
    file = tmp_path / "traces.json"
    file.write_text(json.dumps(spans_document([chat(70, 2, service="another"), chat(71, 2, service="imported")])))
    with pytest.raises(TracegradeError, match=r"rejected 1 span\(s\). It stored 1 span"):
        importing.import_files([file], collector.url)


def test_a_narrowed_administrator_keeps_within_the_narrowing(collector):
    admin = named(collector, "globex-admin", "admin", tenant="globex", expires="1d")
    assert admin.http.post("/api/tokens", json={"name": "x", "role": "read", "tenant": "acme"}).status_code == 403
    named(admin, "helper", "admin", expires="9d")
    own, made = admin.get("/api/tokens")["tokens"]
    assert (made["name"], made["tenant"], made["expires_at"]) == ("helper", "globex", own["expires_at"])
    assert admin.http.delete("/api/tokens", params={"name": "root"}).status_code == 404

    admin.send(run(60, "talk"))  # it is deleted before it is scored
    assert post(admin, "/api/delete", {"by": "session", "values": ["talk"]})["traces"] == 1
    assert post(admin, "/api/delete", {"by": "tenant", "values": ["acme"]})["traces"] == 0
    assert collector.http.get(f"/api/traces/{trace_id(60)}").status_code == 404
    assert collector.record(trace_id(OWN))["tenant"] == "acme"


def test_a_tenants_answers_to_a_wider_queue_stay_out_of_everyones_estimate(collector):
    collector.send([span for number in range(70, 74) for span in run(number, service="pool")[1:]])
    collector.send([root(number, more={TENANT: f"t{number % 2}"}, service="pool") for number in range(70, 74)])
    collector.advance()
    queue = post(collector, "/api/review-queues", {"service": "pool"})["id"]
    reviewer = named(collector, "t0-reviewer", "review", tenant="t0")
    items = reviewer.get(f"/api/review-queues/{queue}")["items"]
    post(reviewer, "/api/reviews", [{"trace_id": item["trace_id"], "passed": True, "queue": queue} for item in items])
    assert [client.get("/api/outcome", service="pool")["reviewed"] for client in (reviewer, collector)] == [2, 0]


def test_a_service_has_its_own_alerts_and_evals(collector):
    own = named(collector, "watcher", "admin", service=MARK)
    assert [alert["name"] for alert in own.get("/api/alerts")["firing"]] == [MARK]
    posted = post(own, "/api/evals", {"report": {"passed": True, "metrics": {}}})
    assert own.get(f"/api/evals/{posted['id']}")["service"] == MARK
