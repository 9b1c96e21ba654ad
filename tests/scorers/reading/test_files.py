"""Trace files of every kind, and the `score` command."""

import gc
import gzip
import json
from dataclasses import replace

import pytest
import zstandard
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from tests.support.command import tracegrade
from tests.support.traces import conversation, printed_record, registration
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.config.loading import load_config
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.span import LogRecord
from tracegrade_scorers.reading import traces
from tracegrade_scorers.reading.assembly.assemble import read_runs
from tracegrade_scorers.reading.files import json_stream
from tracegrade_scorers.reading.files.read import read_traces
from tracegrade_scorers.reading.otlp.protobuf import request_from_logs, request_from_spans

SCRIPT = registration()
SPANS = SCRIPT.spans
PROTOBUF = request_from_spans(SPANS).SerializeToString()
OPENAI_CHAT = [
    {"role": "assistant", "content": "Hello, how can I help?"},
    {"role": "user", "content": "Pay año"},
    {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "pay", "arguments": '{"id": 1}'}}]},
    {"role": "tool", "tool_call_id": "c", "content": "Error: down"},
    {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "pay", "arguments": '{"id": 1}'}}]},
    {"role": "tool", "tool_call_id": "c", "content": ""},
    {"role": "assistant", "content": "Paid."},
]


def otlp_json(spans, hex_ids=True):
    document = MessageToDict(request_from_spans(spans), use_integers_for_enums=hex_ids)
    for written, span in zip(
        document["resourceSpans"][0]["scopeSpans"][0]["spans"] if hex_ids else (), spans, strict=hex_ids
    ):
        written |= {"traceId": span.trace_id.upper(), "spanId": span.span_id, "parentSpanId": span.parent_id, "new": 1}
    return document


def jaeger(spans):
    written = [
        {
            "traceID": span.trace_id.lstrip("0"),
            "spanID": span.span_id,
            "operationName": span.name,
            "references": [{"refType": "CHILD_OF", "spanID": span.parent_id}] if span.parent_id else [],
            "startTime": span.start_ns // 1000,
            "duration": (span.end_ns - span.start_ns) // 1000,
            "tags": [{"key": k, "value": v} for k, v in {**span.attributes, "error": span.status == "Error"}.items()],
            "processID": "p1",
        }
        for span in spans
    ]
    return {"data": [{"traceID": spans[0].trace_id, "spans": written, "processes": {"p1": {"serviceName": "shop"}}}]}


def flat(span):
    return {
        "context": {"trace_id": int(span.trace_id, 16), "span_id": int(span.span_id, 16)},
        "parent_span_id": span.parent_id,
        "name": span.name,
        "start_time": span.start_ns,
        "end_time": span.end_ns,
        "status": {"status_code": span.status.lower()},
        "attributes": span.attributes,
        "resource": {"attributes": span.resource},
    }


def text(document, **options):
    return json.dumps(document, ensure_ascii=False, **options)


def framed(body):
    return len(body).to_bytes(4) + body


PRETTY = text(otlp_json(SPANS), indent=2)
FORMS = {
    "protobuf": PROTOBUF,
    "requests one after another": b"".join(request_from_spans([span]).SerializeToString() for span in SPANS),
    "file exporter": framed(PROTOBUF) + framed(zstandard.compress(PROTOBUF)),
    "gzip": gzip.compress(PROTOBUF),
    "zstd": zstandard.compress(PRETTY.encode()),
    "json": PRETTY.encode(),
    "base64 ids": text([otlp_json(SPANS, hex_ids=False)]).encode(),
    "json lines": "\n\n".join(text(otlp_json([span])) for span in SPANS).encode(),
    "tempo": PRETTY.replace("resourceSpans", "batches").replace("scopeSpans", "instrumentationLibrarySpans").encode(),
    "jaeger": text(jaeger(SPANS)).encode(),
    "flat dump": text({"spans": list(map(flat, SPANS))}).encode(),
    "bom and crlf": ("\r\n" + PRETTY.replace("\n", "\r\n")).encode("utf-8-sig"),
    "utf-16": PRETTY.encode("utf-16"),
    "utf-16 without bom": PRETTY.encode("utf-16-be"),
    "windows-1252": PRETTY.encode("cp1252"),
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="traces"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else text(content).encode())
        return tmp_path / name

    return write


