"""What other tracing and evaluation tools export."""

import base64
import copy
import csv
import json
import zipfile
import zlib
from pathlib import Path
from uuid import UUID

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from tests.support.captures import capture
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.reading.assembly.assemble import read_runs
from tracegrade_scorers.reading.files.conversion import INPUT_TOKENS, SpanWriter, meet_totals
from tracegrade_scorers.reading.files.read import read_traces

# Every export below is of one task: a lookup that fails, its retry, and the answer. The costs are no list prices.
REQUEST, ANSWER, TRACE = "Where is order 7?", "It has shipped.", "ab" * 16
CALLS = [(1, 100, 0.01, "x"), (3, 200, 0.02, "7"), (5, 300, 0.03, None)]  # second, input tokens, cost, order asked for
TOOLS = [(2, "x", "no such order"), (4, "7", None)]  # second, order, error


def at(second):
    return f"2026-12-01T09:00:{second:02}Z"


def reply(order):
    call = {"id": f"call-{order}", "type": "function", "function": {"name": "lookup", "arguments": {"order": order}}}
    return {"role": "assistant", "tool_calls": [call]} if order else {"role": "assistant", "content": ANSWER}


def langfuse_observations():
    def observation(second, **fields):
        times = {"startTime": at(second), "endTime": at(second + 1)}
        return {"id": f"o-{second}", "traceId": "t-1", "parentObservationId": "o-0", **times, **fields}

    root = {"type": "SPAN", "name": "support", "input": REQUEST, "parentObservationId": None, "endTime": at(6)}
    return [
        observation(0, **root),
        *(
            observation(
                second,
                type="GENERATION",
                model="gpt-4o",
                output=reply(order),
                usageDetails={"input": tokens - 40, "input_cached_tokens": 40, "output": 10, "total": tokens + 10},
                costDetails={"total": cost},
            )
            for second, tokens, cost, order in CALLS
        ),
        *(
            observation(second, type="TOOL", name="lookup", input={"order": order}, statusMessage=error)
            | {"level": "ERROR" if error else "DEFAULT"}
            for second, order, error in TOOLS
        ),
    ]


LANGFUSE_TRACE = {"id": "t-1", "timestamp": at(0), "name": "support", "sessionId": "s", "bookmarked": False}
LANGFUSE_SCORE = {
    "id": "1",
    "traceId": "t-1",
    "name": "right",
    "dataType": "BOOLEAN",
    "value": 1,
    "stringValue": "True",
}


def langfuse_trace():
    return LANGFUSE_TRACE | {"input": REQUEST, "observations": langfuse_observations(), "scores": [LANGFUSE_SCORE]}


def langsmith_runs():
    def run(second, **fields):
        ids = {"id": str(UUID(int=second + 1)), "trace_id": str(UUID(int=1)), "parent_run_id": str(UUID(int=1))}
        return {**ids, "start_time": at(second), "end_time": at(second + 1), **fields}

    totals = {"prompt_tokens": 600, "completion_tokens": 30, "total_cost": "0.06", "end_time": at(6)}
    stats = {"right": {"n": 1, "avg": 1.0, "values": {"correct": 1}}}
    return [
        run(0, run_type="chain", name="support", inputs={"question": REQUEST}, parent_run_id=None)
        | {"feedback_stats": stats, "extra": {"metadata": {"thread_id": "s"}}, **totals},
        *(
            run(second, run_type="llm", name="ChatOpenAI", outputs={"choices": [{"message": reply(order)}]})
            | {"prompt_tokens": tokens, "completion_tokens": 10, "total_cost": str(cost)}
            | {"prompt_token_details": {"cache_read": 40}, "extra": {"metadata": {"ls_model_name": "gpt-4o"}}}
            for second, tokens, cost, order in CALLS
        ),
        *(
            run(second, run_type="tool", name="lookup", inputs={"input": str({"order": order})}, error=error)
            for second, order, error in TOOLS
        ),
    ]


