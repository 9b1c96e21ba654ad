"""OpenTelemetry's GenAI conventions, old and new. The other dialects fall back on this one."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

from tracegrade._shared import attribute_names as names
from tracegrade._shared.failure_signs import checked
from tracegrade._shared.messages import (
    Message,
    call_result,
    message_from,
    messages_from,
    semconv_messages,
    tool_call_from,
)
from tracegrade._shared.usage import usage_from
from tracegrade._shared.usage_attributes import best_usage, usage_in
from tracegrade._shared.values import as_amount, as_dict, as_list, as_name, as_text, first, parsed
from tracegrade_scorers.model.span import Attributes, Span
from tracegrade_scorers.reading.dialects.base import ModelReport, Role, ToolReport
from tracegrade_scorers.reading.payloads import answer_text, call_arguments, request_text

_OPERATIONS = {
    "chat": Role.MODEL,
    "generate_content": Role.MODEL,
    "text_completion": Role.MODEL,
    "completion": Role.MODEL,
    "call_llm": Role.MODEL,
    "responses": Role.MODEL,
    **dict.fromkeys((*names.SIDE_OPERATIONS, "embedding", "embed"), Role.SIDE_CALL),
    "execute_tool": Role.TOOL,
    "invoke_agent": Role.AGENT,
    "invoke_workflow": Role.WORKFLOW,
}
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CONTENT_KEY = re.compile(r"gen_ai\.(?:input|output|prompt|completion)|events")
_AGENT_NAME = "gen_ai.agent.name"
_OPENLLMETRY_BEDROCK = "opentelemetry.instrumentation.bedrock"  # its input and its total both leave out the cache
_FINISH_KEYS = (
    "gen_ai.response.finish_reasons",
    "gen_ai.response.finish_reason",
    "gen_ai.completion.0.finish_reason",
    "llm.finish_reason",
    "ai.response.finishReason",
)
# In the JSON text of a reply. Within a string, the quotes would be escaped.
_FINISH_FIELD = re.compile(
    r'"(?:finish_reason|finishReason|stop_reason|stopReason|done_reason|incomplete_details": ?\{"reason)": ?"([\w.-]+)"'
)
_FIRST_NAME = re.compile(r"[\w.-]+")


class GenAI:
    """A dialect that only names its attributes differently sets the keys below."""

    markers: ClassVar[tuple[str, ...]] = ()
    input_keys: ClassVar[tuple[str, ...]] = ("gen_ai.prompt",)
    output_keys: ClassVar[tuple[str, ...]] = ("gen_ai.completion", "gen_ai.output")

    def role(self, span: Span) -> Role:
        attributes = span.attributes
        operation = attributes.get("gen_ai.operation.name")
        if operation == names.FETCH_RESPONSE:  # other libraries record every look at a stored response
            return Role.MODEL if span.scope == names.SCOPE else Role.OTHER
        if operation:
            return _OPERATIONS.get(operation, Role.OTHER)
        if attributes.get("mcp.method.name") == "tools/call":
            return Role.TOOL
        if "gen_ai.request.model" in attributes or "gen_ai.response.model" in attributes:
            return Role.SIDE_CALL if "embed" in span.name.lower() else Role.MODEL
        if "gen_ai.tool.name" in attributes:
            return Role.TOOL
        return Role.AGENT if "agent_name" in attributes and "model_name" in attributes else Role.OTHER

    def model(self, span: Span) -> ModelReport:
        attributes = span.attributes
        for event in span.events:
            if event.name == "gen_ai.client.inference.operation.details":
                attributes = {**event.attributes, **attributes}
        get = attributes.get
        cost = output_cost = None
        if total := get(names.COST) or get("operation.cost"):
            cost = as_amount(total)
        if (part := get("gen_ai.usage.output_cost")) and (output_cost := as_amount(part)) is not None and cost is None:
            cost = output_cost + (as_amount(get("gen_ai.usage.input_cost")) or 0)
        usage = usage_in(attributes, cache_apart=span.scope == _OPENLLMETRY_BEDROCK)
        if span.scope != names.SCOPE and names.WHOLE_USAGE in attributes:  # we added it to a framework's span
            usage = best_usage([usage, usage_from(usage.whole)])
        billed, host = get(names.BILLED), get("server.address") or get("gen_ai.openai.api_base")
        return ModelReport(
            usage,
            get("gen_ai.request.model") or None,
            get("gen_ai.response.model") or None,
            get("gen_ai.provider.name") or get("gen_ai.system") or None,
            get("gen_ai.response.id") or None,
            cost,
            output_cost,
            as_amount(billed) if billed else None,
            _address(host, get("server.port"), get("url.path")) if host else None,
            first_hand=span.scope.startswith("com.anthropic.sdk"),
        )

    def inputs(self, span: Span) -> list[Message]:
        return (
            self._semconv_messages(span, "gen_ai.input.messages", "user")
            or [message_from(body, _MESSAGE_EVENTS[name]) for name, body in _bodies(span) if name in _MESSAGE_EVENTS]
            or messages_from(unflattened(span.attributes, "gen_ai.prompt."))
            or _messages_or_text(self.recorded_input(span), "user")
        )

    def outputs(self, span: Span) -> list[Message]:
        """Of several choices the agent takes one, so only the first counts."""
        return (
            self._semconv_messages(span, "gen_ai.output.messages", "assistant")
            or [_choice(body) for name, body in _bodies(span) if name == "gen_ai.choice"][:1]
            or messages_from(unflattened(span.attributes, "gen_ai.completion."), "assistant")
            or _messages_or_text(self.recorded_output(span), "assistant")
        )

    def finish_reason(self, span: Span) -> str | None:
        if stated := first(span.attributes, *_FINISH_KEYS):
            return found[0].rpartition(".")[2].lower() if (found := _FIRST_NAME.search(stated)) else None
        replies = [span.attributes.get(names.OUTPUT_MESSAGES), self.recorded_output(span)]
        if span.events:
            replies += [as_text(body) for name, body in _bodies(span) if name == "gen_ai.choice"]
        for reply in replies:
            if isinstance(reply, str) and 'eason"' in reply and (found := _FINISH_FIELD.search(reply)):
                return found[1].rpartition(".")[2].lower()
        return None

    def tool(self, span: Span) -> ToolReport:
        get = span.attributes.get
        arguments = get("gen_ai.tool.call.arguments") or first(span.attributes, "gen_ai.tool.args", "tool_arguments")
        result = get("gen_ai.tool.call.result", get("tool_response"))
        if arguments is None:
            arguments = self.recorded_input(span)
        if result is None:
            result = self.recorded_output(span)
        for name, body in _bodies(span) if span.events else ():  # Strands
            if name == "gen_ai.tool.message" and arguments is None:
                arguments = body.get("content")
            elif name == "gen_ai.choice" and result is None:
                result = body.get("message")
        outcome = call_result(result)
        if sign_checks := get(names.SIGN_CHECKS):
            outcome.sign_checks, outcome.failed = sign_checks, checked(sign_checks)
        status = get("gen_ai.tool.status") or get("tool.status")
        if status in ("error", "success"):
            outcome.failed = status == "error"
        call_id = get("gen_ai.tool.call.id") or outcome.id
        return ToolReport(self.tool_name(span), call_arguments(arguments), outcome, call_id)

    def tool_name(self, span: Span) -> str:
        named = span.attributes.get("gen_ai.tool.name")
        return named or span.name.removeprefix("execute_tool ").removeprefix("tools/call ")

    def name(self, span: Span) -> str | None:
        named = first(span.attributes, _AGENT_NAME, "gen_ai.workflow.name", "agent_name")
        return named or span.name.removeprefix("invoke_agent").removeprefix("invoke_workflow").strip() or None

    def request(self, span: Span) -> str | None:
        if names.INPUT in span.attributes:
            return span.attributes[names.INPUT]
        if self._is_silent(span):
            return None
        said = [message.text for message in self._stated(span, inputs=True) if message.role == "user" and message.text]
        return said[-1] if said else request_text(self.recorded_input(span))

    def answer(self, span: Span) -> str | None:
        if (stated := first(span.attributes, names.OUTPUT, "final_result")) is not None:
            return as_name(stated)
        if self._is_silent(span):
            return None
        said = [message.text for message in self._stated(span, inputs=False) if message.text]
        return said[-1] if said else answer_text(self.recorded_output(span))

    def recorded_input(self, span: Span) -> Any:
        """The one attribute in which a library keeps whatever went into the span."""
        return first(span.attributes, *self.input_keys) or _event_value(span, "gen_ai.prompt")

    def recorded_output(self, span: Span) -> Any:
        return first(span.attributes, *self.output_keys) or _event_value(span, "gen_ai.completion")

    def _is_silent(self, span: Span) -> bool:
        """Many agent spans carry no content, and looking in every place for it is slow."""
        return not (self.markers or span.events or _CONTENT_KEY.search(" ".join(span.attributes)))

    def _stated(self, span: Span, *, inputs: bool) -> list[Message]:
        """An agent's messages, but not its recorded values: those need more care than a model call's."""
        if (self.recorded_input(span) if inputs else self.recorded_output(span)) is not None:
            return []
        return GenAI.inputs(self, span) if inputs else GenAI.outputs(self, span)

    def _semconv_messages(self, span: Span, key: str, role: str) -> list[Message]:
        text = span.attributes.get(key) or _event_value(span, key)
        return semconv_messages(text, role) if text else []


def _address(host: str, port: str | None, path: str | None) -> str:
    """Some libraries give a whole URL for the host."""
    if "/" in host:
        return host.rpartition("://")[2][:300]
    return f"{host}{f':{port}' if port and port != '443' else ''}{path or ''}"[:300]


def _event_value(span: Span, key: str) -> str | None:
    for event in span.events:
        if key in event.attributes:
            return event.attributes[key]
    return None


def _bodies(span: Span) -> Iterator[tuple[str, dict[str, Any]]]:
    """Message events, whether they came as span events, as log records or in early Pydantic AI's `events`."""
    for event in span.events:
        if event.name.startswith("gen_ai."):
            attributes = event.attributes
            body = as_dict(first(attributes, "body", "gen_ai.event.content")) or dict(attributes)
            content = parsed(body.get("content"))
            yield event.name, {**body, "content": content} if _is_blocks(content) else body
    if "events" in span.attributes:
        for body in map(as_dict, as_list(span.attributes["events"])):
            yield str(body.get("event.name")), body


