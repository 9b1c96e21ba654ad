"""A scripted model on loopback that speaks OpenAI (chat, responses), Anthropic and Gemini, whole or streamed.

    with ModelServer([Reply(calls=[("lookup", {"id": 1})]), Reply("Done.")]) as model:
        OpenAI(base_url=f"{model.url}/v1", api_key="test")
        Anthropic(base_url=model.url, api_key="test")
        genai.Client(api_key="test", http_options={"base_url": model.url})

The script is a list, used in order, or a function from the request's JSON to a `Reply`.
"""

import itertools
import json
from dataclasses import dataclass, field

from tests.support.loopback import LoopbackServer, QuietHandler

_numbers = itertools.count(1)


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # (tool, arguments)
    input_tokens: int = 100  # with the cache, whatever the provider's own habit
    output_tokens: int = 10
    cached_tokens: int = 0
    status: int = 200
    break_after: int | None = None  # drop the connection after this many stream events


class ModelServer(LoopbackServer):
    def __init__(self, script=()):
        self.play(script)
        super().__init__(_Handler)

    def play(self, script):
        self.requests = []
        replies = None if callable(script) else iter(script)
        self.answer = script if replies is None else lambda request: next(replies, Reply("script ended", status=400))


class _Handler(QuietHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.owner.requests.append(request)
        reply = self.server.owner.answer(request)
        if reply.status != 200:
            error = {"type": "api_error", "code": reply.status, "message": reply.text or "scripted failure"}
            return self._send(reply.status, {"type": "error", "error": error})
        path = self.path.partition("?")[0]
        api = {"completions": _chat, "responses": _responses, "messages": _anthropic}.get(path.split("/")[-1], _gemini)
        model = request.get("model") or path.split("/")[-1].partition(":")[0]
        number = next(_numbers)
        calls = [(f"call_{number}_{index}", name, arguments) for index, (name, arguments) in enumerate(reply.calls)]
        whole, events = api(request, reply, model, number, calls)
        if not (request.get("stream") or "streamGenerateContent" in path):
            return self._send(200, whole)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for event in events[: reply.break_after]:
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if reply.break_after is None:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True

    def _send(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(body)


def _pieces(text):
    return [text[start : start + 8] for start in range(0, len(text), 8)]


def _chat(request, reply, model, number, calls):
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": model}
    usage = {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
    finish = "tool_calls" if calls else "stop"
    message = {"role": "assistant", "content": reply.text or None}
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in _pieces(reply.text))]
    for index, (call_id, name, arguments) in enumerate(calls):
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        message.setdefault("tool_calls", []).append(call)
        deltas.append({"tool_calls": [{**call, "index": index, "function": {"name": name, "arguments": ""}}]})
        for piece in _pieces(json.dumps(arguments)):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [{**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append({**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (request.get("stream_options") or {}).get("include_usage"):
        events.append({**chunk, "choices": [], "usage": usage})
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    return {**head, "object": "chat.completion", "choices": choices, "usage": usage}, [*events, "[DONE]"]


def _responses(request, reply, model, number, calls):
    items = []
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        items.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content})
    for call_id, name, arguments in calls:
        call = {"call_id": call_id, "name": name, "arguments": json.dumps(arguments)}
        items.append({"type": "function_call", "id": f"fc_{call_id}", **call})
    items = [{**item, "status": "completed"} for item in items]
    usage = {
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": model}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    events = [{"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            place["content_index"] = 0
            events.append({"type": "response.output_item.added", **place, "item": {**item, "content": []}})
            events.append({"type": "response.content_part.added", **place, "part": {**item["content"][0], "text": ""}})
            for piece in _pieces(reply.text):
                events.append({"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []})
        else:
            events.append({"type": "response.output_item.added", **place, "item": {**item, "arguments": ""}})
            events.append({"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]})
        events.append({"type": "response.output_item.done", **place, "item": item})
    events.append({"type": "response.completed", "response": whole})
    return whole, [{**event, "sequence_number": index} for index, event in enumerate(events)]


def _anthropic(request, reply, model, number, calls):
    blocks = [{"type": "text", "text": reply.text}] if reply.text else []
    blocks += [{"type": "tool_use", "id": call_id, "name": name, "input": given} for call_id, name, given in calls]
    usage = {
        "input_tokens": reply.input_tokens - reply.cached_tokens,
        "cache_read_input_tokens": reply.cached_tokens,
        "cache_creation_input_tokens": 0,
    }
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
    stop = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    events = [{"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 3}}}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(reply.text)]
        else:
            pieces = _pieces(json.dumps(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        events.append({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    output = {"output_tokens": reply.output_tokens}
    events += [{"type": "message_delta", "delta": stop, "usage": output}, {"type": "message_stop"}]
    return {**head, **stop, "content": blocks, "usage": {**usage, **output}}, events


def _gemini(request, reply, model, number, calls):
    def response(parts, output_tokens, **ending):
        usage = {"promptTokenCount": reply.input_tokens, "candidatesTokenCount": output_tokens}
        if reply.cached_tokens:
            usage["cachedContentTokenCount"] = reply.cached_tokens
        candidate = {"content": {"role": "model", "parts": parts}, **ending}
        return {"responseId": f"gen-{number}", "modelVersion": model, "candidates": [candidate], "usageMetadata": usage}

    asked = [{"functionCall": {"name": name, "args": arguments}} for _, name, arguments in calls]
    texts = [{"text": piece} for piece in _pieces(reply.text)]
    events = [response([text], min(count, reply.output_tokens)) for count, text in enumerate(texts[:-1], 1)]
    events.append(response(texts[-1:] + asked, reply.output_tokens, finishReason="STOP"))
    said = [{"text": reply.text}] if reply.text else []
    return response(said + asked, reply.output_tokens, finishReason="STOP"), events