def steps(model_attributes, tool_attributes, root_attributes):
    """Each span's second, name, kind, attributes and error."""
    return [
        (0, "support", "AGENT", root_attributes, None),
        *((call[0], "chat", "LLM", model_attributes(*call[1:]), None) for call in CALLS),
        *((second, "lookup", "TOOL", tool_attributes(order), error) for second, order, error in TOOLS),
    ]


def phoenix_spans():
    def model(tokens, cost, order):
        said = {"message.role": "assistant", "message.content": None if order else ANSWER}
        call = {"tool_call.function.name": "lookup", "tool_call.function.arguments": json.dumps({"order": order})}
        counts = {"prompt": float(tokens), "completion": 10.0, "prompt_details": {"cache_read": 40}}
        messages = [said | {"message.tool_calls": [call] if order else None}]
        return {"llm.model_name": "gpt-4o", "llm.token_count": counts, "llm.output_messages": messages} | {
            "llm.cost.total": cost
        }

    root = {"input.value": REQUEST, "metadata.session_id": "s"}
    return [
        {"name": name, "span_kind": kind, "attributes": attributes, "parent_id": f"{1:016x}" if second else None}
        | {"context": {"trace_id": TRACE, "span_id": f"{second + 1:016x}"}, "start_time": at(second)}
        | {"end_time": at(second + 1 if second else 6), "status_code": "ERROR" if error else "OK"}
        | {"status_message": error}
        for second, name, kind, attributes, error in steps(
            model, lambda order: {"input.value": json.dumps({"order": order})}, root
        )
    ]


def phoenix_rows():
    rows = [
        {key: value for key, value in span.items() if key not in ("context", "attributes")}
        | {f"{group}.{key}": value for group in ("context", "attributes") for key, value in span[group].items()}
        for span in phoenix_spans()
    ]
    columns = dict.fromkeys(key for row in rows for key in row)
    return [columns | row for row in rows]


PHOENIX_SCORE = {"name": "right", "annotator_kind": "HUMAN", "span_id": f"{1:016x}", "result": {"label": "correct"}}


