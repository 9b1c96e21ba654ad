"""The instrumentation and the readers make the same of each provider's and framework's messages and usage."""

import json

import pytest
from anthropic import types as anthropic
from google.genai import types as gemini
from langchain_core import messages as langchain
from openai.types import chat

import tracegrade
from tracegrade._adapters.frameworks.langchain_models import _reply
from tracegrade._adapters.wire.formats.anthropic import AnthropicMessages
from tracegrade._adapters.wire.formats.base import Embeddings
from tracegrade._adapters.wire.formats.gemini import GenerateContent
from tracegrade._adapters.wire.formats.openai_chat import Chat
from tracegrade._adapters.wire.formats.openai_responses import Responses
from tracegrade._shared.messages import messages_from, semconv_messages
from tracegrade._shared.semconv_messages import convert
from tracegrade._shared.usage import Usage, usage_from
from tracegrade._shared.usage_attributes import usage_in

ARGUMENTS = {"id": 7}
FUNCTION = {"name": "find", "arguments": json.dumps(ARGUMENTS)}
ASKS = ("assistant", "One moment.", [("c1", "find", ARGUMENTS)], [])
ANSWERED = ("tool", "", [], [("c1", "no", None)])
FAILED = ("tool", "", [], [("c1", "no", True)])
REFUSED = ("assistant", "I cannot.", [], [])
CUSTOM = ("assistant", "", [("c1", "shell", "ls -l")], [])
OPENAI_ASKS = {
    "role": "assistant",
    "content": "One moment.",
    "tool_calls": [{"id": "c1", "type": "function", "function": FUNCTION}],
}
BLOCKS = [
    {"type": "thinking", "thinking": "Hm.", "signature": "s"},
    {"type": "text", "text": "One moment."},
    {"type": "tool_use", "id": "c1", "name": "find", "input": ARGUMENTS},
]
GEMINI_ASKS = {
    "role": "model",
    "parts": [
        {"text": "Hm.", "thought": True},
        {"text": "One moment."},
        {"functionCall": {"id": "c1", "name": "find", "args": ARGUMENTS}},
    ],
}
BEDROCK_ASKS = {
    "role": "assistant",
    "content": [
        {"reasoningContent": {"reasoningText": {"text": "Hm."}}},
        {"text": "One moment."},
        {"toolUse": {"toolUseId": "c1", "name": "find", "input": ARGUMENTS}},
    ],
}
RESPONSES_ASKS = [
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "One moment."}]},
    {"type": "function_call", "id": "fc_1", "call_id": "c1", **FUNCTION},
]
LANGCHAIN = [
    langchain.AIMessage("One moment.", tool_calls=[{"id": "c1", "name": "find", "args": ARGUMENTS}]),
    langchain.ToolMessage("no", tool_call_id="c1", status="error"),
]
ANTHROPIC_RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "no"}]}
BEDROCK_RESULT = {"toolResult": {"toolUseId": "c1", "status": "error", "content": [{"text": "no"}]}}
VERCEL_CALL = {"type": "tool-call", "toolCallId": "c1", "toolName": "find", "input": ARGUMENTS}
VERCEL_RESULT = {"type": "tool-result", "toolCallId": "c1", "output": {"type": "error-text", "value": "no"}}
CUSTOM_CALL = {"id": "c1", "type": "custom", "custom": {"name": "shell", "input": "ls -l"}}

SHAPES = {
    "openai": ([OPENAI_ASKS, {"role": "tool", "tool_call_id": "c1", "content": "no"}], [ASKS, ANSWERED]),
    "openai objects": ([chat.ChatCompletionMessage(**OPENAI_ASKS)], [ASKS]),
    "openai refusal": ([{"role": "assistant", "content": None, "refusal": "I cannot."}], [REFUSED]),
    "openai custom tool": ([{"role": "assistant", "tool_calls": [CUSTOM_CALL]}], [CUSTOM]),
    "openai legacy": (
        [{"role": "assistant", "function_call": FUNCTION}, {"role": "function", "name": "find", "content": "no"}],
        [("assistant", "", [(None, "find", ARGUMENTS)], []), ("tool", "", [], [(None, "no", None)])],
    ),
    "openai image": (
        [{"role": "developer", "content": [{"type": "image_url", "image_url": {}}, {"type": "text", "text": "See"}]}],
        [("system", "See", [], [])],
    ),
    "responses": (
        [*RESPONSES_ASKS, {"type": "function_call_output", "call_id": "c1", "output": "no"}],
        [ASKS, ANSWERED],
    ),
    "responses refusal": ([{"role": "assistant", "content": [{"type": "refusal", "refusal": "I cannot."}]}], [REFUSED]),
    "responses custom tool": (
        [
            {"type": "custom_tool_call", "call_id": "c1", "name": "shell", "input": "ls -l"},
            {"type": "custom_tool_call_output", "call_id": "c1", "output": "no"},
        ],
        [CUSTOM, ANSWERED],
    ),
    "anthropic": (
        [
            {"role": "assistant", "content": BLOCKS},
            {"role": "user", "content": [ANTHROPIC_RESULT | {"is_error": True}]},
        ],
        [ASKS, FAILED],
    ),
    "anthropic objects": (
        [{"role": "assistant", "content": [anthropic.TextBlock(**BLOCKS[1]), anthropic.ToolUseBlock(**BLOCKS[2])]}],
        [ASKS],
    ),
    "gemini": (
        [GEMINI_ASKS, {"role": "user", "parts": [{"functionResponse": {"id": "c1", "response": {"n": 1}}}]}],
        [ASKS, ("tool", "", [], [("c1", '{"n":1}', None)])],
    ),
    "gemini objects": ([gemini.Content(**GEMINI_ASKS)], [ASKS]),
    "bedrock": ([BEDROCK_ASKS, {"role": "user", "content": [BEDROCK_RESULT]}], [ASKS, FAILED]),
    "langchain objects": (LANGCHAIN, [ASKS, FAILED]),
    "langchain stored": (langchain.messages_to_dict(LANGCHAIN), [ASKS, FAILED]),
    "langchain serialized": ([message.to_json() for message in LANGCHAIN], [ASKS, FAILED]),
    "langchain refusal": ([langchain.AIMessage("", additional_kwargs={"refusal": "I cannot."})], [REFUSED]),
    "vercel": (
        [{"role": "assistant", "content": [BLOCKS[1], VERCEL_CALL]}, {"role": "tool", "content": [VERCEL_RESULT]}],
        [ASKS, FAILED],
    ),
    "conventions": (convert([OPENAI_ASKS]), [ASKS]),
}