def records(*paths):
    return [printed_record(grade([run], Config())) for run in read_runs(read_traces(paths), Config())]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_record(form, save):
    assert records(save(FORMS[form])) == [SCRIPT.record()]


@pytest.mark.parametrize("chunk", [1, 7, 100])
def test_values_and_line_numbers_survive_chunk_boundaries(chunk, save, monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK_CHARS", chunk)
    assert records(save(FORMS["json lines"]), save(FORMS["flat dump"], "more")) == [SCRIPT.record()]
    with pytest.raises(TracegradeError, match=f"line {2 * len(SPANS)}: not valid JSON"):
        records(save(FORMS["json lines"] + b'\n{"a": nope}' + b" \n" * 30))


def test_what_does_not_fit_in_memory_is_still_grouped(save, monkeypatch):
    monkeypatch.setattr(traces, "_MEMORY_BYTES", 5000)
    other = conversation([("look", {}, "x")])
    mixed = request_from_spans(SPANS[:3] + other.spans + SPANS[3:]).SerializeToString()
    assert records(save(mixed)) == [SCRIPT.record(), other.record()]


def test_a_logs_file_is_told_from_a_traces_file_and_joined(save):
    bare = replace(SPANS[-1], attributes={k: v for k, v in SPANS[-1].attributes.items() if "messages" not in k})
    log = LogRecord(bare.trace_id, bare.span_id, 5, "gen_ai.choice", '{"message": {"content": "Hecho"}}', {}, {})
    logs = save(request_from_logs([log]).SerializeToString(), "logs")
    assert records(logs, save(request_from_spans([*SPANS[:-1], bare]).SerializeToString()))[0]["output"] == "Hecho"


def test_the_console_exporters_output_among_a_programs_own(tmp_path):
    path = tmp_path / "output.txt"
    with path.open("w") as out:
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
        tracer = provider.get_tracer("test")
        out.write("[info] starting {\n")
        with tracer.start_as_current_span("request"):
            tracer.start_span("chat", attributes=SPANS[1].attributes).end()
            out.write("{'answer': 42}\n")
    (record,) = records(path)
    assert (record["input_tokens"], record["path"], record["complete"]) == (1000, ["check_autonomo_requirements"], True)


@pytest.mark.parametrize(
    "document",
    [
        OPENAI_CHAT,
        {"messages": OPENAI_CHAT},
        "\n".join(map(json.dumps, OPENAI_CHAT)).encode(),
        [{"task_id": 1, "reward": 1.0, "traj": OPENAI_CHAT}],
        {"simulations": [{"task_id": "1", "messages": OPENAI_CHAT}], "tasks": [], "info": {}},
        [
            {"role": "user", "content": "Pay año"},
            *(
                message
                for failed in (True, False)
                for message in (
                    {
                        "role": "assistant",
                        "content": [{"type": "tool_use", "id": "c", "name": "pay", "input": {"id": 1}}],
                    },
                    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "is_error": failed}]},
                )
            ),
            {"role": "assistant", "content": [{"type": "text", "text": "Paid."}]},
        ],
    ],
)
def test_transcripts(document, save):
    (record,) = records(save(document))
    assert [action["ok"] for action in record["actions"]] == [False, True]
    assert (record["llm_calls"], record["retries"], record["input"], record["output"]) == (3, 1, "Pay año", "Paid.")
    assert (record["input_tokens"], record["cost"]["total"], record["duration_ms"]) == (None, None, None)


def test_a_call_at_the_end_of_a_transcript_is_pending_until_it_has_a_result(save):
    last_result = max(index for index, message in enumerate(OPENAI_CHAT) if message["role"] == "tool")
    for length, last in ((last_result, "pending"), (last_result + 1, "succeeded")):
        (record,) = records(save(OPENAI_CHAT[:length]))
        assert [action["status"] for action in record["actions"]] == ["failed", last]


