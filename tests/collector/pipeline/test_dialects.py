"""Every real capture gives the same record through the collector as from its file."""

import pytest

from tests.support.captures import capture, dialect_names
from tests.support.collector import in_process
from tests.support.traces import printed_record
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.grading.tasks import tasks_of
from tracegrade_scorers.reading.assembly.assemble import read_runs
from tracegrade_scorers.reading.files.read import read_traces


@pytest.mark.parametrize(
    "order",
    [
        "as_captured",
        "logs_last",
        pytest.param("smallest_trace_first", marks=pytest.mark.slow),
        pytest.param("largest_trace_first", marks=pytest.mark.slow),
    ],
)
def test_every_capture_gives_the_record_of_its_file(tmp_path, order):
    folders = [capture(f"dialects/{name}") for name in dialect_names()]
    files = [[path for path in sorted(folder.iterdir()) if path.name != "truth.json"] for folder in folders]
    # Captures share response ids, so they are read together, as the collector sees them.
    traces = list(read_traces([path for paths in files for path in paths]))
    runs = list(read_runs(traces, Config()))
    expected = {run.trace_id: printed_record(grade([run], Config())) for run in runs}
    for task in tasks_of(runs):  # a stored turn has the signals that its conversation shows in it
        whole = printed_record(grade(task, Config()))
        for run in task:
            own = [signal for signal in whole["signals"] if signal["trace_id"] == run.trace_id]
            expected[run.trace_id] |= {"signals": own, "unchecked_signals": whole["unchecked_signals"]}
    assert len(expected) >= len(folders)
    with in_process(tmp_path) as local:
        if order == "as_captured":
            for path in (path for paths in files for path in paths):
                kind = {"Content-Type": "application/json"} if path.suffix == ".json" else {}
                assert local.post(path.read_bytes(), f"/v1/{path.stem}", **kind).status_code == 200
        elif order == "logs_last":
            local.send([span for trace in traces for span in reversed(trace.spans)])
            local.advance()
            local.send(logs=[record for trace in traces for record in trace.logs * 2])
        else:
            small, large = ([t for t in traces if (len(t.spans) == 1) is single] for single in (True, False))
            for part in (small, large) if order == "smallest_trace_first" else (large, small):
                local.send([s for t in part for s in t.spans], [record for t in part for record in t.logs])
                local.advance()
        local.advance(601)
        assert {row[0] for row in local.sql("SELECT trace_id FROM runs")} == expected.keys()
        for trace_id, record in expected.items():
            assert local.record(trace_id) == {**record, "weight": 1}
        calls = sum(record["llm_calls"] for record in expected.values())
        assert local.value("SELECT sum(llm_calls) FROM tasks") == calls
        assert local.value("SELECT count() FROM task_steps WHERE kind = 'model'") == local.value(
            "SELECT count() FROM steps WHERE kind = 'model'"
        )