def mlflow_trace(version):
    def model(tokens, cost, order):
        usage = {"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10}
        return {
            "mlflow.llm.model": "gpt-4o",
            "mlflow.chat.tokenUsage": usage | {"cache_read_input_tokens": 40},
            "mlflow.llm.cost": {"total_cost": cost},
            "mlflow.spanOutputs": {"choices": [{"message": reply(order)}]},
        }

    def spelled(digits):
        return f"0x{digits}" if version == 2 else base64.b64encode(bytes.fromhex(digits)).decode()

    spans = []
    root = {"mlflow.spanInputs": {"question": REQUEST}}
    for second, name, kind, own, error in steps(model, lambda order: {"mlflow.spanInputs": {"order": order}}, root):
        ids = {"trace_id": spelled(TRACE), "span_id": spelled(f"{second + 1:016x}")}
        parent, start = spelled(f"{1:016x}") if second else None, (1796115600 + second) * 10**9
        span = {"attributes": {key: json.dumps(value) for key, value in (own | {"mlflow.spanType": kind}).items()}}
        if version == 2:
            span |= {"name": f"{name}_{second}" if second else name, "context": ids, "parent_id": parent}
            span |= {"start_time": start, "end_time": start + 10**9}
            span |= {"status_code": "ERROR" if error else "OK", "status_message": error}
        else:
            span |= {"name": name, **ids, "parent_span_id": parent}
            span |= {"start_time_unix_nano": start, "end_time_unix_nano": start + 10**9}
            span |= {"status": {"code": f"STATUS_CODE_{'ERROR' if error else 'OK'}", "message": error}}
        spans.append(span)
    assessments = [
        {"assessment_name": "right", "feedback": {"value": "yes"}},
        {"assessment_name": "overridden", "feedback": {"value": False}, "valid": False},
        {"assessment_name": "expected", "expectation": {"value": "shipped"}},
    ]
    metadata = {"mlflow.trace_schema.version": str(version), "mlflow.trace.session": "s"}
    info = {"request_id": "r", "request_metadata": metadata}
    if version == 3:
        info = {"trace_id": "tr-r", "trace_metadata": metadata}
    return {"info": info | {"assessments": assessments}, "data": {"spans": spans}}


def inspect_log():
    events, messages = [], [{"role": "user", "content": REQUEST}]
    for (second, tokens, cost, order), tool in zip(CALLS, [*TOOLS, None], strict=True):
        call = {"id": f"call-{order}", "function": "lookup", "arguments": {"order": order}}
        message = {
            "role": "assistant",
            "content": "" if order else "attachment://a",
            "tool_calls": [call] * bool(order),
        }
        usage = {"input_tokens": tokens - 40, "input_tokens_cache_read": 40, "output_tokens": 10}
        output = {"choices": [{"message": message}], "usage": usage | {"total_tokens": tokens + 10, "total_cost": cost}}
        events.append(
            {"event": "model", "model": "openai/gpt-4o", "timestamp": at(second), "output": output}
            | {"input": [], "input_refs": [[0, len(messages)]]}
        )
        messages.append(message)
        if tool:
            error = tool[2] and {"type": "unknown", "message": tool[2]}
            events.append({"event": "tool", "timestamp": at(tool[0]), **call, "result": "shipped", "error": error})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": "shipped", "error": error})
    usage = {"input_tokens": 480, "input_tokens_cache_read": 120, "output_tokens": 30, "total_tokens": 630}
    sample = {"id": 1, "epoch": 1, "input": REQUEST, "events": events, "messages": messages}
    sample |= {"events_data": {"messages": messages}, "attachments": {"a": ANSWER}, "metadata": {"session_id": "s"}}
    sample |= {"scores": {"right": {"value": "C"}}, "model_usage": {"openai/gpt-4o": usage | {"total_cost": 0.06}}}
    return {"eval": {"task": "orders", "model": "openai/gpt-4o", "run_id": "r"}, "samples": [sample]}


def inspect_archive(zstd):
    log = inspect_log()
    members = {"header.json": {"eval": log["eval"]}, "samples/1_epoch_1.json": log["samples"][0]}
    with zipfile.ZipFile("log.eval", "w", zipfile.ZIP_STORED if zstd else zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            data = json.dumps(member).encode()
            archive.writestr(name, zstandard.compress(data[:9]) + zstandard.compress(data[9:]) if zstd else data)
            if zstd:
                entry = archive.getinfo(name)
                entry.compress_type, entry.file_size, entry.CRC = 93, len(data), zlib.crc32(data)
    return Path("log.eval")


def trajectory():
    listed = [{"source": "system", "message": "Be brief."}, {"source": "user", "message": REQUEST}]
    for (_, tokens, cost, order), tool in zip(CALLS, [*TOOLS, None], strict=True):
        metrics = {"prompt_tokens": tokens, "cached_tokens": 40, "completion_tokens": 10, "cost_usd": cost}
        step = {"source": "agent", "message": "" if order else [{"type": "text", "text": ANSWER}], "metrics": metrics}
        if tool:
            result = {"source_call_id": order, "content": tool[2] or "shipped", "extra": {"is_error": bool(tool[2])}}
            step["tool_calls"] = [{"tool_call_id": order, "function_name": "lookup", "arguments": {"order": order}}]
            step["observation"] = {"results": [result]}
        listed.append(step)
    totals = {"total_prompt_tokens": 600, "total_completion_tokens": 30, "total_cost_usd": 0.06}
    agent = {"name": "support", "version": "1", "model_name": "gpt-4o"}
    return {"schema_version": "ATIF-v1.7", "session_id": "s", "agent": agent, "steps": listed, "final_metrics": totals}


def table(rows, name="table.csv", cell=str, **options):
    with open(name, "w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)), **options)
        writer.writeheader()
        for row in rows:
            writer.writerow(
                {key: cell(value) if isinstance(value, dict | list) else value for key, value in row.items()}
            )
    return Path(name)


def saved(*exports):
    paths = [each if isinstance(each, Path) else Path(f"{place}.json") for place, each in enumerate(exports)]
    for path, export in zip(paths, exports, strict=True):
        if path is not export:
            path.write_text(json.dumps(export))
    return paths


def graded(*exports):
    return [grade([run], Config()) for run in read_runs(read_traces(saved(*exports)), Config())]


def totals(result):
    return result.llm_calls, result.input_tokens, result.output_tokens


def without(document, *keys):
    return {key: value for key, value in document.items() if key not in keys}


def snake_case(row):
    return {"".join(f"_{c.lower()}" if c.isupper() else c for c in key): value for key, value in row.items()}


def sample_only(*dropped):
    return inspect_log() | {"samples": [without(inspect_log()["samples"][0], *dropped)]}


EXPORTS = {
    "langfuse api": lambda: [langfuse_trace()],
    "langfuse page": lambda: [{"trace": langfuse_trace(), "observations": langfuse_observations()}],
    "langfuse lists": lambda: [
        {"data": each} for each in ([LANGFUSE_TRACE], langfuse_observations(), [LANGFUSE_SCORE])
    ],
    "langfuse sdk": lambda: [list(map(snake_case, [LANGFUSE_TRACE, LANGFUSE_SCORE, *langfuse_observations()]))],
    "langfuse csv": lambda: [
        table([LANGFUSE_TRACE | {"right": ["correct"], "tags": ["a"]}], "traces.csv", json.dumps),
        table(langfuse_observations(), cell=json.dumps, delimiter=";"),
    ],
    "langsmith list": lambda: [{"runs": langsmith_runs()[::-1]}],
    "langsmith tree": lambda: [
        langsmith_runs()[0]
        | {"child_runs": [without(run, "trace_id", "parent_run_id") for run in langsmith_runs()[1:]]}
    ],
    "langsmith csv": lambda: [
        table([without(run, "feedback_stats") for run in langsmith_runs()]),
        [{"key": "right", "score": True, "run_id": str(UUID(int=1))}],
    ],
    "phoenix api": lambda: [{"data": [PHOENIX_SCORE]}, {"data": phoenix_spans(), "next_cursor": None}],
    "phoenix records": lambda: [phoenix_rows(), [PHOENIX_SCORE]],
    "phoenix columns": lambda: [
        {key: {row["context.span_id"]: row[key] for row in phoenix_rows()} for key in phoenix_rows()[0]},
        [PHOENIX_SCORE],
    ],
    "phoenix split": lambda: [
        {"columns": list(phoenix_rows()[0]), "data": [list(row.values()) for row in phoenix_rows()]},
        [PHOENIX_SCORE],
    ],
    "phoenix csv": lambda: [table(phoenix_rows()), [PHOENIX_SCORE]],
    "mlflow 2": lambda: [mlflow_trace(2)],
    "mlflow 3": lambda: [mlflow_trace(3)],
    "mlflow rows": lambda: [table([mlflow_trace(2)["info"] | mlflow_trace(2)["data"] | {"tags": {}}])],
    "inspect json": lambda: [inspect_log()],
    "inspect without events": lambda: [sample_only("events")],
    "inspect deflate": lambda: [inspect_archive(zstd=False)],
    "inspect zstd": lambda: [inspect_archive(zstd=True)],
    "atif": lambda: [trajectory()],
}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("form", EXPORTS)
def test_every_form_gives_the_same_run_once_with_the_files_own_figures(form):
    exports = EXPORTS[form]()
    (result,) = graded(*exports, *exports)
    (run,) = result.runs
    assert (*totals(result), result.cached_input_tokens, result.retries) == (3, 600, 30, 120, 1)
    assert result.cost.total == pytest.approx(0.06)
    assert (run.input, run.output, run.session_id, run.ok, run.complete) == (REQUEST, ANSWER, "s", True, True)
    assert [(action.tool, action.arguments, action.error) for action in run.actions] == [
        ("lookup", {"order": order}, error) for _, order, error in TOOLS
    ]
    assert {name: score.passed for name, score in result.scores.items()} == ({} if form == "atif" else {"right": True})


@pytest.mark.parametrize(
    ("name", "expected", "cost", "scores"),
    [
        ("agent-prism-langfuse-1.json", (1, 1115, 101), 0.00240375, 5),
        ("atif-openhands-hello-world.json", (2, 220, 80), 0.00135, 0),
        ("inspect-websearch-addition.eval", (1, 587, 33), 0.002256, 1),
    ],
)
def test_real_files(name, expected, cost, scores):
    (result,) = graded(capture(f"cases/files/{name}"))
    assert (totals(result), result.cost.total, len(result.scores)) == (expected, pytest.approx(cost), scores)


def test_a_langsmith_root_alone_has_its_totals():
    (result,) = graded(langsmith_runs()[:1])
    assert (result.input_tokens, result.output_tokens, result.cost.total) == (600, 30, pytest.approx(0.06))


def test_inspects_grader_is_paid_for_but_does_not_speak_for_the_agent():
    log = inspect_log()
    (sample,) = log["samples"]
    usage = {"input_tokens": 50, "output_tokens": 5, "total_tokens": 55}
    output = {"choices": [{"message": {"role": "assistant", "content": "GRADE: I"}}], "usage": usage}
    sample["events"] += [
        {"event": "span_begin", "id": "g", "type": "scorer", "name": "grader", "timestamp": at(7)},
        {"event": "model", "span_id": "g", "model": "openai/o3", "timestamp": at(8), "output": output},
    ]
    sample["scores"] = {"right": {"value": "I"}, "style": {"value": {"tone": 0.5, "brief": True}}}
    log["samples"].append(sample | {"epoch": 2})
    result, second = graded(log)
    (run,) = result.runs
    assert (totals(result), run.model_calls[-1].agent) == ((4, 650, 35), "grader")
    assert run.output == ANSWER
    assert {name: score.value for name, score in result.scores.items()} == {
        "right": 0,
        "style.tone": 0.5,
        "style.brief": 1,
    }
    assert (run.label.task_id, run.label.success, second.runs[0].label.trial) == ("orders/1", False, 2)


def test_a_trajectory_with_only_final_totals_meets_them_and_says_so(capsys):
    document = trajectory()
    document["steps"] = [without(step, "metrics") for step in document["steps"]]
    (result,) = graded(document)
    assert (totals(result), result.cost.total) == ((3, 600, 30), pytest.approx(0.06))
    assert "0.json states totals beyond those of its steps" in capsys.readouterr().err


def test_sub_agents_grouped_calls_and_copied_context_of_a_trajectory():
    document = trajectory() | {"subagent_trajectories": [trajectory() | {"trajectory_id": "sub"}]}
    document["steps"][3]["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_id": "sub"}]
    document["steps"][4]["llm_call_count"] = 3
    document["steps"][2]["is_copied_context"] = True
    (result,) = graded(document)
    outer, *inner = result.actions
    assert (totals(result), [action.parent for action in inner]) == ((1 + 3 + 3, 1100, 50), [outer, outer])


@given(st.lists(st.none() | st.integers(0, 10**6), min_size=1, max_size=8), st.integers(0, 10**7))
def test_shared_totals_add_up(counts, total):
    writer = SpanWriter(TRACE, {}, 0)
    calls = [writer.add("chat", {INPUT_TOKENS: count}) for count in counts]
    meet_totals(calls, {INPUT_TOKENS: total})
    assert sum(int(call.attributes.get(INPUT_TOKENS, 0)) for call in calls) == max(total, sum(filter(None, counts)))


def places(value, path=()):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, member in members for place in [(*path, key), *places(member, (*path, key))]]


SOUND = [langfuse_trace(), langsmith_runs(), phoenix_rows(), mlflow_trace(3), inspect_log(), trajectory()]


@given(st.data(), st.sampled_from([None, "", "x", -1, 1e99, float("nan"), True, [], [1], {}, {"a": None}]))
def test_a_damaged_export_is_read_or_refused_by_name(data, damage):
    holder = export = copy.deepcopy(SOUND[data.draw(st.integers(0, len(SOUND) - 1))])
    *path, last = data.draw(st.sampled_from(places(export)))
    for key in path:
        holder = holder[key]
    holder[last] = damage
    try:
        results, refusal = graded(export), None
    except TracegradeError as error:
        results, refusal = [], str(error)
    assert refusal.startswith("0.json, line 1: ") if refusal else len(results) <= 2


def test_files_that_cannot_be_read_say_why():
    with zipfile.ZipFile("other.zip", "w") as archive:
        archive.writestr("a.txt", "")
    Path("cut.eval").write_bytes(inspect_archive(zstd=True).read_bytes()[:-40])
    Path("spans.parquet").write_bytes(b"PAR1\0")
    causes = {
        Path("other.zip"): "no Inspect log",
        Path("cut.eval"): "damaged, cut short",
        Path("spans.parquet"): "to_json",
        table([langsmith_runs()[0] | {"start_time": [1]}], "time.csv"): "is not a time",
        table([without(langsmith_runs()[-1], "name")], "nameless.csv"): "has no name",
        table([{"a": 1}], "other.csv"): "its columns are not",
        table([langsmith_runs()[1] | {"total_cost": "0,01"}]): "line 2: total_cost is '0,01'",
    }
    for path, cause in causes.items():
        with pytest.raises(TracegradeError, match=f"{path}.*{cause}"):
            graded(path)


def test_what_is_left_out_is_named(capsys):
    assert graded([LANGFUSE_TRACE], [PHOENIX_SCORE], {"info": {"trace_id": "tr-1"}, "data": {}}) == []
    assert graded([langsmith_runs()[-1] | {"run_type": "tol"}]) == []
    said = capsys.readouterr().err
    assert "run of unknown type" in said
    assert all(words in said for words in ("without its observations", "scores of 1 span(s)", "without its spans"))


@pytest.mark.parametrize(
    "asking",
    [
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "", "arguments": '{"id": 1}'}}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "input": {"id": 1}}]},
        {"type": "function_call", "call_id": "c", "arguments": '{"id": 1}'},
    ],
)
def test_a_transcript_drops_nothing_in_silence(asking, capsys):
    results = [{"role": "tool", "tool_call_id": name, "content": "done"} for name in "cd"]
    (result,) = graded(
        [{"role": "user", "content": "Pay"}, asking, *results, *[{"role": "critic", "content": "?"}] * 2]
    )
    assert [(each.tool, each.arguments, each.result) for each in result.actions] == [("(no name)", {"id": 1}, "done")]
    nameless, unasked, unknown = capsys.readouterr().err.splitlines()
    assert nameless.endswith("0.json has a tool call with no name, which is shown as (no name) (line 1, message 2)")
    assert "answers no call" in unasked
    assert unknown.endswith("(line 1, message 5, 'critic', and 1 more)")


@pytest.mark.parametrize("reward", [0.0, 1.0])
def test_a_benchmarks_label_is_a_score(reward):
    (result,) = graded({"task_id": 1, "reward": reward, "traj": [{"role": "user", "content": REQUEST}, reply(None)]})
    assert (result.scores["label"].value, result.scores["label"].passed) == (reward, bool(reward))