@pytest.mark.parametrize("role", [" Assistant ", "billing_agent"])
def test_a_reply_under_another_role_keeps_its_call_and_its_cost(role, save):
    usage = {"model": "gpt-4o", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}
    chat = [
        message | usage | {"role": role} if message["role"] == "assistant" else message for message in OPENAI_CHAT[1:]
    ]
    (record,) = records(save(chat))
    assert (record["path"], record["llm_calls"], record["input_tokens"]) == (["pay", "pay"], 3, 3000)


def test_a_transcripts_id_does_not_depend_on_the_order_of_its_keys(save):
    assert records(save(OPENAI_CHAT)) == records(save([dict(reversed(message.items())) for message in OPENAI_CHAT]))


def test_other_json_in_a_folder_is_left_out_but_a_damaged_trace_file_is_not(tmp_path):
    (tmp_path / "traces.pb").write_bytes(PROTOBUF)
    (tmp_path / "notes.json").write_text('{"cases": []}')
    result = tracegrade("score", tmp_path, "--json")
    assert (result.returncode, result.stdout.count("\n")) == (0, 1)
    assert "notes.json is no trace file" in result.stderr
    (tmp_path / "more.jsonl").write_text(json.dumps(OPENAI_CHAT) + '\n{"cases": []}')
    assert tracegrade("score", tmp_path).returncode == 2


def test_equal_transcripts_in_one_file_are_separate_runs(save):
    assert len(records(save([OPENAI_CHAT, OPENAI_CHAT]))) == 2
    assert len(records(save(f"{text(OPENAI_CHAT)}\n{text(OPENAI_CHAT)}".encode()))) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PROTOBUF[:-9], "byte 0: not OTLP protobuf, or cut short"),
        (gzip.compress(PROTOBUF)[:-20], "damaged or cut short"),
        (PRETTY[:900].encode(), r"line \d+: not valid JSON"),
        (b"name,value\n1,2\n", "line 1: not valid JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0", "neither JSON nor OTLP"),
        (b"[" * 100_000, "nested too deeply"),
        ({"cases": []}, "the keys cases is no format"),
        (PRETTY.replace('"name": "chat gpt-4o"', '"name": 5').encode(), r"spans\[1\].name: 5 is not a valid"),
        (PRETTY.replace(SPANS[0].trace_id.upper(), "abc").encode(), "no valid trace id"),
        ({"data": [{"traceID": "1", "spans": [{"traceID": "1"}]}]}, "the field 'startTime' is missing"),
        ([*OPENAI_CHAT[:1], {"role": None, "content": "Hi"}], "message 2 of the transcript has no role"),
    ],
    ids=range(11),
)
def test_an_unreadable_file_is_named_with_the_place(content, message, save):
    with pytest.raises(TracegradeError, match=f"traces.*{message}"):
        records(save(content))


@given(st.sampled_from(sorted(FORMS)), st.data())
def test_damaged_files_read_or_are_refused_clearly(tmp_path, form, data):
    content = bytearray(FORMS[form])
    for _ in range(3):
        at = data.draw(st.integers(0, len(content) - 1))
        content[at : at + data.draw(st.integers(0, 9))] = data.draw(
            st.sampled_from([b"", b"0", b"\xff", b'"', b"[]", b"-"])
        )
    (tmp_path / "damaged").write_bytes(content)
    try:
        json.dumps(records(tmp_path / "damaged"))
    except TracegradeError as error:
        assert "damaged" in str(error)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_config_files_as_people_save_them(encoding, save):
    config = load_config(save('[Prices."año"]\r\nInput = 1\r\noutput = 2\r\ncachedInput = 0.5\r\n'.encode(encoding)))
    assert config.prices["año"].cached_input == 0.5


