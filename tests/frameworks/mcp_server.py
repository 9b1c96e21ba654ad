"""An MCP server over stdio, written out so that it starts at once and fits every version of the SDK.

It adds the name of each tool that it runs to the file in its first argument.
"""

import json
import sys


def tool(name, parameters, destructive):
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in parameters}, "required": parameters}
    return {"name": name, "description": name, "inputSchema": schema, "annotations": {"destructiveHint": destructive}}


TOOLS = [tool("check_requirements", ["region"], False), tool("generate_form", ["region", "activity"], True)]


def result_of(method, given):
    if method == "initialize":
        about = {"name": "tax", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/call":
        with open(sys.argv[1], "a") as ran:
            print(given["name"], file=ran)
        return {"content": [{"type": "text", "text": "Form 036"}]}
    return {"tools/list": {"tools": TOOLS}, "ping": {}}.get(method)


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = result_of(request["method"], request.get("params"))
        answer = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
