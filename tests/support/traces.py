"""Builds GenAI-convention traces in a few lines."""

import itertools
import json
from contextlib import contextmanager

import orjson

from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.grading.record import run_record
from tracegrade_scorers.model.span import Span, Trace, attribute_text
from tracegrade_scorers.reading.assembly.assemble import read_run

START_NS = 1_780_000_000 * 10**9
TICK_NS = 10**7
_trace_numbers = itertools.count(1)


def printed_record(graded):
    """The run record as `score --json` prints it."""
    return orjson.loads(orjson.dumps(run_record(graded)))


class Script:
    """Spans follow one another in time, each below the innermost open `with` block."""

    def __init__(self, start_ns=START_NS, service="shop"):
        self.trace_id = f"{next(_trace_numbers):032x}"
        self.spans = []
        self.now = start_ns
        self.resource = {"service.name": service}
        self._parents = [""]
        self._calls = itertools.count(1)

    def span(self, name, attributes=None, **fields):
        texts = {key: attribute_text(value) for key, value in (attributes or {}).items() if value is not None}
        self.now += 2 * TICK_NS
        span_id = f"{len(self.spans) + 1:016x}"
        span = Span(self.trace_id, span_id, self._parents[-1], name, self.now - TICK_NS, self.now, texts, self.resource)
        for field, value in fields.items():
            setattr(span, field, value)
        self.spans.append(span)
        return span

    @contextmanager
    def below(self, span):
        self._parents.append(span.span_id)
        yield span
        self._parents.pop()
        self.now = span.end_ns = self.now + TICK_NS

    def agent(self, name="clerk", extra=None, **fields):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, **(extra or {})}
        return self.below(self.span(f"invoke_agent {name}", attributes, **fields))

    def model(self, tokens=1000, output=10, cached=None, asks=None, extra=None, model="gpt-4o", **fields):
        """`asks` is a list of (tool, arguments) or (tool, arguments, id); None leaves the reply unrecorded."""
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": tokens,
            "gen_ai.usage.output_tokens": output,
            "gen_ai.usage.cache_read.input_tokens": cached,
            **(extra or {}),
        }
        if asks is not None:
            parts = [{"type": "tool_call", **dict(zip(("name", "arguments", "id"), ask, strict=False))} for ask in asks]
            reply = {"role": "assistant", "parts": parts or [{"type": "text", "content": "Done."}]}
            attributes["gen_ai.output.messages"] = json.dumps([reply])
        return self.span(f"chat {model}", attributes, **fields)

    def tool(self, name, arguments=None, result="ok", error=None, call_id=None, extra=None, **fields):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.call.arguments": json.dumps(arguments or {}),
            "gen_ai.tool.call.result": None if error else result,
            **(extra or {}),
        }
        failure = {"status": "Error", "status_message": error} if error else {}
        return self.span(f"execute_tool {name}", attributes, **failure, **fields)

    def reply(self, *calls, tokens=1000, output=10, cached=None):
        """A model call and the tool calls that it asked for. Each is (tool, arguments, result); `!cause` fails."""
        ids = [f"call_{next(self._calls)}" for _ in calls]
        self.model(tokens, output, cached, [(call[0], call[1], key) for call, key in zip(calls, ids, strict=True)])
        return [
            self.tool(name, arguments, result, result[1:] if result.startswith("!") else None, key)
            for (name, arguments, result), key in zip(calls, ids, strict=True)
        ]

    def run(self, config=None):
        return read_run(Trace(list(self.spans)), config or Config())

    def graded(self, config=None):
        return grade([self.run(config)], config or Config())

    def record(self, config=None):
        return printed_record(self.graded(config))


def conversation(*replies, **options):
    """One run in which each argument is the list of calls of one model reply; the answer follows."""
    script = Script(**options)
    with script.agent():
        for calls in replies:
            script.reply(*calls)
        script.reply()
    return script


def registration():
    """The task of the documentation's run record: one tool fails once and is retried."""
    form = {"region": "Madrid", "activity": "consultoria"}
    script = Script()
    with script.agent("advisor", {"tracegrade.input": "Alta de autónomo en Madrid"}):
        script.reply(("check_autonomo_requirements", {"region": "Madrid"}, "DNI"), tokens=1000, output=50)
        script.reply(("generate_form_036", form, "!AEAT is down"), tokens=1200, output=60, cached=1024)
        script.reply(("generate_form_036", form, "036-0001"), tokens=1400, output=60, cached=1024)
        script.reply(tokens=1600, output=90, cached=1024)
    return script


class Chat:
    """A conversation with its words: a trace for each turn, and the history in every prompt."""

    def __init__(self, system=None, session="chat", resends_history=True, extra=None, start_ns=START_NS):
        self.scripts = []
        self._opening = [_message("system", content=system)] if system else []
        self._history = list(self._opening)
        self._session, self._resends, self._extra, self._start_ns = session, resends_history, extra or {}, start_ns

    def turn(self, request, *replies):
        """Each reply is a list of calls as `Script.reply` takes them, and the last is the answer."""
        script = Script(self.scripts[-1].now if self.scripts else self._start_ns)
        history = self._history if self._resends else list(self._opening)
        history.append(_message("user", content=request))
        with script.agent(extra={"gen_ai.conversation.id": self._session}):
            for calls in replies[:-1]:
                first = len(script.spans)
                script.reply(*calls)
                self._record(script.spans[first], history)
                history += [_message("tool", "tool_call_response", response=result) for _, _, result in calls]
            answer = script.model(extra={"gen_ai.output.messages": [_message("assistant", content=replies[-1])]})
            self._record(answer, history)
        self.scripts.append(script)
        return self

    def _record(self, span, history):
        reply = json.loads(span.attributes["gen_ai.output.messages"])
        attributes = {**span.attributes, "gen_ai.input.messages": json.dumps(history), **self._extra}
        span.attributes = {key: attribute_text(value) for key, value in attributes.items() if value is not None}
        history += reply

    def graded(self, config=None):
        return grade([script.run(config) for script in self.scripts], config or Config())


def _message(role, kind="text", **fields):
    return {"role": role, "parts": [{"type": kind, **fields}]}