def test_one_item_stands_for_a_list_and_keywords_take_any_case(save):
    lines = ('failure.prefixes = "Oops"', 'judge = {model = "m", provider = "Anthropic"}')
    lines += ('collector = {allowed_hosts = "a.b", masking = {rules = "PII", patterns = "ORD"}}',)
    config = load_config(save("\n".join(lines).encode()))
    assert (config.failure.prefixes, config.judge.provider) == (("Oops",), "anthropic")
    assert (config.collector.allowed_hosts, config.collector.masking.rules) == (("a.b",), ("pii",))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[tools.pay]\nside_efects = true", "tools.pay: unknown key 'side_efects'. Did you mean 'side_effects'"),
        (b"[prices.gpt-4.1]\ninput = 1\noutput = 1", r'needs quotes: \[prices."gpt-4.1"\]'),
        (b"[prices.m]\ninput = -1\noutput = 1", "prices.m.input"),
        (b"[prices", "not valid TOML"),
        (b"```toml\n[judge]\n```", "line 1, column 1.*Take away the Markdown fence"),
        ("[prices.m]\ninput =\u00a02.5".encode(), "line 2, column 8.*no-break space"),
        ("[judge]\nmodel = \u201cm\u201d".encode(), "line 2, column 9.*straight quotes"),
    ],
)
def test_config_faults_name_the_place(content, message, save):
    with pytest.raises(TracegradeError, match=message):
        load_config(save(content))


def test_score_prints_a_record_a_line_from_standard_input():
    result = tracegrade("score", "-", "--json", input=PRETTY)
    assert [json.loads(line) for line in result.stdout.splitlines()] == [SCRIPT.record()]


def test_score_marks_one_runs_waste_and_keeps_span_text_inert(save):
    script = conversation([("[red]pay\x1b[2J", {}, "!down")], [("[red]pay\x1b[2J", {}, "paid")])
    shown = tracegrade("score", save(request_from_spans(script.spans).SerializeToString())).stdout
    assert "[red]pay\\x1b[2J {} ◀ retry" in shown
    assert "Waste $0.0026: retries $0.0026" in shown


def test_score_prints_to_a_pipe_without_unicode_and_counts_no_unknown_tokens_as_zero(save):
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in ("find", "订单")]
    reply = {"role": "assistant", "tool_calls": calls, "usage": {"prompt_tokens": 10}}
    chat = {"messages": [{"role": "user", "content": "Where is it?"}, reply]}
    result = tracegrade("score", save([chat, chat]), env={"PYTHONIOENCODING": "ascii"})
    row = next(line for line in result.stdout.splitlines() if "find -> ??" in line)
    assert result.returncode == 0 and row.count("unknown") == 3  # the tokens, the cost and the waste


def test_score_totals_runs_and_conversations_with_the_users_prices(save, tmp_path):
    first = conversation([("pay", {}, "!down")])
    second = conversation([("pay", {}, "paid")], start_ns=first.now)
    for script in (first, second):
        script.spans[0].attributes["session.id"] = "s"
    save(request_from_spans(first.spans + second.spans).SerializeToString())
    save(b"[prices.gpt-4o]\ninput = 1000\noutput = 0", "tracegrade.toml")
    assert "Cost $4.00, $2.00 a run" in tracegrade("score", "traces", cwd=tmp_path).stdout
    assert json.loads(tracegrade("score", "traces", "--tasks", "--json", cwd=tmp_path).stdout)["retries"] == 1


@pytest.mark.parametrize("content", [b"", request_from_spans(SPANS[:1]).SerializeToString()], ids=["empty", "no calls"])
def test_score_says_when_a_file_has_no_run(content, save):
    result = tracegrade("score", save(content))
    assert (result.returncode, result.stdout) == (2, "")
    assert "no run found" in result.stderr


def test_reading_and_grading_leave_no_cycles_behind():
    while gc.collect():  # finalizers of earlier tests' garbage can free more
        pass
    gc.disable()
    try:
        (run,) = read_runs(traces.group(SPANS), Config())
        grade([run], Config())
        del run
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        assert not [each for each in gc.garbage if type(each).__module__.startswith("tracegrade")]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()
