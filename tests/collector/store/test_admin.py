"""Deleting, backing up, expiring, masking and migrating."""

import json
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from tests.collector.traces import NOW_NS, chat, root, run, span, tool, trace_id
from tests.support.collector import FakeClock, database_on, embedded_only, in_process
from tests.support.command import tracegrade
from tests.support.production import Probe
from tests.support.reviews import draw, post
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.common.settings import Secrets
from tracegrade_collector.pipeline.extensions import Extensions
from tracegrade_collector.store.admin import backup as backup_module
from tracegrade_collector.store.admin.retention import apply_retention
from tracegrade_collector.store.engine.connection import ServerEngine
from tracegrade_collector.store.engine.database import StoreError
from tracegrade_collector.store.migrations.runner import migrate
from tracegrade_collector.store.schema.tables import TABLES
from tracegrade_scorers.config.collector import Retention
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.model.span import Event, LogRecord
from tracegrade_scorers.reading.otlp.protobuf import request_from_spans

DAY = 86400
VIEWS = ("runs", "tasks", "steps", "task_steps", "scores", "evals", "skipped_traces", "otel_traces", "otel_logs")


def configured(**collector):
    return Config.model_validate({"collector": collector})


def run_of(number, attributes, session=None, **fields):
    return [root(number, session, more=attributes, **fields), *run(number, **fields)[1:]]


def tables_with(local, text):
    """Replaced rows included."""
    dumps = {name: local.database.execute(f"SELECT * FROM {name} FORMAT TSV") for name in TABLES}
    return [name for name, rows in dumps.items() if text.encode() in rows]


def delete(local, by, *values, **more):
    return local.http.post("/api/delete", json={"by": by, "values": values, **more}).raise_for_status().json()["traces"]


def test_a_user_is_deleted_from_every_table_scored_or_not(local):
    ana = "añ'a"
    verdict = {
        "gen_ai.evaluation.name": "tone",
        "gen_ai.evaluation.explanation": "private",
        "gen_ai.response.id": "r-1-2",
    }
    local.send([*run_of(1, {"user.id": ana}, "hers"), *run(2, "hers", at=60), chat(3, 1, response="r-1-2")])
    local.send([span(4, 1, {"metadata": json.dumps({"userId": ana})}), *run_of(5, {"user.id": "bob", "friend": ana})])
    local.send(logs=[LogRecord("", "", NOW_NS, "gen_ai.evaluation.result", "", verdict, {})])
    local.send(logs=[LogRecord(trace_id(1), "", NOW_NS, "note", "private", {}, {})])
    local.http.post("/api/scores", json={"trace_id": trace_id(2), "name": "thumb", "value": 0, "reason": "private"})
    local.advance()
    local.run_jobs()
    local.send(run_of(6, {"enduser.id": ana}))
    assert len(tables_with(local, "private")) == 2
    assert tracegrade("delete", "--user", ana, "--dry-run", "--url", local.url).stdout == "Would delete 5 trace(s).\n"
    assert local.record(trace_id(1))
    assert tracegrade("delete", "--user", ana, "--url", local.url).stdout == "Deleted 5 trace(s).\n"
    local.restart_scoring()
    local.advance(700)
    for text in ("private", "hers", *map(trace_id, (1, 2, 3, 4, 6))):
        assert tables_with(local, text) == [], text
    assert local.sql("SELECT trace_id FROM tasks") == [[trace_id(5)]]
    assert delete(local, "user", ana) == 0
    for arguments in ([], ["--user", "bob", "--tenant", "acme"], ["--tenant", ""], ["--trace", "abc"]):
        assert tracegrade("delete", *arguments, "--url", local.url).returncode == 2


@pytest.mark.parametrize("sample", [1, 0])
@pytest.mark.parametrize("seconds", [0, 11])
def test_the_turns_that_name_nobody_go_with_their_user_whatever_became_of_them(tmp_path, sample, seconds):
    with in_process(tmp_path, sample=sample) as local:
        local.send([*run_of(1, {"user.id": "ana"}, "talk"), *run(2, "talk"), root(3, "talk")])
        local.send(run_of(4, {"langsmith.metadata.thread_id": "talk"}))
        local.send([*run_of(5, {"user.id": "bob"}, "talk"), *run(6, "talk", service="another"), *run(7, "other")])
        local.advance(seconds)
        assert delete(local, "user", "ana") == 4
        assert local.sql("SELECT DISTINCT TraceId FROM otel_traces ORDER BY 1") == [[trace_id(n)] for n in (5, 6, 7)]


