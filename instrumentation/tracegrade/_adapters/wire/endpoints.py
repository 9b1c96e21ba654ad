"""Which requests are model calls, and in which format."""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote, unquote

from tracegrade._adapters.wire.formats.anthropic import AnthropicMessages
from tracegrade._adapters.wire.formats.base import Embeddings, Format, Json, Unread
from tracegrade._adapters.wire.formats.bedrock import Converse, invoked_format
from tracegrade._adapters.wire.formats.cohere import CohereChat, CohereChatV1, CohereEmbeddings
from tracegrade._adapters.wire.formats.gemini import EmbedContent, GenerateContent
from tracegrade._adapters.wire.formats.gemini_interactions import Interactions
from tracegrade._adapters.wire.formats.ollama import OllamaChat, OllamaEmbeddings, OllamaGenerate
from tracegrade._adapters.wire.formats.openai_chat import Chat, Completions
from tracegrade._adapters.wire.formats.openai_responses import Compaction, Responses
from tracegrade._shared.values import as_name

# What providers do not bill by the request: counting tokens, storing things, signing in, taking in traces.
_FREE = re.compile(
    r"(?i)count[-_]?tokens|computeTokens|/input_tokens$|tokenize$|/moderations$|[/:]cancel$|/oauth|/token$|/auth/"
    r"|/(traces|files|uploads?|conversations|assistants|organizations?|skills|webhooks)(/|$)|/vector_stores(?!.*/search$)"
    r"|/threads(/[^/]+(/messages)?)?$|/api/(show|pull|push|create|copy|blobs/.*)$"
)


class _Route(NamedTuple):
    endings: tuple[str, ...]
    provider: str  # the API's maker, for when neither the host nor the SDK says who serves it
    format: type[Format] | Callable[[str, Json], type[Format]]
    # Other services have such paths too. At a host that is not known, the body must have a model and one of these.
    keys: tuple[str, ...] = ()


def _predicted_format(model: str, request: Json) -> type[Format]:
    """Vertex AI passes these on to the model's maker."""
    if "anthropic_version" in request:
        return AnthropicMessages
    return Chat if "messages" in request else EmbedContent if "embedding" in model else Unread


_ROUTES = (
    _Route(("/chat/completions",), "openai", Chat),
    _Route(("/completions",), "openai", Completions, ("prompt",)),
    _Route(("/responses",), "openai", Responses, ("input", "previous_response_id", "prompt")),
    _Route(("/responses/compact",), "openai", Compaction, ("input", "previous_response_id")),
    _Route(("/interactions",), "gcp.gemini", Interactions, ("input",)),
    _Route(("/api/embed", "/api/embeddings"), "ollama", OllamaEmbeddings, ("input", "prompt")),
    _Route(("/embeddings",), "openai", Embeddings, ("input",)),
    _Route(("/v1/messages",), "anthropic", AnthropicMessages, ("messages",)),
    _Route((":generateContent", ":streamGenerateContent"), "gcp.gemini", GenerateContent),
    _Route((":embedContent", ":batchEmbedContents"), "gcp.gemini", EmbedContent),
    _Route(
        (":rawPredict", ":streamRawPredict", ":predict"), "gcp.vertex_ai", _predicted_format, ("anthropic_version",)
    ),
    _Route(("/converse", "/converse-stream"), "aws.bedrock", Converse, ("messages", "promptVariables")),
    _Route(("/invoke", "/invoke-with-response-stream"), "aws.bedrock", invoked_format, ("anthropic_version",)),
    _Route(("/api/chat",), "ollama", OllamaChat, ("messages",)),
    _Route(("/api/generate",), "ollama", OllamaGenerate, ("prompt",)),
    _Route(("/v2/chat",), "cohere", CohereChat, ("messages",)),
    _Route(("/v1/chat",), "cohere", CohereChatV1, ("message",)),
    _Route(("/v1/embed", "/v2/embed"), "cohere", CohereEmbeddings, ("texts", "inputs")),
)
_ENDINGS = tuple(ending for route in _ROUTES for ending in route.endings)
_MODEL_IN_PATH = re.compile(
    r"/model/(.+)/(?:converse|invoke)[\w-]*$|/(?:models|tunedModels|endpoints)/([^/]+):\w+$|/deployments/([^/]+)/"
)


class Endpoint(NamedTuple):
    format: type[Format]
    provider: str
    model: str | None


def is_model_path(path: str) -> bool:
    """Asked of every POST that the process makes, so it has to be quick."""
    return path.rstrip("/").endswith(_ENDINGS)


def is_free(path: str) -> bool:
    return bool(_FREE.search(path))


def with_model(path: str, model: str) -> str:
    """The path as it is sent, with this model in place of the one that it names, if it names one."""
    found = _MODEL_IN_PATH.search(path)
    if not found:
        return path
    start, end = found.span(found.lastindex or 0)
    if found.lastindex == 2:
        model = model.removeprefix("models/")
    if unquote(path[start:end]) == model:
        return path
    return path[:start] + quote(model, safe="" if found.lastindex == 1 else "@") + path[end:]


def recognize(path: str, request: Json, provider: str | None) -> Endpoint | None:
    """`provider` is the one that the host or the SDK in use is known to belong to."""
    path = unquote(path).rstrip("/")
    in_path = _MODEL_IN_PATH.search(path)
    named = in_path[in_path.lastindex or 0] if in_path else None
    # A body's model may have a prefix, or be ignored: the one in the path decides, unless it is Azure's deployment.
    model = (
        (as_name(request.get("model")) if "/deployments/" in path else None) or named or as_name(request.get("model"))
    )
    model = model or as_name(request.get("agent") if path.endswith("/interactions") else None)
    route = next((route for route in _ROUTES if path.endswith(route.endings)), None)
    if model == "count-tokens" or (route is None and is_free(path)):
        return None
    if route is None:
        return Endpoint(Unread, provider, model) if provider else None
    if not provider and route.keys and not (model and request.keys() & route.keys):
        return None
    found = route.format if isinstance(route.format, type) else route.format(model or "", request)
    return Endpoint(found, provider or route.provider, model)
