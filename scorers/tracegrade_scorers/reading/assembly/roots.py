"""Which spans stand for a whole run."""

from collections.abc import Sequence

from tracegrade_scorers.model.span import Span


def roots_among(tops: Sequence[Span]) -> list[Span]:
    """`tops` are the spans whose parent is not in the trace. The result is empty while the root has not arrived.

    A span whose parent is in another process is the root of an agent that was called as a service. But if other work
    began before or after it, it is a service that the agent has called.
    """
    roots = [top for top in tops if not top.parent_id or top.remote_parent]
    if len(roots) == len(tops) or not all(root.parent_id for root in roots):
        return roots
    orphans = (top for top in tops if not top.remote_parent)
    enclosed = all(any(root.start_ns <= orphan.start_ns <= root.end_ns for root in roots) for orphan in orphans)
    return roots if enclosed else []