def test_a_restored_turn_joins_its_conversation_again(local, tmp_path):
    local.send([*run(1, "talk", ok=False), *run(2, "talk", at=60), *run(3, "talk", at=120)])
    local.advance()
    tracegrade("backup", tmp_path / "backup.zip", "--url", local.url)
    delete(local, "trace", trace_id(1))
    local.advance()
    assert local.sql("SELECT turns, retries FROM tasks") == [[2, 0]]
    tracegrade("restore", tmp_path / "backup.zip", "--url", local.url)
    local.advance()
    assert local.sql("SELECT turns, retries FROM tasks") == [[3, 1]]


def test_reviews_and_queues_are_backed_up_and_go_with_any_turn_of_their_task(local, tmp_path):
    local.send([*run(1, "talk"), *run(2, "talk", at=60), *run_of(3, {"tenant.id": "acme"})])
    local.advance()
    queue, drawn = draw(local, 5)
    post(local, "/api/reviews", [{"trace_id": id, "reviewer": "a", "passed": True, "note": "private"} for id in drawn])

    def stored():
        return local.get("/api/reviews"), local.get(f"/api/review-queues/{queue}"), local.get("/api/outcome/tasks")

    before = stored()
    tracegrade("backup", tmp_path / "backup.zip", "--url", local.url)
    delete(local, "trace", trace_id(2))
    delete(local, "tenant", "acme")
    assert [tables_with(local, text) for text in ("private", "acme", trace_id(2), trace_id(3))] == [[]] * 4
    tracegrade("restore", tmp_path / "backup.zip", "--url", local.url)
    local.advance()
    assert stored() == before
    assert [task["weight"] for task in before[2]["tasks"]] == [1, 1]


def test_deleting_a_turn_grades_its_conversation_again(local):
    local.send([*run(1, "talk", ok=False), *run(2, "talk", at=60), *run(3, "talk", at=120), *run(4, "other")])
    local.send([replace(each, resource={"tenant.id": "acme"}) for each in run(5)])
    local.advance()
    assert local.sql("SELECT turns, retries FROM tasks WHERE task_id = 'talk'") == [[3, 1]]
    assert [delete(local, "trace", trace_id(1), trace_id(99)), delete(local, "session", "other")] == [1, 1]
    assert delete(local, "tenant", "acme") == 1
    local.advance()
    assert local.sql("SELECT task_id, turns, retries FROM tasks") == [["talk", 2, 0]]
    assert tables_with(local, trace_id(1)) == []


def test_a_trace_that_is_deleted_while_it_is_scored_stays_deleted(local):
    local.send(run(1, "talk"))
    local.advance()
    waiting = [trace_id(1), trace_id(2)]

    def interfere(graded):
        if waiting and graded.runs[0].session_id:
            delete(local, "trace", *waiting)
            waiting.clear()

    local.restart_scoring(added=Extensions([Probe("slow", interfere, "task")]))
    local.send([*run(2, "talk", at=60), *run(3, "talk", at=120)])
    local.advance()
    assert tables_with(local, trace_id(1)) == tables_with(local, trace_id(2)) == []
    assert local.sql("SELECT trace_ids FROM tasks") == [[[trace_id(3)]]]


@pytest.mark.long
def test_a_backup_moves_a_store_to_a_server(tmp_path, store_url, monkeypatch):
    monkeypatch.setattr(backup_module, "PIECE_BYTES", 40_000)
    file, clock = tmp_path / "backup.zip", FakeClock()

    def contents(local):
        return {view: sorted(map(json.dumps, local.sql(f"SELECT * FROM {view}"))) for view in VIEWS}

    with in_process(tmp_path / "data", clock=clock) as local:
        local.send([each for number in range(1, 60) for each in run(number, f"s{number % 9}", at=number * 7)])
        local.send([span(70, 1)], [LogRecord(trace_id(1), "", NOW_NS, "note", "hi", {}, {})])
        local.http.post("/api/scores", json={"trace_id": trace_id(1), "name": "thumb", "value": 1})
        local.http.post("/api/evals", json={"report": {"passed": True, "metrics": {"accuracy": 0.1}}})
        local.advance()
        local.send(run(80, "s1", at=900))
        before = contents(local)
        assert all(before.values())
        assert tracegrade("backup", file, "--url", local.url).returncode == 0
        assert "cannot write" in tracegrade("backup", tmp_path / "no" / "file", "--url", local.url).stderr
    assert file.stat().st_mode & 0o077 == 0
    assert sum(name.startswith("span_rows/") for name in zipfile.ZipFile(file).namelist()) > 2
    clock.now += 100
    with in_process(tmp_path / "new", clock=clock, clickhouse=store_url) as moved:
        moved.advance()
        (tmp_path / "cut.zip").write_bytes(file.read_bytes()[:-30])
        assert "not a whole" in tracegrade("restore", tmp_path / "cut.zip", "--url", moved.url).stderr
        for _ in range(2):
            restored = tracegrade("restore", file, "--url", moved.url)
            assert (restored.returncode, restored.stderr) == (0, "")
            assert contents(moved) == before
        moved.advance()
        assert moved.loop.progress.outcomes == {"run": 1}
        assert moved.sql("SELECT count(), sum(turns) FROM tasks") == [[9, 60]]
        manifest = json.loads(zipfile.ZipFile(file).read("tracegrade-backup.json"))
        for change, words in (({"store": "another"}, "other traces"), ({"schema_version": 99}, "newer")):
            assert words in moved.http.post("/api/restore", json=manifest | change).json()["detail"]
        assert moved.http.post("/api/restore/piece?table=runs", content=b"").status_code == 400


