"""`delete` while a run is under way, and rewriting files on a disk without room."""

import threading

import pytest

from tests.collector.traces import chat, root, run, trace_id
from tests.support.collector import embedded_only, in_process
from tests.support.command import tracegrade
from tracegrade_collector.store.admin import mutations
from tracegrade_collector.store.admin.retention import apply_retention
from tracegrade_collector.store.admin.thinning import thin_runs
from tracegrade_collector.store.engine.database import DAY_MS, StoreError
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.schema.tables import SPANS
from tracegrade_scorers.config.collector import Retention

ANA = {"user.id": "ana"}


def delete(local, by, value):
    return local.http.post("/api/delete", json={"by": by, "values": [value]})


def left(local):
    return [int(id, 16) for (id,) in local.sql("SELECT DISTINCT TraceId FROM otel_traces ORDER BY 1")]


def test_her_open_runs_are_deleted_when_they_end_and_nobody_elses_are(local):
    named_early = chat(3, 2)
    named_early.attributes.update(ANA)
    finished = [root(6, "hers", more=ANA, at=-50), chat(6, 2, at=-50)]
    local.send([chat(1, 2), chat(2, 2), named_early, chat(4, 2), *finished])
    local.clock.now += 5
    done = tracegrade("delete", "--user", "ana", "--url", local.url)
    assert "Deleted 2 trace(s).\nA run that is still open will be deleted when it ends" in done.stdout
    assert "ana" not in str(local.sql("SELECT * FROM state"))

    local.restart_scoring()
    local.clock.now += 60
    in_her_first_call = [root(5, more=ANA), chat(5, 2, at=30)]
    later = [root(7, more=ANA, at=50), chat(7, 2, at=50)]
    local.send([root(1, more=ANA), root(2, more={"user.id": "bo"}), root(3), chat(3, 3), root(4, "hers")])
    local.send(in_her_first_call + later + finished)
    local.advance()
    assert left(local) == [2, 6, 7]
    assert local.sql("SELECT user FROM runs ORDER BY trace_id") == [["bo"], ["ana"], ["ana"]]


def test_a_deletion_is_forgotten_after_a_week(local):
    local.send([chat(1, 2)])
    assert delete(local, "user", "ana").json() == {"traces": 0, "otel_table": None, "may_be_open": True}
    local.clock.now += 8 * 86400
    local.send([root(1, more=ANA)])
    local.advance()
    assert left(local) == [1]
    assert local.sql("SELECT value FROM state FINAL WHERE key LIKE 'deletion/%'") == [["null"]]


@embedded_only
def test_without_room_nothing_is_deleted_and_the_reply_says_what_it_takes(local, monkeypatch):
    local.send(run(1))
    monkeypatch.setattr(mutations, "_ROOM_FOR_A_FILE", "1e15")
    refused = delete(local, "trace", trace_id(1))
    assert refused.status_code == 507
    assert "rewriting its largest file takes 1,000,000,000.0 MB" in refused.json()["detail"]
    assert local.value("SELECT count() FROM arrivals") == 1


@embedded_only
def test_closing_the_store_ends_the_wait_for_a_deletion_that_does_not_advance(tmp_path):
    with in_process(tmp_path / "data") as local:
        local.send(run(1))
        local.database.execute("SYSTEM STOP MERGES span_rows")
        closing = threading.Timer(0.5, local.database.close)
        closing.start()
        with pytest.raises(StoreError, match="closed"):
            mutations.delete_rows(local.database, Layout(), SPANS, "1")
        closing.join()


def thin(local):
    thin_runs(local.database, local.database.layout, int(local.clock.now * 1000) + 40 * DAY_MS, 30)


@embedded_only
def test_without_room_old_runs_keep_their_details_until_there_is_some(local, monkeypatch):
    local.send(run(1))
    local.advance()
    with monkeypatch.context() as full_disk:
        full_disk.setattr(mutations, "_ROOM_FOR_A_FILE", "1e15")
        with pytest.raises(mutations.NoRoom):
            thin(local)
    assert local.record(trace_id(1))["input"] == "hello"
    thin(local)
    assert local.record(trace_id(1))["input"] is None


@embedded_only
def test_thinning_stops_waiting_when_the_disk_fills_meanwhile(local, monkeypatch):
    local.send(run(1))
    local.advance()
    local.database.execute("SYSTEM STOP MERGES run_rows")
    filling = threading.Timer(0.5, monkeypatch.setattr, [mutations, "_ROOM_FOR_A_FILE", "1e15"])
    filling.start()
    with pytest.raises(mutations.NoRoom):
        thin(local)
    filling.join()
    assert local.database.rows("SELECT count() > 0 FROM system.mutations WHERE NOT is_done") == [[1]]


@embedded_only
def test_a_new_retention_does_not_wait_for_room(local, monkeypatch, caplog):
    local.send(run(1))
    local.database.execute("SYSTEM STOP MERGES span_rows")
    monkeypatch.setattr(mutations, "_ROOM_FOR_A_FILE", "1e15")
    apply_retention(local.database, Retention(spans_days=5))
    assert apply_retention(local.database, Retention()).spans_days == 5
    assert "too full to apply the new retention to span_rows" in caplog.text
