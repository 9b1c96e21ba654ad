"""One task for every library to run: four model calls and three actions, of which the second fails and is retried."""

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from tests.support.model_server import Reply
from tests.support.traces import printed_record
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.reading.assembly.assemble import read_runs
from tracegrade_scorers.reading.otlp.protobuf import spans_from_request
from tracegrade_scorers.reading.traces import group

QUESTION = "Register me as self-employed in Madrid"
ANSWER = "Form 036 is ready to sign, in Madrid."
FORM = {"region": "Madrid", "activity": "consultoria"}
SCRIPT = [
    Reply(calls=[("check_requirements", {"region": "Madrid"})], input_tokens=1000, output_tokens=50),
    Reply(calls=[("generate_form", FORM)], input_tokens=1200, output_tokens=60, cached_tokens=1024),
    Reply(calls=[("generate_form", FORM)], input_tokens=1400, output_tokens=60, cached_tokens=1024),
    Reply(ANSWER, input_tokens=1600, output_tokens=90, cached_tokens=1024),
]
# The provider's SDK hides the 429 from its caller.
THROTTLED = [Reply(status=429), *SCRIPT]


def make_tools(error=RuntimeError):
    attempts = []

    def check_requirements(region: str) -> str:
        """What a region asks for."""
        return "Form 036"

    def generate_form(region: str, activity: str) -> str:
        """Fill in form 036."""
        attempts.append(region)
        if len(attempts) == 1:
            raise error("the tax agency timed out")
        return "Form 036, filled in"

    return {"check_requirements": check_requirements, "generate_form": generate_form}


def use(tools, name, arguments):
    try:
        return tools[name](**arguments)
    except RuntimeError as error:
        return f"Error: {error}"


def runs(spans):
    return list(read_runs(group(spans_from_request(encode_spans(spans))), Config()))


def records(spans):
    return records_of_requests([encode_spans(spans)])


def records_of_requests(requests):
    traces = group(span for request in requests for span in spans_from_request(request))
    return [printed_record(grade([run], Config())) for run in read_runs(traces, Config())]


def assert_is_the_task(spans, retries=1, content=True):
    [record] = records(spans)
    tokens = [record[name] for name in ("llm_calls", "input_tokens", "cached_input_tokens", "output_tokens")]
    assert tokens == [4, 5200, 3072, 260]
    actions = [(action["tool"], action["ok"]) for action in record["actions"]]
    assert actions == [("check_requirements", True), ("generate_form", False), ("generate_form", True)]
    assert (record["retries"], record["repeated_calls"]) == (retries, 1)
    assert record["complete"] and record["ok"]
    if content:
        assert [action["arguments"] for action in record["actions"]] == [{"region": "Madrid"}, FORM, FORM]
        assert (record["input"], record["output"]) == (QUESTION, ANSWER)
    # Once in the spans too, not only after the reader has merged them.
    assert sum("gen_ai.usage.input_tokens" in span.attributes for span in spans) == 4
    assert len({span.context.trace_id for span in spans}) == 1
    return record
