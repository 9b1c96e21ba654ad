"""Whose run it is: session, user, tenant and metadata, under each library's names."""

from tracegrade._shared import attribute_names as names
from tracegrade._shared.values import as_dict, first
from tracegrade_scorers.model.run import Run
from tracegrade_scorers.model.span import Attributes, Span, attribute_text

SESSION_KEYS = (names.SESSION, "session.id", "langfuse.session.id", "gcp.vertex.agent.session_id")
_USER_KEYS = (names.USER, "enduser.id", "langfuse.user.id")
_METADATA_PREFIXES = (
    names.METADATA_PREFIX,
    "traceloop.association.properties.",
    "ai.telemetry.metadata.",
    "langfuse.trace.metadata.",
    "langsmith.metadata.",
)
_LIBRARY_METADATA = ("ls_", "lc_", "langgraph_", "checkpoint_", "LANGSMITH_", "LANGCHAIN_", "revision_id")
_IDENTITY_KEYS = frozenset((*SESSION_KEYS, *_USER_KEYS, names.TENANT))
_MAX_METADATA = 64
_MAX_CHARS = 1000


def identify(run: Run, leading: list[Span], all_spans: list[Span]) -> None:
    """`leading` are the outermost spans, the only ones whose metadata describes the run and not one step."""
    stated: dict[str, str] = {}
    for span in (*leading, *all_spans):
        if not _IDENTITY_KEYS.isdisjoint(attributes := span.attributes):
            for key in _IDENTITY_KEYS.intersection(attributes).difference(stated):
                if attributes[key]:
                    stated[key] = attributes[key][:_MAX_CHARS]
    for span in leading:
        run.metadata = _metadata(span.attributes) | run.metadata
    loose = {key.lower().replace("_", "").replace(".", ""): value for key, value in run.metadata.items()}
    resource = leading[0].resource
    run.session_id = _session(stated, leading) or first(loose, "sessionid", "threadid", "conversationid")
    run.user = first(stated, *_USER_KEYS) or first(loose, "userid", "user")
    run.tenant = stated.get(names.TENANT) or first(loose, "tenantid", "tenant") or resource.get(names.TENANT)
    run.service = resource.get("service.name") or None
    run.version = resource.get("service.version") or None
    run.environment = first(resource, "deployment.environment.name", "deployment.environment", "langfuse.environment")


def _session(stated: dict[str, str], leading: list[Span]) -> str | None:
    """The outermost span decides, since a framework below it may make up a conversation id for each run."""
    for span in leading:
        if session := first(span.attributes, *SESSION_KEYS):
            return str(session)[:_MAX_CHARS].strip('"')
    return first(stated, *SESSION_KEYS)  # type: ignore[no-any-return]


def _metadata(attributes: Attributes) -> dict[str, str]:
    found = {key: attribute_text(value) for key, value in as_dict(attributes.get("metadata")).items()}
    for key in attributes:
        if key.startswith(_METADATA_PREFIXES):
            prefix = next(prefix for prefix in _METADATA_PREFIXES if key.startswith(prefix))
            found[key.removeprefix(prefix)] = attributes[key]
    if not found:
        return found
    own = sorted(key for key in found if not key.startswith(_LIBRARY_METADATA))
    return {key: found[key][:_MAX_CHARS] for key in own[:_MAX_METADATA]}
