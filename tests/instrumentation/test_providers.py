"""The real provider SDKs in hand-written loops, with no decorator and no root span."""

import asyncio
import gc
import json
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

import tracegrade
from tests.instrumentation.task import ANSWER, QUESTION, SCRIPT, THROTTLED, assert_is_the_task, make_tools, records, use
from tests.support.model_server import ModelServer, Reply
from tracegrade._adapters.wire import stream_usage
from tracegrade._adapters.wire.formats.openai_chat import Chat
from tracegrade._tracing.content import policy

ASK = {"model": "gpt-4o", "messages": [{"role": "user", "content": "hi"}]}
ASK_CLAUDE = {**ASK, "model": "claude-sonnet-4-6", "max_tokens": 99}


def openai_client(model, kind=openai.OpenAI, **options):
    return kind(base_url=f"{model.url}/v1", api_key="test", **options)


def chat_loop(model, tools, stream=False, question=QUESTION):
    client, messages = openai_client(model), [{"role": "user", "content": question}]
    while True:
        if stream:
            with client.chat.completions.stream(model="gpt-4o", messages=messages) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = use(tools, call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses_loop(model, tools, stream):
    client, request = openai_client(model), {"input": QUESTION}
    while True:
        if stream:
            with client.responses.stream(model="gpt-4o", **request) as events:
                response = events.get_final_response()
        else:
            response = client.responses.create(model="gpt-4o", **request)
        results = [
            {
                "type": "function_call_output",
                "call_id": c.call_id,
                "output": use(tools, c.name, json.loads(c.arguments)),
            }
            for c in response.output
            if c.type == "function_call"
        ]
        if not results:
            return response.output_text
        request = {"input": results, "previous_response_id": response.id}


def anthropic_loop(model, tools, stream):
    client, messages = anthropic.Anthropic(base_url=model.url, api_key="test"), [{"role": "user", "content": QUESTION}]
    while True:
        if stream:
            with client.messages.stream(**{**ASK_CLAUDE, "messages": messages}) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**{**ASK_CLAUDE, "messages": messages})
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": use(tools, block.name, block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        if not results:
            return reply.content[0].text
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def gemini_client(model):
    from google import genai

    retries = {"attempts": 2, "initial_delay": 0.001, "max_delay": 0.001, "jitter": 0.001}
    return genai.Client(api_key="test", vertexai=False, http_options={"base_url": model.url, "retry_options": retries})


def gemini_loop(model, tools, stream):
    """This SDK calls the tools itself."""
    client = gemini_client(model)
    request = {"model": "gemini-2.5-flash", "contents": QUESTION, "config": {"tools": list(tools.values())}}
    if stream:
        return "".join(chunk.text or "" for chunk in client.models.generate_content_stream(**request))
    return client.models.generate_content(**request).text


@pytest.mark.parametrize("wrapped", [False, True], ids=["plain tools", "wrapped tools"])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("loop", [chat_loop, responses_loop, anthropic_loop, gemini_loop])
def test_a_loop_with_no_root_is_one_run(spans, model, loop, stream, wrapped):
    model.play(THROTTLED)
    assert loop(model, tracegrade.wrap_tools(make_tools()) if wrapped else make_tools(), stream) == ANSWER
    assert_is_the_task(spans, retries=2)
    assert sum("gen_ai.response.time_to_first_chunk" in span.attributes for span in spans) == 4 * stream


def test_the_task_costs_what_the_price_list_says(spans, model):
    model.play(SCRIPT)
    tracegrade.agent(lambda question: chat_loop(model, make_tools()))(QUESTION)
    cost = assert_is_the_task(spans)["cost"]
    assert [cost["total"], cost["retry"], cost["ideal"]] == pytest.approx([0.01176, 0.00282, 0.0086])


@pytest.mark.parametrize("wrapped", [False, True])
def test_with_content_off_the_run_still_reads(spans, model, wrapped):
    policy.capture = False
    model.play(SCRIPT)
    chat_loop(model, tracegrade.wrap_tools(make_tools()) if wrapped else make_tools())
    assert assert_is_the_task(spans, content=False)["identical_retries"] == 1
    assert not any(word in span.to_json() for span in spans for word in ("Madrid", "Form 036", "timed out"))