def _is_blocks(content: Any) -> bool:
    block_keys = {"text", "toolUse", "toolResult", "type", "reasoningContent"}
    return isinstance(content, list) and all(isinstance(part, dict) and part.keys() & block_keys for part in content)


def _choice(body: dict[str, Any]) -> Message:
    message = parsed(first(body, "message", "content"))
    if isinstance(message, dict) and message.keys() & {"role", "content", "parts", "tool_calls"}:
        return message_from({"tool_calls": body.get("tool_calls"), **message}, "assistant")
    content = message if _is_blocks(message) else first(body, "message", "content")
    return message_from({"content": content, "tool_calls": body.get("tool_calls")}, "assistant")


def _messages_or_text(value: Any, role: str) -> list[Message]:
    content = parsed(value)
    if messages := messages_from(content, role):
        return messages
    if isinstance(content, list) and all(isinstance(item, dict) and "tool.name" in item for item in content):
        return [Message(role, calls=list(filter(None, map(tool_call_from, content))))]
    return [Message(role, value)] if isinstance(value, str) and value else []


def unflattened(attributes: Attributes, prefix: str, wrappers: tuple[str, ...] = ()) -> Any:
    """`prefix.0.a.1.b` keys as nested lists and objects, without the key parts named in `wrappers`."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            *path, leaf = [part for part in key[len(prefix) :].split(".", 12) if part not in wrappers] or [""]
            node: Any = tree
            for part in path:
                node = node.setdefault(part, {}) if isinstance(node, dict) else None
            if isinstance(node, dict):
                node[leaf] = value
    return _listed({key: value for key, value in tree.items() if key.isdecimal()}) if tree else None


def _listed(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(map(str.isdecimal, node)):
        return [_listed(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    return {key: _listed(value) for key, value in node.items()}
