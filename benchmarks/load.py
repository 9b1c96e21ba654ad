"""Agent traffic as OTLP requests: 8-span traces of about 820 bytes per span, 512 spans per request.

The text is drawn from 30,000 made-up words by Zipf's law. It compresses a little worse than English prose, and much
worse than real prompts, which repeat their instructions and history.
"""

import itertools
import json
import random
import re
import string
import time
from operator import itemgetter

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

SPANS_PER_TRACE = 8
SPANS_PER_REQUEST = 512
_TOOLS = ("search_orders", "get_customer", "check_stock", "issue_refund", "send_email", "lookup_policy")
# Placeholders that each use of a template replaces.
_TRACE, _SPAN, _RESPONSE, _EPOCH = b"@" * 16, b"#" * 7, "%" * 22, b"~" * 4


class Load:
    """Every trace has new ids and starts now. Its text is one of `variety`."""

    def __init__(self, seed: int = 0, variety: int = 4096, words_per_message: int = 35, history_words: int = 0) -> None:
        rng = self._rng = random.Random(seed)
        words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(30_000)]
        self._corpus = rng.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=1_500_000)
        self._words, self._position = words_per_message, 0
        self._history_share = history_words / words_per_message
        self._templates = itertools.cycle([_taken_apart(self._template()) for _ in range(variety)])
        resource = _pairs({"service.name": "support-agent", "service.version": "1.4.2"})
        self._resource = ResourceSpans(resource={"attributes": resource}).SerializeToString()

    def request(self, spans: int = SPANS_PER_REQUEST) -> bytes:
        traces = b"".join([self._trace() for _ in range(spans // SPANS_PER_TRACE)])
        scope = _head(2, len(traces))
        return b"".join([_head(1, len(self._resource) + len(scope) + len(traces)), self._resource, scope, traces])

    def _trace(self) -> bytes:
        """Cheap, because the senders share the cores with what they measure."""
        pieces, in_order = next(self._templates)
        fresh, epoch = self._rng.randbytes(34), (time.time_ns() >> 32).to_bytes(4, "little")
        return b"".join(in_order((fresh[:16], fresh[16:23], fresh[23:].hex().encode(), epoch, *pieces)))

    def _text(self, share: float = 1) -> str:
        count = int(self._words * share)
        self._position = (self._position + count) % (len(self._corpus) - count)
        return " ".join(self._corpus[self._position : self._position + count])

    def _template(self) -> bytes:
        """An agent span over four model calls and three tool calls. One tool call in ten fails."""
        rng = self._rng
        agent = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": "support",
            "user.id": f"u{rng.randrange(999)}",
        }
        spans = [_span(0, "invoke_agent support", agent)]
        earlier = {"role": "system", "parts": [{"type": "text", "content": self._text(self._history_share)}]}
        history = [earlier] if self._history_share else []
        said = {"role": "user", "parts": [{"type": "text", "content": self._text()}]}
        for turn in range(4):
            tool, call_id, arguments = rng.choice(_TOOLS), f"call_{rng.randbytes(6).hex()}", {"query": self._text(0.2)}
            ask = {"type": "tool_call", "id": call_id, "name": tool, "arguments": arguments}
            answer = ask if turn < 3 else {"type": "text", "content": self._text()}
            chat = {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": "openai",
                "gen_ai.request.model": "gpt-4o",
                "gen_ai.response.model": "gpt-4o-2024-08-06",
                "gen_ai.response.id": f"chatcmpl-{_RESPONSE}{turn}",
                "gen_ai.usage.input_tokens": 900 + 250 * turn + rng.randrange(200),
                "gen_ai.usage.output_tokens": 30 + rng.randrange(90),
                "gen_ai.input.messages": json.dumps([*history, said]),
                "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [answer]}]),
            }
            spans.append(_span(2 * turn + 1, "chat gpt-4o", chat))
            if turn < 3:
                result = self._text(1.7)
                call = {
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": tool,
                    "gen_ai.tool.call.id": call_id,
                    "gen_ai.tool.call.arguments": json.dumps(arguments),
                    "gen_ai.tool.call.result": result,
                }
                spans.append(_span(2 * turn + 2, f"execute_tool {tool}", call, failed=rng.random() < 0.1))
                said = {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": result}]}
        for span in spans:
            span.start_time_unix_nano += rng.randrange(10**7)
            span.end_time_unix_nano += rng.randrange(10**8)
        return ScopeSpans(spans=spans).SerializeToString()


def _span(number: int, name: str, attributes: dict, failed: bool = False) -> Span:
    start = (int.from_bytes(_EPOCH, "little") << 32) + number * 3 * 10**8
    return Span(
        trace_id=_TRACE,
        span_id=_SPAN + bytes([number]),
        parent_span_id=_SPAN + b"\0" if number else b"",
        name=name,
        start_time_unix_nano=start,
        end_time_unix_nano=start + (15 if number else 250) * 10**7,
        attributes=_pairs(attributes),
        status={"code": 2, "message": "upstream timed out"} if failed else {},
    )


def _pairs(attributes: dict) -> list[KeyValue]:
    return [
        KeyValue(key=key, value=AnyValue(int_value=value) if isinstance(value, int) else AnyValue(string_value=value))
        for key, value in attributes.items()
    ]


def _taken_apart(template: bytes) -> tuple[list[bytes], itemgetter]:
    """The fixed pieces, and a function that arranges four fresh values followed by those pieces in order."""
    marks = [_TRACE, _SPAN, _RESPONSE.encode(), _EPOCH]
    # A random byte of a time may equal the mark that follows it.
    parts = re.split(b"(%s|%s|%s|%s(?!~))" % tuple(marks), template)
    places = (marks.index(part) if at % 2 else len(marks) + at // 2 for at, part in enumerate(parts))
    return parts[::2], itemgetter(*places)


def _head(number: int, size: int) -> bytes:
    """Of a protobuf field."""
    head = bytearray([number << 3 | 2])
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size])
