"""Applies the content policy to spans that other libraries made."""

import re
from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Status

from tracegrade._shared import attribute_names
from tracegrade._shared.attribute_names import ARGUMENTS, INPUT_MESSAGES, OUTPUT_MESSAGES, RESULT
from tracegrade._shared.json_values import to_text, valid_unicode
from tracegrade._shared.values import parsed
from tracegrade._tracing.content import policy, sign_checks

_DIGESTS = {
    ARGUMENTS: attribute_names.ARGUMENTS_DIGEST,
    RESULT: attribute_names.RESULT_DIGEST,
    "tool_arguments": attribute_names.ARGUMENTS_DIGEST,
    "tool_response": attribute_names.RESULT_DIGEST,
}
# Where libraries keep a tool's result. The first that is present counts.
_RESULT_KEYS = (
    RESULT,
    "tool_response",
    "output.value",
    "traceloop.entity.output",
    "mlflow.spanOutputs",
    "langfuse.observation.output",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "gen_ai.completion",
    "gen_ai.output",
    "return",
    "output",
)
# Names under which libraries keep prompts, answers, arguments and results.
_CONTENT = re.compile(
    r"(?:^|[._])(?:content|text|prompts?|completion|inputs?|outputs?|messages?|arguments|args|kwargs|result|return"
    r"|instructions|stacktrace|query|body|reason|explanation|request_data|response_data|spanInputs|spanOutputs)$"
    r"|^(?:input|output)\.value$"
)
_COUNTS = re.compile(r"usage|token_count")
# Other libraries' JSON holds whole histories, and the readers need it whole.
_VALUES_PER_ATTRIBUTE = 64


def scrubbed(span: ReadableSpan, resource: Resource) -> ReadableSpan:
    """A copy that is safe to send, and that cannot fail its batch in the encoder."""
    status = span.status
    if status.description:
        status = Status(status.status_code, policy.text(status.description) if policy.capture else None)
    return ReadableSpan(
        name=policy.text(span.name),
        context=span.context,
        parent=span.parent,
        resource=resource,
        attributes=scrubbed_attributes(span.attributes),
        events=[
            Event(valid_unicode(event.name), scrubbed_attributes(event.attributes), event.timestamp)
            for event in span.events
        ],
        links=span.links,
        kind=span.kind,
        status=status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def scrubbed_attributes(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
    safe: dict[str, Any] = {}
    for key, value in (attributes or {}).items():
        key = valid_unicode(key)
        if key in _DIGESTS:
            policy.record(safe, key, _DIGESTS[key], value)
        elif key in (INPUT_MESSAGES, OUTPUT_MESSAGES) and _are_messages(messages := parsed(value)):
            safe[key] = policy.messages(messages)
        elif isinstance(value, int | float):
            safe[key] = value if not isinstance(value, int) or value.bit_length() < 64 else to_text(value)
        elif policy.capture or not _CONTENT.search(key) or _COUNTS.search(key):
            safe[key] = policy.masker.mask_value(_encodable(value), key.rpartition(".")[2])
    for key in _RESULT_KEYS:
        if attributes and (result := attributes.get(key)) is not None:
            if safe.get(key) != result:
                safe.setdefault(attribute_names.SIGN_CHECKS, sign_checks(result))
            break
    return safe


def _are_messages(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(each, dict) and "parts" in each for each in value)


def _encodable(value: object) -> object:
    if isinstance(value, str):
        return valid_unicode(value) if len(value) <= policy.limit * _VALUES_PER_ATTRIBUTE else policy.text(value)
    if isinstance(value, list | tuple):
        return tuple(_encodable(item) for item in value)
    if isinstance(value, int) and value.bit_length() < 64:
        return value
    return value if isinstance(value, float) else to_text(value)