def test_loops_at_once_and_later_turns_stay_apart(spans, model):
    def script(request):
        last = request["messages"][-1]
        return Reply("done") if last["role"] == "tool" else Reply(calls=[("echo", {"text": last["content"]})])

    model.play(script)
    tools = tracegrade.wrap_tools({"echo": lambda text: text})
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda question: chat_loop(model, tools, question=question), "abcdef"))
    found = [(run["input"], run["llm_calls"], [each["arguments"] for each in run["actions"]]) for run in records(spans)]
    assert sorted(found) == [(question, 2, [{"text": question}]) for question in "abcdef"]


def test_the_programs_own_retry_joins_the_run_and_a_last_failure_fails_it(spans, model):
    client = openai_client(model, max_retries=0)
    model.play([Reply(status=500), Reply("fine"), Reply(status=500)])
    for _ in range(3):
        try:
            client.chat.completions.create(**ASK)
        except openai.InternalServerError:
            continue
    tracegrade.flush()
    assert [(run["ok"], run["retries"]) for run in records(spans)] == [(True, 1), (False, 0)]


def model_spans(spans):
    return [span for span in spans if "gen_ai.request.model" in span.attributes]


@pytest.mark.parametrize("ending", ["with", "close", "drop", "unread", "all"])
@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_stream_leaves_one_span_however_it_ends(spans, model, provider, mode, ending):
    model.play([Reply("x" * 40, input_tokens=17, output_tokens=171)])

    async def maybe(value):
        return await value if mode == "async" else value

    async def read():
        if provider == "openai":
            client = openai_client(model, openai.AsyncOpenAI if mode == "async" else openai.OpenAI)
            stream = await maybe(client.chat.completions.create(**ASK, stream=True))
        else:
            kind = anthropic.AsyncAnthropic if mode == "async" else anthropic.Anthropic
            client = kind(base_url=model.url, api_key="test")
            stream = await maybe(client.messages.create(**ASK_CLAUDE, stream=True))
        if ending != "unread":
            await anext(stream) if mode == "async" else next(stream)
        if ending == "all":
            [chunk async for chunk in stream] if mode == "async" else list(stream)
        if ending in ("with", "all"):
            await maybe((stream.__aexit__ if mode == "async" else stream.__exit__)(None, None, None))
        elif ending == "close":
            await maybe(stream.close())
        else:
            del stream
            gc.collect()
            await asyncio.sleep(0.02)
        assert len(model_spans(spans)) == 1
        await maybe(client.close())

    asyncio.run(read())
    [span] = model_spans(spans)
    assert span.status.is_ok
    assert span.attributes.get("gen_ai.usage.output_tokens") == (171 if ending == "all" else None)


def test_a_stream_that_breaks_is_a_failed_call(spans, model):
    model.play([Reply("x" * 40, break_after=2)])
    with pytest.raises(Exception, match=r"(?i)connection"):
        list(openai_client(model).chat.completions.create(**ASK, stream=True))
    assert not model_spans(spans)[0].status.is_ok


def test_usage_is_asked_for_and_its_chunk_shown_only_to_a_caller_who_asked(spans, model):
    model.play([Reply("hello")] * 3)
    create = openai_client(model).chat.completions.create
    assert all(chunk.choices for chunk in create(**ASK, stream=True))
    assert list(create(**ASK, stream=True, stream_options={"include_usage": True}))[-1].usage.prompt_tokens == 100
    list(create(**ASK, stream=True, stream_options={"include_usage": False}))
    assert [run["input_tokens"] for run in records(spans)] == [100, 100, None]


def test_an_unknown_endpoint_is_not_asked_for_usage(spans, model, monkeypatch):
    monkeypatch.setattr(stream_usage, "_USAGE_HOSTS", ())
    model.play([Reply("hello")] * 2)
    list(openai_client(model).chat.completions.create(**ASK, stream=True))
    monkeypatch.setenv("TRACEGRADE_STREAM_USAGE_HOSTS", "127.0.0.1")
    list(openai_client(model).chat.completions.create(**ASK, stream=True))
    assert ["stream_options" in request for request in model.requests] == [False, True]


def test_a_server_that_refuses_to_be_asked_for_usage_still_answers(spans):
    with ModelServer(lambda request: Reply("hello", status=400 if "stream_options" in request else 200)) as strict:
        for _ in range(2):
            assert list(openai_client(strict).chat.completions.create(**ASK, stream=True))
    assert ["stream_options" in request for request in strict.requests] == [True, False, False]
    assert [(run["ok"], run["retries"]) for run in records(spans)] == [(True, 0)] * 2


