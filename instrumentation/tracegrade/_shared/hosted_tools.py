"""Tools that a provider defines, as its replies report them. It runs most of them itself."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from tracegrade._shared.values import as_dict, as_list, as_name, dig, fields_of, first, parsed

# OpenAI's Responses API: the item of a call, the tool's name, and where the item has its arguments.
_RUN_BY_AGENT = {
    "shell_call": ("shell", "action"),
    "local_shell_call": ("local_shell", "action"),
    "apply_patch_call": ("apply_patch", "operation"),
    "computer_call": ("computer", "action"),
}
_RUN_BY_OPENAI = {
    "web_search_call": "web_search",
    "file_search_call": "file_search",
    "code_interpreter_call": "code_interpreter",
    "image_generation_call": "image_generation",
}
_MCP_ITEMS = {"mcp_call", "mcp_approval_request"}
_HOSTED_CALLS = {"server_tool_call", "server_tool_use", "mcp_tool_use"}
_HOSTED_RESULTS = {"server_tool_call_response", "server_tool_result"}

BUILT_IN_CALLS = frozenset(_RUN_BY_AGENT)
BUILT_IN_RESULTS = frozenset(f"{kind}_output" for kind in _RUN_BY_AGENT)
HOSTED_ITEMS = frozenset({*_RUN_BY_OPENAI, *_MCP_ITEMS})
GEMINI_SEARCH = "google_search"

# The others, such as MCP tools and fetching a page, cost only their tokens.
_BILLED = {
    **{name: name for name in (*_RUN_BY_OPENAI.values(), "shell", "google_maps", "x_search")},
    **dict.fromkeys(("bash_code_execution", "text_editor_code_execution"), "code_execution"),
}
_FREE_ACTIONS = ("open_page", "find", "find_in_page")


class HostedToolPart(NamedTuple):
    """What one part of a reply says: a call (it has a name), its outcome (`failed` is not None), or both."""

    id: str | None
    name: str | None = None
    arguments: Any = None
    result: Any = None
    failed: bool | None = None


def built_in_call(item: dict[str, Any]) -> HostedToolPart:
    """A call of a tool that the provider defines and the agent runs."""
    name, key = _RUN_BY_AGENT[item["type"]]
    actions = item.get("actions") and {"actions": item["actions"]}
    return HostedToolPart(as_name(first(item, "call_id", "id")), name, _stated(item.get(key)) or actions or {})


def hosted_report(kind: str | None, part: dict[str, Any]) -> HostedToolPart | None:
    """None if the part is not about a tool that the provider runs."""
    if kind is None:
        return _gemini_report(part)
    call_id = as_name(first(part, "tool_use_id", "tool_call_id", "id"))
    if kind in HOSTED_ITEMS:
        return _openai_report(kind, call_id, part)
    if kind in _HOSTED_CALLS:
        return HostedToolPart(call_id, as_name(part.get("name")) or kind, parsed(first(part, kind, "input", "args")))
    if kind in _HOSTED_RESULTS or kind.endswith("_tool_result"):
        result = first(part, kind, "content", "output")
        content_type = None if isinstance(result, str | list) else as_name(fields_of(result).get("type"))
        failed = part.get("is_error") is True or part.get("status") == "error" or str(content_type).endswith("_error")
        return HostedToolPart(call_id, result=_without_ciphertext(result), failed=failed)
    return None


def _openai_report(kind: str, call_id: str | None, item: dict[str, Any]) -> HostedToolPart:
    status = item.get("status")
    waits = kind == "mcp_approval_request" or status not in (None, "completed", "failed")
    failed = None if waits else status == "failed" or bool(item.get("error"))
    result = first(item, "error", "output", "outputs", "results")  # never `result`, which is a whole image
    if kind in _MCP_ITEMS:
        call_id = as_name(item.get("approval_request_id")) or call_id
        return HostedToolPart(
            call_id, as_name(item.get("name")) or "mcp", parsed(item.get("arguments")), result, failed
        )
    arguments = _stated(item.get("action")) or {key: item[key] for key in ("queries", "code") if item.get(key)}
    return HostedToolPart(call_id, _RUN_BY_OPENAI[kind], arguments, result, failed)


def _gemini_report(part: dict[str, Any]) -> HostedToolPart | None:
    if code := first(part, "executableCode", "executable_code"):
        return HostedToolPart(None, "code_execution", _stated(code))
    if outcome := fields_of(first(part, "codeExecutionResult", "code_execution_result")):
        return HostedToolPart(None, result=outcome.get("output"), failed=not str(outcome.get("outcome")).endswith("OK"))
    grounding = fields_of(first(part, "groundingMetadata", "grounding_metadata"))
    if queries := first(grounding, "webSearchQueries", "web_search_queries"):
        return HostedToolPart(None, GEMINI_SEARCH, {"queries": queries}, None, False)
    return None


def _stated(value: Any) -> dict[str, Any]:
    return {key: inner for key, inner in fields_of(value).items() if inner is not None}


def _without_ciphertext(result: Any) -> Any:
    """Anthropic's search results carry each page in encrypted form, which is long and says nothing."""
    if not isinstance(result, list):
        return result
    return [{key: value for key, value in fields_of(each).items() if key != "encrypted_content"} for each in result]


def billed_hosted_calls(calls: Iterable[tuple[str | None, str, Any]], whole: dict[str, Any] | None) -> dict[str, int]:
    """By tool, from each call's id, name and arguments. Searches that the usage object counts are left to it."""
    counts: Counter[str] = Counter()
    names = set()
    for call_id, name, arguments in calls:
        names.add(name)
        stated = as_dict(arguments)
        if name == GEMINI_SEARCH:
            counts[name] += len(set(map(str, as_list(stated.get("queries"))))) or 1
        elif name in _BILLED and not str(call_id).startswith("mcp") and stated.get("type") not in _FREE_ACTIONS:
            counts[_BILLED[name]] += 1
    if dig(whole, "server_tool_use", "web_search_requests") is not None or dig(whole, "tool_usage", "web_search"):
        del counts["web_search"]
    if names & {"web_search", "web_fetch"}:  # Anthropic does not bill the code that sifts their results
        del counts["code_execution"]
    return dict(counts)


def billed_name(tool: str) -> str:
    return _BILLED.get(tool, tool)
