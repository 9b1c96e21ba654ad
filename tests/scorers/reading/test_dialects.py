"""One small exchange in each dialect: a model call asks for `look`, which returns `found`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.traces import Script
from tracegrade._shared.messages import messages_from, semconv_messages
from tracegrade._shared.values import decoded
from tracegrade_collector.store.results.rows import graded_row
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.model.span import Event, LogRecord, Trace
from tracegrade_scorers.reading.assembly.assemble import read_run

ARGUMENTS = {"city": "Lugo"}
OPENAI_CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": json.dumps(ARGUMENTS)}}
OPENAI_REPLY = {"role": "assistant", "content": None, "tool_calls": [OPENAI_CALL]}
OPENAI_USAGE = {"prompt_tokens": 120, "completion_tokens": 6, "prompt_tokens_details": {"cached_tokens": 100}}
ANTHROPIC_USAGE = {"input_tokens": 20, "output_tokens": 6, "cache_read_input_tokens": 100}
ANTHROPIC_REPLY = {
    "role": "assistant",
    "content": [{"type": "tool_use", "id": "c1", "name": "look", "input": ARGUMENTS}],
}
SEMCONV = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.usage.input_tokens": 120,
    "gen_ai.usage.output_tokens": 6,
    "gen_ai.usage.cache_read.input_tokens": 100,
}
ASKS = {"gen_ai.output.messages": [{"role": "assistant", "parts": [{"type": "tool_call", "name": "look"}]}]}
FLAT_CALL = "llm.output_messages.0.message.tool_calls.0.tool_call.function."
KEYWORDS = {"args": [], "kwargs": ARGUMENTS}

DIALECTS = {
    "openinference": (
        {
            "openinference.span.kind": "LLM",
            "llm.model_name": "gpt-4o",
            "llm.token_count.prompt": 120,
            "llm.token_count.completion": 6,
            "llm.token_count.prompt_details.cache_read": 100,
            FLAT_CALL + "name": "look",
            FLAT_CALL + "arguments": ARGUMENTS,
        },
        {"openinference.span.kind": "TOOL", "tool.name": "look", "input.value": "Lugo", "output.value": "found"},
    ),
    "openllmetry": (
        {
            "llm.request.type": "chat",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.prompt_tokens": 120,
            "gen_ai.usage.completion_tokens": 6,
            "gen_ai.usage.cache_read_input_tokens": 100,
            "gen_ai.completion.0.tool_calls.0.name": "look",
        },
        {"traceloop.span.kind": "tool", "traceloop.entity.input": KEYWORDS, "traceloop.entity.output": '"found"'},
    ),
    "vercel": (
        {
            "ai.operationId": "ai.streamText.doStream",
            "ai.model.id": "gpt-4o",
            "ai.usage.inputTokens": 20,
            "ai.usage.outputTokens": 6,
            "ai.response.providerMetadata": {"anthropic": {"usage": ANTHROPIC_USAGE}},
            "ai.response.toolCalls": [{"toolCallId": "c1", "toolName": "look", "input": json.dumps(ARGUMENTS)}],
        },
        {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "look", "ai.toolCall.result": '"found"'},
    ),
    "langfuse": (
        {
            "langfuse.observation.type": "generation",
            "langfuse.observation.model.name": "gpt-4o",
            "langfuse.observation.usage_details": {"input": 20, "input_cache_read": 100, "output": 6, "total": 126},
            "langfuse.observation.output": OPENAI_REPLY,
        },
        {"langfuse.observation.type": "tool", "langfuse.observation.output": "found"},
    ),
    "langsmith": (
        {
            "langsmith.span.kind": "llm",
            "gen_ai.completion": {"model": "gpt-4o", "choices": [{"message": OPENAI_REPLY}], "usage": OPENAI_USAGE},
        },
        {"langsmith.span.kind": "tool", "gen_ai.completion": {"output": "found"}},
    ),
    "mlflow": (
        {
            "mlflow.spanType": '"CHAT_MODEL"',
            "mlflow.spanOutputs": {**ANTHROPIC_REPLY, "model": "gpt-4o", "usage": ANTHROPIC_USAGE},
        },
        {"mlflow.spanType": '"TOOL"', "mlflow.spanOutputs": '"found"'},
    ),
    "logfire": (
        {
            "logfire.span_type": "span",
            "request_data": {"model": "gpt-4o"},
            "response_data": {"message": OPENAI_REPLY, "usage": OPENAI_USAGE},
        },
        {"logfire.span_type": "span", "code.function": "look", "return": "found"},
    ),
    "openlit": (
        {**SEMCONV, **ASKS, "gen_ai.tool.name": "look", "gen_ai.client.token.usage": 126},
        {"function.args": "()", "function.kwargs": repr(ARGUMENTS), "gen_ai.output.messages": "found"},
    ),
    "google_adk": (
        {
            "gen_ai.request.model": "gpt-4o",
            "gcp.vertex.agent.llm_request": "{}",
            "gcp.vertex.agent.llm_response": {
                "content": {"role": "model", "parts": [{"function_call": {"name": "look", "args": ARGUMENTS}}]},
                "usage_metadata": {
                    "prompt_token_count": 120,
                    "cached_content_token_count": 100,
                    "candidates_token_count": 2,
                    "thoughts_token_count": 4,
                },
            },
        },
        {
            "gcp.vertex.agent.llm_request": "{}",
            "gcp.vertex.agent.tool_call_args": ARGUMENTS,
            "gcp.vertex.agent.tool_response": "found",
        },
    ),
}


def exchange(model, tool):
    script = Script()
    with script.below(script.span("request")):
        script.span("model", model)
        script.span("look", tool)
    return script


def assert_reads_right(run):
    (call,), (action,) = run.model_calls, run.actions
    assert (call.model or call.response_model, call.usage.input, call.usage.cached, call.usage.output) == (
        "gpt-4o",
        120,
        100,
        6,
    )
    assert (action.tool, action.arguments, action.result, action.asked_by) == ("look", ARGUMENTS, "found", call)


@pytest.mark.parametrize("name", DIALECTS)
def test_dialect(name):
    assert_reads_right(exchange(*DIALECTS[name]).run())


def test_content_in_span_events():
    script = exchange(SEMCONV, {"gen_ai.operation.name": "execute_tool"})
    asked = [{"toolUse": {"toolUseId": "c1", "name": "look", "input": ARGUMENTS}}]
    script.spans[1].events = (Event("gen_ai.choice", 0, {"message": json.dumps(asked)}),)
    script.spans[2].events = (Event("gen_ai.choice", 0, {"message": '[{"text": "found"}]'}),)
    assert_reads_right(script.run())


def test_content_in_log_records():
    script = exchange(SEMCONV, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "found"})
    log = LogRecord(
        script.trace_id, script.spans[1].span_id, 0, "gen_ai.choice", json.dumps({"message": OPENAI_REPLY}), {}, {}
    )
    assert_reads_right(read_run(Trace(script.spans, [log, log]), Config()))


def test_openlit_leaves_anthropics_cache_out_even_where_the_figures_do_not_show_it():
    script = Script()
    script.model(500, cached=100, extra={"gen_ai.sdk.version": "1"}, scope="openlit.instrumentation.anthropic")
    assert script.graded().input_tokens == 600


@pytest.mark.parametrize(
    "result",
    [
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "no", "is_error": True}]},
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "c1", "status": "error", "content": [{"text": "no"}]}}],
        },
        {"type": "tool", "data": {"content": "no", "tool_call_id": "c1", "status": "error"}},
        {
            "role": "tool",
            "content": [{"type": "tool-result", "toolCallId": "c1", "output": {"type": "error-text", "value": "no"}}],
        },
        {"type": "function_call_output", "call_id": "c1", "output": "no", "is_error": True},
    ],
)
def test_flagged_results_in_each_providers_shape(result):
    ((read,),) = [message.results for message in messages_from([result])]
    assert (read.id, read.text, read.failed) == ("c1", "no", True)


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.conversation.id": "s", "user.id": "u", "tenant.id": "t"},
        {"session.id": "s", "metadata": {"user_id": "u", "tenant": "t"}},
        {f"ai.telemetry.metadata.{key}": key[0] for key in ("sessionId", "userId", "tenantId")},
    ],
)
def test_session_user_and_tenant(attributes):
    script = Script()
    with script.agent(extra=attributes):
        script.model()
    run = script.run()
    assert (run.session_id, run.user, run.tenant) == ("s", "u", "t")


def _keys(value):
    if isinstance(value, dict):
        return {*value, *_keys(list(value.values()))}
    return {key for item in value for key in _keys(item)} if isinstance(value, list | tuple) else set()


KEYS = sorted(
    _keys([*DIALECTS.values(), SEMCONV])
    | {"gen_ai.input.messages", "input.value", "generations", "messages", "kwargs", "data", "toolResult", "output"}
    | {"metadata", "events", "tracegrade.label", "gen_ai.prompt.0.role", "status", "isError", "blocks", "error", "text"}
)
WORDS = ["text", "tool", "user", "assistant", "constructor", "tool_call", "tool_result", "chat", "LLM", "TOOL", "look"]
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=10,
)
damage = st.dictionaries(st.sampled_from(KEYS), anything, max_size=5)


@pytest.mark.parametrize("name", DIALECTS)
@given(model=damage, tool=damage, everywhere=anything)
def test_no_attribute_value_breaks_a_dialect(name, model, tool, everywhere):
    good_model, good_tool = DIALECTS[name]
    structured = {key: everywhere for key, value in (good_model | good_tool).items() if isinstance(value, dict | list)}
    for script in (
        exchange(good_model | model, good_tool | tool),
        exchange(good_model | structured, good_tool | structured),
    ):
        script.model()
        json.dumps([script.record(), graded_row(script.graded(), 1)], allow_nan=False)


parts = st.fixed_dictionaries(
    {"type": st.sampled_from(WORDS)},
    optional={
        key: st.sampled_from(["", "x", {}, {"a": 1}, '{"a": 1}', None])
        for key in ("id", "name", "arguments", "content")
    },
)
semconv = st.fixed_dictionaries(
    {"role": st.sampled_from(WORDS), "parts": st.lists(parts | anything, max_size=3) | anything}
)


@given(st.lists(semconv, max_size=3) | anything)
def test_the_quick_reader_of_the_conventions_agrees_with_the_general_one(value):
    text = json.dumps(value)
    assert semconv_messages(text, "user") == messages_from(decoded(text), "user")