def test_raw_responses_and_one_shot_iterators(spans, model):
    model.play([Reply("hello")] * 3)
    completions = openai_client(model).chat.completions
    assert completions.with_raw_response.create(**ASK).parse().choices[0].message.content == "hello"
    with completions.with_streaming_response.create(**ASK) as response:
        assert response.parse().choices[0].message.content == "hello"
    completions.create(model="gpt-4o", messages=iter(ASK["messages"]))
    assert model.requests[2]["messages"] == ASK["messages"]
    assert [(run["output"], run["input_tokens"]) for run in records(spans)] == [("hello", 100)] * 3


def test_async_clients(spans, model):
    model.play([Reply("hello there, you")] * 4)

    async def ask():
        await openai_client(model, openai.AsyncOpenAI).responses.create(model="gpt-4o", input="hi")
        await anthropic.AsyncAnthropic(base_url=model.url, api_key="test").messages.create(**ASK_CLAUDE)
        client, request = gemini_client(model), {"model": "gemini-2.5-flash", "contents": "hi"}
        await client.aio.models.generate_content(**request)
        async for _ in await client.aio.models.generate_content_stream(**request):
            pass

    asyncio.run(ask())
    found = [(run["output"], run["input_tokens"], run["output_tokens"]) for run in records(spans)]
    assert found == [("hello there, you", 100, 10)] * 4


def test_running_totals_are_not_summed():
    chat = Chat()
    for count in (5, 12, 20):
        chat.read({"usage": {"prompt_tokens": 9, "completion_tokens": count}})
    assert (chat.reply.usage.input, chat.reply.usage.output) == (9, 20)


def test_a_long_conversation_keeps_model_usage_and_session(spans, model):
    model.play([Reply("hello")])
    messages = [{"role": ("assistant", "user")[n % 2], "content": f"{n} " + "word " * 3000} for n in range(70)]
    with tracegrade.context(session="s1"):
        openai_client(model).chat.completions.create(model="gpt-4o", messages=messages)
    [run] = records(spans)
    assert (run["session_id"], run["input_tokens"]) == ("s1", 100) and run["cost"]["total"]
    recorded = model_spans(spans)[0].attributes["gen_ai.input.messages"]
    assert len(json.loads(recorded)) == 70 and len(recorded) < 300_000


def test_a_loop_that_leaves_each_stream_at_its_finish_reason_is_one_run(spans, model):
    model.play([SCRIPT[0], Reply("done")])
    client, messages, streams = openai_client(model), [{"role": "user", "content": QUESTION}], []
    for _ in range(2):
        streams.append(client.chat.completions.create(model="gpt-4o", messages=messages, stream=True))
        asked = []
        while not (choice := next(streams[-1]).choices[0]).finish_reason:
            asked += [call.id for call in choice.delta.tool_calls or () if call.id]
        messages += [{"role": "tool", "tool_call_id": call_id, "content": "ok"} for call_id in asked]
    for stream in streams:
        stream.close()
    assert [(run["llm_calls"], run["output"], run["complete"]) for run in records(spans)] == [(2, "done", True)]


def test_each_turn_of_a_chat_is_its_own_run(spans, model):
    model.play([SCRIPT[0], Reply("first"), Reply("second")])
    chat_loop(model, make_tools())
    history = [*model.requests[-1]["messages"], {"role": "assistant", "content": "first"}]
    openai_client(model).chat.completions.create(model="gpt-4o", messages=[*history, *ASK["messages"]])
    assert [(run["input"], len(run["actions"])) for run in records(spans)] == [(QUESTION, 1), ("hi", 0)]


def test_embeddings_inside_a_loop_neither_end_it_nor_start_a_run(spans, model):
    import httpx2

    def embed(request):
        usage = {"prompt_tokens": 8, "total_tokens": 8}
        return httpx2.Response(200, json={"data": [{"index": 0, "embedding": [0.5]}], "model": "e", "usage": usage})

    client = openai_client(model, http_client=httpx2.Client(transport=httpx2.MockTransport(embed)))
    model.play([SCRIPT[0], Reply("done")])
    chat_loop(model, {"check_requirements": lambda region: str(client.embeddings.create(model="e", input=region).data)})
    assert len(records(spans)) == 1
    assert [span.attributes["gen_ai.usage.input_tokens"] for span in spans if span.name == "embeddings e"] == [8]
