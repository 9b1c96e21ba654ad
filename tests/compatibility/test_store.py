"""A store and a backup that a release wrote open with every row intact, and go on working."""

import json

import pytest

from tests.compatibility.contents import post_report, view_rows
from tests.compatibility.corrections import corrected, without_additions
from tests.compatibility.product import RELEASES, Workspace, wait_for
from tests.compatibility.released import differences, opened_store, released_answers, row_differences

pytestmark = [pytest.mark.long, pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)]


def assert_intact(collector, answers):
    today = view_rows(collector)
    found = [each for view, rows in answers["views"].items() for each in row_differences(rows, today[view], view)]
    for path, reply in answers["api"].items():
        found += differences(
            corrected(path, reply, answers["views"]["runs"]), without_additions(path, collector.json(path)), path
        )
    assert found == []


def conversation(collector, session):
    rows = collector.rows(f"SELECT trace_ids, input_tokens, tenant FROM tasks WHERE session_id = '{session}'")
    assert len(rows) <= 1
    return rows[0] if rows else {"trace_ids": []}


def test_a_store_opens_whole_and_goes_on_working(release, tmp_path):
    answers = released_answers(release)
    with opened_store(release, tmp_path, answers["closed_at"]) as (workspace, collector):
        url = ("--url", collector.url)
        assert_intact(collector, answers)

        before = conversation(collector, "visit-1")
        workspace.talk(collector, "1.0", "north", "ines", "visit-1", "Goodbye")
        wait_for(lambda: conversation(collector, "visit-1") != before)
        after = conversation(collector, "visit-1")
        assert after["trace_ids"][:-1] == before["trace_ids"]
        assert (after["tenant"], after["input_tokens"]) == ("north", before["input_tokens"] + 1000)

        workspace.run("backup", "again.zip", *url)
        whole = view_rows(collector)
        south = {run["trace_id"] for run in whole["runs"] if run["tenant"] == "south"}
        assert south
        workspace.run("delete", "--tenant", "south", *url)
        for view, rows in view_rows(collector).items():
            kept = [row for row in whole[view] if row.get("trace_id", row.get("TraceId")) not in south]
            assert list(row_differences(kept, rows, view)) == []

        workspace.run("restore", "again.zip", *url)
        wait_for(lambda: len(conversation(collector, "visit-2")["trace_ids"]) == 2)
        restored = view_rows(collector)
        for view in ("runs", "tasks", "steps", "otel_traces"):
            assert len(restored[view]) == len(whole[view]), view


def test_a_backup_restores_whole_and_a_report_is_taken(release, tmp_path):
    (tmp_path / "tracegrade.toml").write_text('[collector.retention]\nspans_days = "forever"\nruns_days = "forever"\n')
    workspace = Workspace(tmp_path)
    with workspace.serve() as collector:
        workspace.run("restore", release / "backup.zip", "--url", collector.url)
        collector.wait_until_scored()
        answers = released_answers(release)
        assert_intact(collector, answers)

        report = json.loads((release / "report.json").read_bytes())
        posted = post_report(collector, report)["id"]
        assert list(differences(report, collector.json(f"/api/evals/{posted}")["report"])) == []
        for eval_id in (posted, answers["views"]["evals"][0]["id"]):
            page = collector.get(f"/evals/{eval_id}/report").raise_for_status().text
            assert [task["id"] for task in report["cases"] + report["scenarios"] if task["id"] not in page] == []
