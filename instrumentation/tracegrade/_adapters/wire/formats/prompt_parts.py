"""What a request shows the model besides its messages. The providers' shapes are alike enough to be read as one."""

from collections.abc import Iterator, Mapping

from tracegrade._adapters.wire.formats.base import Json
from tracegrade._shared.values import dig, first

_STORED = ("previous_response_id", "previous_interaction_id", "conversation", "conversation_id", "cachedContent")
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


def uses_stored_prompt(request: Json) -> bool:
    return any(map(request.get, _STORED)) or isinstance(request.get("prompt"), Mapping)


def tool_definitions(request: Json) -> Iterator[dict[str, object]]:
    """In the conventions' form. Nothing else of a tool is taken, because a hosted one may hold credentials."""
    tools = request.get("tools") or request.get("functions") or dig(request, "toolConfig", "tools") or []
    for tool in tools if isinstance(tools, list) else [tools]:
        declared = first(tool, "functionDeclarations", "function_declarations")
        for each in declared or [first(tool, "function", "toolSpec") or tool]:
            if "name" in each:
                described = {"description": each.get("description"), "parameters": first(each, *_SCHEMAS)}
                yield {"type": "function", "name": each["name"], **described}
