"""Gemini's Interactions API, whose requests and replies are lists of steps."""

from typing import Any

from tracegrade._adapters.wire.formats.base import UNFINISHED, Format, Json
from tracegrade._adapters.wire.formats.openai_responses import hosted_tools_in
from tracegrade._shared.hosted_tools import GEMINI_SEARCH
from tracegrade._shared.semconv_messages import SemconvMessage, convert
from tracegrade._shared.values import dig, first, parsed

_SETTINGS = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_output_tokens", "seed": "seed"}
_SAID_BY_THE_AGENT = ("user_input", "system_input", "function_result")


class Interactions(Format):
    def __init__(self) -> None:
        super().__init__()
        self._steps: dict[int, dict[str, Any]] = {}
        self._arguments: dict[int, str] = {}

    def prompt(self, request: Json) -> list[SemconvMessage]:
        given = request.get("input") or []
        messages = [
            {"role": "user", "content": step} if isinstance(step, str) else _message(step)
            for step in (given if isinstance(given, list) else [given])
        ]
        return convert(request.get("system_instruction"), "system") + convert(messages)

    def settings(self, request: Json) -> dict[str, object]:
        settings = {name: dig(request, "generation_config", key) for name, key in _SETTINGS.items()}
        return {**settings, "stream": request.get("stream"), "service_tier": request.get("service_tier")}

    def hosted_tools(self, request: Json) -> list[str]:
        names = hosted_tools_in(request)
        return names + ["web_search"] * (GEMINI_SEARCH in names)

    def read(self, document: Json) -> None:
        kind = document.get("event_type")
        self.is_complete = kind in ("interaction.completed", "interaction.complete")
        self.note_error(document.get("error"))
        if kind == "step.start":
            self._steps[document["index"]] = dict(document["step"])
        elif kind == "step.delta":
            self._add_to_step(document["index"], document["delta"])
        elif interaction := document.get("interaction") if kind else document:
            status = interaction.get("status")
            self.note(id=interaction.get("id"), model=interaction.get("model"))
            self.note_usage(interaction.get("usage"))
            self.note_tier(interaction.get("service_tier"))
            self.note_error(status == "failed" and (dig(interaction, "errors", 0) or {"code": status}))
            self.note(finish_reason={"completed": "stop", "incomplete": "length"}.get(status or ""))
            self.reply.is_queued = not kind and status in UNFINISHED
            if steps := first(interaction, "steps", "outputs"):
                self._steps, self._arguments = dict(enumerate(steps)), {}

    def answer(self) -> list[SemconvMessage]:
        for index, text in self._arguments.items():
            self._steps[index]["arguments"] = parsed(text)
        steps = list(self._steps.values())
        # A fetched interaction begins with what it was given.
        start = max((at + 1 for at, step in enumerate(steps) if step.get("type") in _SAID_BY_THE_AGENT), default=0)
        parts = [part for step in steps[start:] for part in _parts(step)]
        return convert({"role": "assistant", "content": parts}) if parts else []

    def _add_to_step(self, index: int, delta: Json) -> None:
        step = self._steps.setdefault(index, {"type": "model_output"})
        if delta.get("type") == "text":
            if not step.get("content") or step["content"][-1].get("type") != "text":
                step["content"] = [*(step.get("content") or ()), {"type": "text", "text": ""}]
            step["content"][-1]["text"] += delta.get("text") or ""
        elif delta.get("type") == "arguments_delta":
            self._arguments[index] = self._arguments.get(index, "") + (delta.get("arguments") or "")
        elif delta.get("type") == step.get("type"):
            step.update(delta)


def _message(step: Json) -> Json:
    kind = str(step.get("type"))
    if "role" in step:
        return step
    is_models = kind.endswith(("model_output", "thought", "_call", "_result")) and kind not in _SAID_BY_THE_AGENT
    return {"role": "assistant" if is_models else "user", "content": _parts(step)}


def _parts(step: Json) -> list[Any]:
    """In the words of Anthropic's blocks, which the message reader knows."""
    kind = str(step.get("type"))
    if kind == "thought":
        return [{"type": "thinking", "summary": step.get("summary")}]
    if kind.endswith("_call"):
        block = "tool_use" if kind == "function_call" else "server_tool_use"
        name = step.get("name") or kind.removesuffix("_call")
        return [{"type": block, "id": step.get("id"), "name": name, "input": step.get("arguments") or {}}]
    if kind.endswith("_result"):
        block = "tool_result" if kind == "function_result" else "server_tool_result"
        outcome = {"content": step.get("result"), "is_error": step.get("is_error")}
        return [{"type": block, "tool_use_id": step.get("call_id"), "name": step.get("name"), **outcome}]
    content = step.get("content")
    return content if isinstance(content, list) else [content or step]