@pytest.mark.slow
def test_spans_expire_before_runs_and_retention_can_change(tmp_path):
    def start(clock=None, **retention):
        return in_process(tmp_path, configured(retention=retention), clock)

    def expire(local):
        for name in ("span_rows", "arrivals", "run_rows", "task_rows", "verdict_rows", "trace_links", "search_rows"):
            table = local.database.layout.local(TABLES[name])
            local.database.execute(f"OPTIMIZE TABLE {table}{local.database.layout.on_cluster} FINAL")
        return local.sql(
            "SELECT (SELECT uniq(TraceId) FROM otel_traces), (SELECT sum(turns) FROM tasks), count() FROM runs"
        )

    now = time.time()
    clock = FakeClock(now - 28 * DAY)
    with start(clock) as local:
        assert (local.collector.retention.spans_days, local.collector.retention.runs_days) == (30, 400)
        for number, age in ((1, 28), (2, 24), (3, 1)):
            clock.now = now - age * DAY
            local.send(run(number, "talk", at=clock.now - NOW_NS / 10**9))
            local.advance()
        assert expire(local) == [[3, 3, 3]]
    with start(clock, spans_days=26, runs_days=900) as local:
        assert expire(local) == [[2, 3, 3]]
        by_preview, by_arguments = (local.get("/api/runs", q=text) for text in ("hello", '{"order": 7}'))
        assert (by_preview["total"], by_arguments["total"]) == (3, 2)
        assert by_arguments["search_note"].startswith("In 1 run, only")
        local.send([*run(4, "talk", at=now - NOW_NS / 10**9), tool(1, 9)])
        local.advance()
        local.loop.scorer.score_now([trace_id(1), trace_id(2)])
        assert local.record(trace_id(1))["llm_calls"] == 2
        assert local.sql("SELECT turns, llm_calls FROM tasks") == [[2, 4], [2, 4]]
    with pytest.raises(TracegradeError, match="as long as their spans"), start(spans_days="forever"):
        pass
    with start(clock) as local:
        assert local.collector.retention.runs_days == 900
    with start(clock, spans_days=10, runs_days=10) as local:
        assert expire(local) == [[3, 2, 2]]


def test_old_runs_lose_their_details_only_when_asked_and_keep_their_figures(tmp_path):
    def figures():
        steps = "SELECT * EXCEPT (span_id, arguments, offset_ms) FROM steps ORDER BY trace_id, position"
        views = (f"SELECT * EXCEPT (input, output) FROM {view} ORDER BY trace_id" for view in ("runs", "tasks"))
        return [local.sql(query) for query in (steps, *views)]

    with in_process(tmp_path) as local:
        assert "thinning" not in [job.name for job in local.extensions.jobs]
        local.send([*run(1, "talk", ok=False), root(2, text="about ORD-77"), chat(2, 2)])
        local.advance()
        local.clock.now += 8 * DAY
        local.send(run(3, at=8 * DAY))
        local.advance()
        before, record = figures(), local.record(trace_id(1))
        local.clock.now += 30 * DAY
        local.restart_scoring(configured(retention={"details_days": 30}))
        local.run_jobs()

        assert figures() == before
        actions = [action | {"arguments": None} for action in record["actions"]]
        assert local.record(trace_id(1)) == record | {"input": None, "actions": actions}
        assert local.sql("SELECT assumeNotNull(input) FROM tasks ORDER BY trace_id") == [[""], [""], ["hello"]]
        assert local.sql("SELECT DISTINCT trace_id FROM trace_links WHERE kind != 'task'") == [[trace_id(3)]]
        assert local.value("SELECT countIf(arguments IS NOT NULL) FROM task_steps") == 1
        local.get(f"/api/traces/{trace_id(1)}/waterfall")
        with pytest.raises(TracegradeError, match="as long as their spans"):
            apply_retention(local.database, Retention(details_days=30))


