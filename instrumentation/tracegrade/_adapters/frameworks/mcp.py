"""MCP clients. The SDK's own span for a tool call has no arguments and no result."""

import functools
import sys
from typing import Any
from weakref import WeakKeyDictionary

from tracegrade._adapters.frameworks.record import Framework, Function, Methods
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, tool_door
from tracegrade._shared import attribute_names
from tracegrade._shared.interception import is_replaying
from tracegrade._shared.json_values import to_text
from tracegrade._shared.values import fields_of, first
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.tool_calls import Outcome
from tracegrade._tracing.tool_coverage import cover

_SESSION = "mcp.client.session:ClientSession"

# The tools that each session has listed, as the protocol spells them.
_listed: WeakKeyDictionary[object, dict[str, dict[str, Any]]] = WeakKeyDictionary()
# By name, because some frameworks list tools in one session and call them in another.
_destructive: set[str] = set()


def stubbed_result(result: object, *, is_error: bool = False, structured: bool = False) -> Any:
    fields: dict[str, object] = {"content": [{"type": "text", "text": to_text(result)}], "isError": is_error}
    if structured:
        fields["structuredContent"] = result if isinstance(result, dict) else {"result": result}
    return sys.modules["mcp.types"].CallToolResult.model_validate(fields)


def _noting_tools(list_tools: Function, _: object) -> Function:
    @functools.wraps(list_tools)
    async def noting(session: object, *args: Any, **kwargs: Any) -> Any:
        result = await list_tools(session, *args, **kwargs)
        with suppress_internal_errors:
            for tool in result.tools:
                _note(session, tool.model_dump(by_alias=True, exclude_none=True))
        return result

    return noting


def _note(session: object, tool: dict[str, Any]) -> None:
    name, hints = tool["name"], tool.get("annotations", {})
    _listed.setdefault(session, {})[name] = tool
    cover(name)
    if hints.get("destructiveHint") and not hints.get("readOnlyHint"):
        _destructive.add(name)


def _listing_first(call_tool: Function, _: object) -> Function:
    """A replay must know a tool's hints before its first call, even if the program never lists the tools."""

    @functools.wraps(call_tool)
    async def listing(session: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        if is_replaying() and name not in _listed.get(session, ()):
            page = await session.list_tools()
            while name not in _listed.get(session, ()) and (cursor := first(vars(page), "nextCursor", "next_cursor")):
                page = await session.list_tools(params=sys.modules["mcp.types"].PaginatedRequestParams(cursor=cursor))
        return await call_tool(session, name, *args, **kwargs)

    return listing


def _tool(session: object, name: str, arguments: object = None, *_: object, **__: object) -> FrameworkUse:
    facts: dict[str, object] = {"gen_ai.tool.type": "extension"}
    if name in _destructive:
        facts[attribute_names.SIDE_EFFECTS] = True
    structured = "outputSchema" in _listed.get(session, {}).get(name, ())
    return FrameworkUse(
        name,
        arguments or {},
        facts=facts,
        adopts_span=True,
        may_be_prefixed=True,
        outcome=_outcome,
        as_result=lambda result: stubbed_result(result, structured=structured),
        as_error=lambda error: stubbed_result(str(error), is_error=True),
    )


def _outcome(result: Any) -> Outcome:
    fields = fields_of(result)
    if "content" not in fields:
        return Outcome(None, pending=True)  # the server wants input first
    blocks = [getattr(block, "text", f"<{block.type}>") for block in result.content]
    given = "\n".join(blocks) if blocks else first(fields, "structuredContent", "structured_content")
    return Outcome(given, bool(first(fields, "isError", "is_error")))


FRAMEWORK = Framework(
    "MCP",
    "mcp",
    packages=("mcp.",),
    runs=(),
    tools=(Methods(_SESSION, ("call_tool",), tool_door(_tool)), Methods(_SESSION, ("call_tool",), _listing_first)),
    others=(Methods(_SESSION, ("list_tools",), _noting_tools),),
)
