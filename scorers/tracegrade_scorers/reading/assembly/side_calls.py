"""Finds each billed request that is no model call once, however many spans report it."""

from tracegrade._shared import attribute_names as names
from tracegrade_scorers.model.run import ModelCall
from tracegrade_scorers.reading.assembly.model_calls import Exchange, model_call
from tracegrade_scorers.reading.assembly.tree import Node, Tree, contains
from tracegrade_scorers.reading.dialects.base import Role

_LOOK_BACK = 32
_MAX_DEPTH = 100


def side_calls_in(tree: Tree) -> list[ModelCall]:
    nodes = tree.by_role[Role.SIDE_CALL]
    if not nodes:
        return []
    calls = [model_call(exchange) for exchange in _embeddings([node for node in nodes if not _is_unread(node)])]
    for node in filter(_is_unread, nodes):
        # It is left out where a library has described it.
        if not ((node.owner and node.owner.role is Role.MODEL) or _wrapper_of(node)):
            call = model_call(_exchange(node))
            call.unread_address = "".join(node.span.attributes.get(key, "") for key in ("server.address", "url.path"))
            calls.append(call)
    return calls


def _is_unread(node: Node) -> bool:
    return node.span.attributes.get(names.OPERATION) == names.UNREAD_REQUEST


def _exchange(node: Node) -> Exchange:
    return Exchange([node], node.dialect.model(node.span), _inputs=[], _outputs=[])


def _wrapper_of(node: Node) -> Node | None:
    above = node.parent
    for _ in range(_MAX_DEPTH):
        if above is None or above.role is Role.SIDE_CALL:
            return above if above and not _is_unread(above) else None
        above = above.parent
    return None


def _embeddings(nodes: list[Node]) -> list[Exchange]:
    """A span around others reports them again, and so does another library's that lasts while they do."""
    exchanges = {node: _exchange(node) for node in nodes}
    inner: dict[Node, list[Exchange]] = {}
    for node in reversed(nodes):
        if wrapper := _wrapper_of(node):
            inner.setdefault(wrapper, []).append(exchanges[node])
    for wrapper, below in inner.items():
        if len(below) == 1:
            below[0].absorb(exchanges[wrapper])
    found = [exchanges[node] for node in nodes if node not in inner]
    if len({node.span.scope for node in nodes}) < 2:
        return found
    repeats: set[Exchange] = set()
    for at, one in enumerate(found):
        for other in found[max(0, at - _LOOK_BACK) : at]:
            spans = one.nodes[0].span, other.nodes[0].span
            if spans[0].scope != spans[1].scope and (contains(*spans) or contains(*reversed(spans))):
                repeats.update(_repeat_among(one, other, repeats))
    return [exchange for exchange in found if exchange not in repeats]


def _repeat_among(one: Exchange, other: Exchange, repeats: set[Exchange]) -> list[Exchange]:
    """The report that has no count, or the later of two that agree."""
    tokens = one.report.usage.input, other.report.usage.input
    if other in repeats or (None not in tokens and tokens[0] != tokens[1]):
        return []
    return [other] if tokens[1] is None and tokens[0] is not None else [one]
