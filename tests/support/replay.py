import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import tracegrade


def think(input_tokens=1000, output_tokens=100, model="gpt-4o"):
    """With the defaults, $0.0035."""
    with tracegrade.llm_call(model=model) as call:
        call.usage(input_tokens=input_tokens, output_tokens=output_tokens)


@tracegrade.tool
def look_up(what="it"):
    return f"found {what}"


def looks_up(message):
    think()
    return look_up(message)


def write(files, folder="suite"):
    for name, contents in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = contents if isinstance(contents, str | bytes) else json.dumps(contents, ensure_ascii=False)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(folder)


def case(id="one", **fields):
    return {"id": id, "input": id, "expectedActions": ["look_up"], **fields}


def reasons(report, kind="cases"):
    return [reason for failure in report[kind][0]["failures"] for reason in failure["reasons"]]


@contextmanager
def serving(respond):
    """A loopback server. `respond(path, headers, body)` gives a document, or a status and a document."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            reply = respond(self.path, self.headers, body)
            status, document = reply if isinstance(reply, tuple) else (200, reply)
            payload = json.dumps(document).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(payload)))
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(payload)

        do_GET = do_POST

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def completion(content=None, tool=None, **arguments):
    message = {"role": "assistant", "content": content}
    if tool:
        function = {"name": tool, "arguments": json.dumps(arguments)}
        message["tool_calls"] = [{"id": f"call-{tool}", "type": "function", "function": function}]
    return {
        "object": "chat.completion",
        "model": "gpt-4o-mini",
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
    }
