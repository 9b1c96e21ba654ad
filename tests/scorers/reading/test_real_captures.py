"""Captures of real libraries and public data sets."""

import json

import pytest

from tests.support.captures import capture, dialect_names
from tests.support.traces import printed_record
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.reading.assembly.assemble import read_runs
from tracegrade_scorers.reading.files.read import read_traces


def graded_runs(*paths):
    return [grade([run], Config()) for run in read_runs(read_traces(paths), Config())]


@pytest.mark.parametrize("name", dialect_names())
def test_every_dialect_gives_its_truth(name):
    folder = capture(f"dialects/{name}")
    truth = json.loads((folder / "truth.json").read_text("utf-8"))
    (graded,) = graded_runs(*(path for path in folder.iterdir() if path.name != "truth.json"))
    record, call = printed_record(graded), graded.runs[0].model_calls[0]
    record["actions"] = [{key: action[key] for key in ("tool", "arguments", "ok")} for action in record["actions"]]
    record |= {"model": call.model, "response_model": call.response_model}
    keys = [key for key in truth if key in record and not (key in truth["only_in_free_text"] and record[key] is None)]
    assert {key: record[key] for key in keys} == {k: None if k in truth["not_in_trace"] else truth[k] for k in keys}
    assert (record["ok"], record["retries"]) == (True, 2 if "429" in name else 1)
    if "gpt" in truth["model"] and record["cached_input_tokens"]:
        assert [record["cost"][part] for part in ("total", "retry", "ideal")] == pytest.approx(
            [0.01176, 0.00282, 0.0086]
        )


# Runs, model calls, tokens in and out, actions, failed, repeated. Answer tools are no actions.
@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "tau-bench-gpt-4o-airline/gpt-4o-airline": (200, 2454, None, None, 1164, 73, 32),
        "tau2-bench-runs/gpt-4.1-telecom-solo-4trials": (20, 212, 1_755_892, 3352, 192, 0, 16),
        "tau2-bench-runs/gpt-4.1-telecom": (40, 620, 4_701_015, 45_153, 207, 0, 0),
        "tau2-bench-runs/gpt-4.1-finetuned-telecom": (40, 1013, 9_749_306, 37_043, 656, 10, 420),
        "tau2-bench-runs/gpt-4.1-retail": (40, 476, 2_425_565, 30_486, 299, 12, 0),
        "tau2-bench-runs/qwen2.5-7b-airline": (50, 732, 4_935_223, 79_867, 344, 79, 74),
        "traces-any-agent/AGNO_trace": (1, 3, 1396, 74, 2, 0, 0),
        "traces-any-agent/GOOGLE_trace": (1, 3, 2251, 86, 2, 0, 0),
        "traces-any-agent/LANGCHAIN_trace": (1, 4, 1262, 125, 2, 0, 0),
        "traces-any-agent/LLAMA_INDEX_trace": (1, 5, 1308, 255, 2, 0, 0),
        "traces-any-agent/OPENAI_trace": (1, 3, 1020, 76, 2, 0, 0),
        "traces-any-agent/SMOLAGENTS_trace": (1, 3, 2294, 87, 2, 0, 0),
        "traces-any-agent/TINYAGENT_trace": (1, 4, 1369, 156, 2, 0, 0),
        "traces-kagent/helm": (1, 2, 3776, 130, 1, 0, 0),
        "traces-kagent/helm_2": (1, 1, 1822, 43, 0, 0, 0),
        "traces-kagent/helm_3": (1, 2, 4047, 803, 1, 0, 0),
        "traces-kagent/k8s": (1, 1, 2203, 139, 0, 0, 0),
        "traces-kagent/tempo_export_with_batches": (1, 2, 4648, 129, 1, 0, 0),
        "traces-openinference/quo_tav_agent": (1, 3, None, None, 2, 0, 0),
        "traces-openinference/rag_earnings_agent": (1, 1, 629, 19, 0, 0, 0),
        "traces-openinference/smol_deep_research_agent": (1, 6, 17_952, 7122, 1, 0, 0),
        "traces-strands-evals/adk_live_spans": (1, 2, 379, 84, 1, 0, 0),
        "traces-strands-evals/autogen_live_spans": (1, 0, None, None, 1, 0, 0),
        "traces-strands-evals/pydantic_ai_live_spans": (1, 2, 1251, 78, 1, 0, 0),
        "traces-strands-evals/openai_agents_genai_live_spans": (1, 8, 1870, 253, 5, 0, 0),
        "traces-strands-evals/openai_agents_openinference_live_spans": (1, 5, 1228, 194, 4, 0, 0),
        "traces-strands-evals/smolagents_live_spans": (1, 2, 6256, 163, 1, 0, 0),
    }.items(),
)
def test_public_data_sets_add_up(name, expected):
    results = graded_runs(capture(f"data/{name}.json.gz"))
    actions = [action for graded in results for action in graded.runs[0].actions]

    def total(field):
        values = [getattr(graded, field) for graded in results]
        return None if None in values else sum(values)

    tokens = total("llm_calls"), total("input_tokens"), total("output_tokens")
    assert (len(results), *tokens, len(actions), sum(not a.ok for a in actions), total("repeated_calls")) == expected


def test_on_the_labelled_runs_every_loop_is_a_failure_and_reported_bills_are_kept():
    results = graded_runs(capture("data/tau-bench-gpt-4o-airline"), capture("data/tau2-bench-runs"))
    assert (len(results), sum(graded.retries for graded in results)) == (390, 137)
    assert [graded.runs[0].label.success for graded in results if graded.loops] == [False] * 16
    assert sum(graded.cost.total or 0 for graded in results) == pytest.approx(0.942952 + 3.111030 + 1.888618)
    assert not any(graded.cost.total == 0 for graded in results)


@pytest.mark.parametrize("convention", ["genai", "openinference"])
def test_sub_agents_hang_below_the_tool_that_ran_them(convention):
    (graded,) = graded_runs(capture(f"data/traces-strands-evals/openai_agents_{convention}_live_spans.json.gz"))
    multiply = next(action for action in graded.runs[0].actions if action.tool == "multiply_numbers")
    assert (multiply.agent, multiply.parent.tool, multiply.parent.agent) == (
        "math_specialist",
        "ask_math_specialist",
        "coordinator",
    )
