"""Whose run it is: session, user, tenant and metadata, under each library's names."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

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
# Metadata keys, in lower case and without separators.
_SESSION_METADATA = ("sessionid", "threadid", "conversationid")
_USER_METADATA = ("userid", "user")
_TENANT_METADATA = ("tenantid", "tenant")
_IDENTITY_KEYS = frozenset((*SESSION_KEYS, *_USER_KEYS, names.TENANT))
JSON_METADATA_KEY = "metadata"
_MAX_METADATA = 64
_MAX_CHARS = 1000


def _any_spelling(keys: Sequence[str]) -> str:
    return "[._]*(?i:" + "|".join("[._]*".join(key) for key in keys) + ")[._]*"


def _key_pattern(keys: Iterable[str], metadata_keys: Sequence[str]) -> str:
    prefixes = "|".join(map(re.escape, _METADATA_PREFIXES))
    return f"^(?:{'|'.join(map(re.escape, keys))}|(?:{prefixes}){_any_spelling(metadata_keys)})$"


# The store picks attributes with these regular expressions, and leaves it to `identify` to say what they mean.
SESSION_KEY_PATTERN = _key_pattern(SESSION_KEYS, _SESSION_METADATA)
SESSION_IN_JSON_PATTERN = f'"{_any_spelling(_SESSION_METADATA)}"'
IDENTITY_KEY_PATTERN = _key_pattern(
    (*sorted(_IDENTITY_KEYS), JSON_METADATA_KEY), (*_SESSION_METADATA, *_USER_METADATA, *_TENANT_METADATA)
)
TENANT_KEY_PATTERN = _key_pattern((names.TENANT,), _TENANT_METADATA)
TENANT_IN_JSON_PATTERN = f"^{_any_spelling(_TENANT_METADATA)}$"
_is_tenant_key = lru_cache(maxsize=4096)(re.compile(TENANT_KEY_PATTERN).match)
_is_tenant_in_json = re.compile(TENANT_IN_JSON_PATTERN).match


def tenants_of(attributes: Attributes, resource: Attributes) -> set[str]:
    """The tenant that one span or log record names. There are several if its metadata contradicts itself."""
    if stated := attributes.get(names.TENANT):
        return {stated[:_MAX_CHARS]}
    named = [attributes[key] for key in filter(_is_tenant_key, attributes)]
    if JSON_METADATA_KEY in attributes:
        in_json = as_dict(attributes[JSON_METADATA_KEY])
        named += [attribute_text(in_json[key]) for key in filter(_is_tenant_in_json, in_json)]
    return {name[:_MAX_CHARS] for name in named if name} or {resource.get(names.TENANT, "")} - {""}


def identify(run: Run, leading: list[Span], all_spans: list[Span]) -> None:
    """`leading` are the outermost spans, the only ones whose metadata describes the run and not one step."""
    stated: dict[str, str] = {}
    stating = [span.attributes for span in (*leading, *all_spans) if not _IDENTITY_KEYS.isdisjoint(span.attributes)]
    for attributes in stating:
        for key in _IDENTITY_KEYS.intersection(attributes).difference(stated):
            if attributes[key]:
                stated[key] = attributes[key][:_MAX_CHARS]
    metadata = [_metadata(span.attributes) for span in leading]
    for found in metadata:
        run.metadata = found | run.metadata
    loose = _loosely_keyed(run.metadata)
    resource = leading[0].resource
    run.session_id = _session(stating, metadata)
    run.user = first(stated, *_USER_KEYS) or first(loose, *_USER_METADATA)
    run.tenant = stated.get(names.TENANT) or first(loose, *_TENANT_METADATA) or resource.get(names.TENANT)
    run.service = resource.get("service.name") or None
    run.version = resource.get("service.version") or None
    run.environment = first(resource, "deployment.environment.name", "deployment.environment", "langfuse.environment")


def session_in(spans: Sequence[Attributes]) -> str | None:
    """From the attributes of a trace's spans, outermost first, for when its run has not been read."""
    return _session(spans, map(_metadata, spans))


def _session(spans: Iterable[Attributes], metadata: Iterable[dict[str, str]]) -> str | None:
    """The outermost span decides, since a framework below it may make up a conversation id for each run."""
    for attributes in spans:
        if session := first(attributes, *SESSION_KEYS):
            return str(session)[:_MAX_CHARS].strip('"') or None
    return next(filter(None, (first(_loosely_keyed(found), *_SESSION_METADATA) for found in metadata)), None)


def _loosely_keyed(metadata: dict[str, str]) -> dict[str, str]:
    return {key.lower().replace("_", "").replace(".", ""): value for key, value in metadata.items()}


def _metadata(attributes: Attributes) -> dict[str, str]:
    found = {key: attribute_text(value) for key, value in as_dict(attributes.get(JSON_METADATA_KEY)).items()}
    for key in attributes:
        if key.startswith(_METADATA_PREFIXES):
            prefix = next(prefix for prefix in _METADATA_PREFIXES if key.startswith(prefix))
            found[key.removeprefix(prefix)] = attributes[key]
    if not found:
        return found
    own = sorted(key for key in found if not key.startswith(_LIBRARY_METADATA))
    return {key: found[key][:_MAX_CHARS] for key in own[:_MAX_METADATA]}