def summary(messages):
    return [
        (
            message.role,
            message.text,
            [(call.id, call.name, call.arguments) for call in message.calls],
            [(result.id, result.text, result.failed) for result in message.results],
        )
        for message in messages
    ]


@pytest.mark.parametrize("name", SHAPES)
def test_messages_read_alike_from_our_span_and_from_another_librarys(spans, name):
    messages, expected = SHAPES[name]
    with tracegrade.llm_call("gpt-4o", messages=messages):
        pass
    ours = semconv_messages(spans[0].attributes["gen_ai.input.messages"], "user")
    theirs = messages_from(json.dumps(messages, default=lambda value: value.model_dump(mode="json")))
    assert ours == theirs
    assert summary(ours) == expected


@pytest.mark.parametrize("reply", [{"role": "assistant", "content": BLOCKS}, GEMINI_ASKS, BEDROCK_ASKS, RESPONSES_ASKS])
def test_a_span_keeps_reasoning_and_the_order_of_parts(reply):
    assert convert(reply) == [
        {
            "role": "assistant",
            "parts": [
                {"type": "reasoning", "content": "Hm."},
                {"type": "text", "content": "One moment."},
                {"type": "tool_call", "id": "c1", "name": "find", "arguments": ARGUMENTS},
            ],
        }
    ]


def on_the_wire(api, key="usage"):
    def read(usage):
        reader = api()
        reader.read({key: usage})
        return reader.reply

    return read


CHAT = {"prompt_tokens": 1000, "completion_tokens": 50}
USAGES = {
    "openai": (
        on_the_wire(Chat),
        CHAT | {"prompt_tokens_details": {"cached_tokens": 600}, "completion_tokens_details": {"reasoning_tokens": 20}},
        Usage(1000, 50, 600, None, 20),
    ),
    "deepseek": (on_the_wire(Chat), CHAT | {"prompt_cache_hit_tokens": 600}, Usage(1000, 50, 600)),
    "a gateway with Anthropic's keys": (
        on_the_wire(Chat),
        CHAT | {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 100},
        Usage(1000, 50, 600, 100),
    ),
    "a gateway with both sets of keys": (
        on_the_wire(Chat),
        CHAT | {"cache_read_input_tokens": 0, "prompt_tokens_details": {"cached_tokens": 600}},
        Usage(1000, 50, 600),
    ),
    "responses": (
        on_the_wire(Responses),
        {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 600}},
        Usage(1000, 50, 600),
    ),
    "embeddings": (on_the_wire(Embeddings), {"prompt_tokens": 8, "total_tokens": 8}, Usage(8)),
    "anthropic": (
        on_the_wire(AnthropicMessages),
        {"input_tokens": 300, "output_tokens": 50, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 100},
        Usage(1000, 50, 600, 100),
    ),
    "gemini": (
        on_the_wire(GenerateContent, "usageMetadata"),
        {"promptTokenCount": 900, "toolUsePromptTokenCount": 100, "candidatesTokenCount": 30, "thoughtsTokenCount": 20},
        Usage(1000, 50, None, None, 20),
    ),
    "langchain": (
        lambda usage: _reply(langchain.AIMessage("", usage_metadata=usage)),
        {
            "input_tokens": 1000,
            "output_tokens": 50,
            "total_tokens": 1050,
            "input_token_details": {"cache_read": 600, "cache_creation": 100},
            "output_token_details": {"reasoning": 20},
        },
        Usage(1000, 50, 600, 100, 20),
    ),
}


@pytest.mark.parametrize("name", USAGES)
def test_usage_reads_alike_from_our_span_and_from_another_librarys(name):
    instrumented, usage, expected = USAGES[name]
    ours = usage_in({key: str(value) for key, value in instrumented(usage).attributes().items()})
    assert ours == usage_from(json.dumps(usage)) == expected