def test_masking_at_the_collector_still_tells_calls_and_users_apart(tmp_path):
    def mail(number, to):
        call = tool(1, number, name="mail")
        arguments = json.dumps({"to": to, "password": "swordfish"})
        return replace(call, attributes=call.attributes | {"gen_ai.tool.call.arguments": arguments})

    config = configured(masking={"rules": ["pii"], "patterns": [r"ORD-\d+"]})
    with pytest.raises(TracegradeError, match="TRACEGRADE_MASK_KEY"), in_process(tmp_path, config):
        pass
    with in_process(tmp_path, config, secrets=Secrets(mask_key="key")) as local:
        failure = Event(
            "exception", NOW_NS, {"exception.message": f"bad key sk-{'a1' * 12}", "odd": '["\\ud800 a@example.com"]'}
        )
        first = root(1, text="about ORD-77", more={"user.id": "ana@example.com"}, events=(failure,))
        local.send([first, chat(1, 2), mail(3, "a@example.com"), mail(4, "b@example.com"), mail(5, "a@example.com")])
        local.send(run_of(2, {"user.id": "bob@example.com"}, status_message="call +34 600 123 456"))
        local.send(logs=[LogRecord(trace_id(2), "", NOW_NS, "note", "write to c@example.com", {}, {})])
        nested = request_from_spans([span(3, 1)])
        inbox = nested.resource_spans[0].scope_spans[0].spans[0].attributes.add(key="inbox").value.kvlist_value
        inbox.values.add(key="d@example.com").value.int_value = 3
        local.post(nested.SerializeToString()).raise_for_status()
        score = {"trace_id": trace_id(1), "name": "a", "label": "ORD-77", "reason": "ORD-77"}
        label_as_value = {"trace_id": trace_id(1), "name": "b", "value": "e@example.com"}
        local.http.post("/api/scores", json=[score, label_as_value]).raise_for_status()
        local.advance()
        for text in ("example.com", "swordfish", "ORD-77", "ord-77", "sk-a1", "600 123"):
            assert tables_with(local, text) == [], text
        record = local.record(trace_id(1))
        assert (record["repeated_calls"], record["input_tokens"]) == (1, 1000)
        assert record["actions"][0]["arguments"]["to"].startswith("[masked:email:")
        assert local.value("SELECT uniq(user) FROM runs") == 2
        assert delete(local, "user", "ana@example.com") == 1


@pytest.mark.long
@pytest.mark.parametrize("layout", ["server", "cluster"])
def test_a_migration_can_be_interrupted_and_raced(tmp_path, request, layout):
    endpoint = request.getfixturevalue(layout)
    store_url, cluster = database_on(endpoint.url, tmp_path), endpoint.cluster if layout == "cluster" else None

    class Failing(ServerEngine):
        def execute(self, sql):
            output = super().execute(sql)
            if sql.startswith("CREATE") and sql not in done:
                done.add(sql)
                if len(done) % 6 == 1:
                    raise StoreError("killed")
            return output

    def start(url):
        with closing(ServerEngine(url, cluster)) as engine:
            migrate(engine)

    def tables(url):
        with closing(ServerEngine(url, cluster)) as engine:
            return engine.rows("SELECT name FROM system.tables WHERE database = currentDatabase() ORDER BY name")

    done = set()
    with closing(Failing(store_url, cluster)) as engine:
        for _ in range(4):
            with pytest.raises(StoreError, match="killed"):
                migrate(engine)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(start, [store_url, f"{store_url}_otel", f"{store_url}_otel"]))
    # Not before both have ended: CREATE OR REPLACE makes a temporary table.
    resumed = tables(store_url)
    assert tables(f"{store_url}_otel") == resumed
    assert {*TABLES, *VIEWS} <= {name for (name,) in resumed}


@embedded_only
def test_a_store_from_a_newer_release_is_refused_untouched(tmp_path):
    from tracegrade_collector.store.engine.connection import EmbeddedEngine

    definitions = "SELECT create_table_query FROM system.tables WHERE database = currentDatabase() ORDER BY name"
    with in_process(tmp_path) as local:
        local.database.execute("INSERT INTO schema_versions (version) VALUES (99)")
        local.database.execute("DROP VIEW runs")
        before = local.database.rows(definitions)
    config = configured(retention={"spans_days": 1})
    with pytest.raises(TracegradeError, match="newer Tracegrade"), in_process(tmp_path, config):
        pass
    with closing(EmbeddedEngine(tmp_path)) as engine:
        assert engine.rows(definitions) == before
