"""The libraries that are traced, and the module of each whose import sets its adapter off."""

import functools
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from tracegrade._adapters import threads
from tracegrade._adapters.frameworks import record
from tracegrade._adapters.frameworks.table import FRAMEWORKS
from tracegrade._adapters.patching import when_imported
from tracegrade._tracing.error_guard import log, warn_once


@dataclass(frozen=True, slots=True)
class Library:
    title: str
    distribution: str
    module: str
    adapter: str


@dataclass(frozen=True, slots=True)
class ModelClient:
    title: str
    distribution: str
    seen: str
    unseen: str = ""
    warn_on_import: str = ""  # its module, if nothing of it is seen unless the user acts

    @property
    def advice(self) -> str:
        return f"Tracegrade does not see {self.unseen}. Put those in tracegrade.llm_call"


# The model door: the HTTP clients, and then the retry loops of the SDKs that send through them.
MODEL_DOOR = (
    Library("httpx", "httpx", "httpx", "wire.clients.httpx:install"),
    Library("httpx2", "httpx2", "httpx2", "wire.clients.httpx:install"),
    Library("urllib3", "urllib3", "urllib3.connectionpool", "wire.clients.urllib3:install"),
    Library("aiohttp", "aiohttp", "aiohttp", "wire.clients.aiohttp:install"),
    Library("urllib", "", "urllib.request", "wire.clients.standard_library:install"),
    Library("lm15", "lm15", "lm15.transports", "wire.clients.lm15:install"),
    Library("DSPy's transport", "dspy", "dspy._vendor.lm15.transports", "wire.clients.lm15:install"),
    Library("DSPy's retries", "dspy", "dspy.clients.execution", "wire.sdk_calls:dspy"),
    Library("LiteLLM", "litellm", "litellm", "wire.sdk_calls:litellm"),
    Library("OpenAI", "openai", "openai._base_client", "wire.sdk_calls:stainless"),
    Library("Anthropic", "anthropic", "anthropic._base_client", "wire.sdk_calls:anthropic"),
    Library("Google GenAI", "google-genai", "google.genai._api_client", "wire.sdk_calls:google"),
    Library("Google GenAI", "google-genai", "google.genai._gaos.basesdk", "wire.sdk_calls:google_interactions"),
    Library("Groq", "groq", "groq._base_client", "wire.sdk_calls:stainless"),
    Library("Together", "together", "together._base_client", "wire.sdk_calls:stainless"),
    Library("Mistral", "mistralai", "mistralai.client.basesdk", "wire.sdk_calls:mistral"),
    Library("Mistral", "mistralai", "mistralai.basesdk", "wire.sdk_calls:mistral"),
    Library("Cohere", "cohere", "cohere.core.http_client", "wire.sdk_calls:cohere"),
    Library("Bedrock", "botocore", "botocore.client", "wire.sdk_calls:botocore"),
    Library("Amazon's signatures", "botocore", "botocore.auth", "wire.replaying:sign_for_replayed_model"),
    Library("Bedrock, async", "aiobotocore", "aiobotocore.client", "wire.sdk_calls:botocore"),
)

MODEL_CLIENTS = (
    ModelClient(
        "OpenAI", "openai", "chat, responses and embeddings, with retries", "realtime and other WebSocket calls"
    ),
    ModelClient("Anthropic", "anthropic", "messages, with retries"),
    ModelClient("Google GenAI", "google-genai", "content, interactions and embeddings, with retries", "the live API"),
    ModelClient("Bedrock", "botocore", "Converse and InvokeModel, with retries"),
    ModelClient("Bedrock, async", "aiobotocore", "Converse and InvokeModel, with retries"),
    ModelClient("Groq", "groq", "chat, with retries"),
    ModelClient("Together", "together", "chat and embeddings, with retries"),
    ModelClient("Mistral", "mistralai", "chat and embeddings, with retries"),
    ModelClient("Cohere", "cohere", "chat and embeddings, with retries"),
    ModelClient("Ollama", "ollama", "chat, generation and embeddings"),
    ModelClient("Azure AI Inference", "azure-ai-inference", "chat and embeddings"),
    ModelClient("Hugging Face", "huggingface-hub", "chat"),
    ModelClient("LiteLLM", "litellm", "its calls to providers, with retries"),
    ModelClient("DSPy", "dspy", "its calls to providers, with retries"),
    ModelClient(
        "Vertex AI", "google-cloud-aiplatform", 'calls with api_transport="rest"', "calls over gRPC, its default"
    ),
    ModelClient(
        "Google Generative AI", "google-generativeai", 'calls with transport="rest"', "calls over gRPC, its default"
    ),
    ModelClient("xAI", "xai-sdk", "", "its calls, which use gRPC", "xai_sdk"),
)

LIBRARIES = (
    Library("FastAPI", "fastapi", "fastapi.applications", "web:fastapi"),
    Library("Flask", "flask", "flask.app", "web:flask"),
)

# Why a library that was imported is not traced, by its title.
failures: dict[str, str] = {}


@functools.cache
def install() -> None:
    threads.install()
    for library in (*MODEL_DOOR, *LIBRARIES):
        when_imported(library.module, functools.partial(_adapt, library))
    for framework in FRAMEWORKS:
        record.install(framework, functools.partial(_note_failure, framework.title))
    for client in MODEL_CLIENTS:
        if client.warn_on_import:
            when_imported(client.warn_on_import, functools.partial(_advise, client))


def _advise(client: ModelClient, module: ModuleType) -> None:
    warn_once(client.title, f"{client.distribution} is not traced: {client.advice}")


def _adapt(library: Library, module: ModuleType) -> None:
    adapter, _, function = library.adapter.partition(":")
    try:
        getattr(import_module(f"{__package__}.{adapter}"), function)(module)
    except Exception as error:
        _note_failure(library.title, error)


def _note_failure(title: str, error: Exception) -> None:
    failures[title] = f"{type(error).__name__}: {error}"
    warn_once(title, f"this version of {title} is not fully traced ({failures[title]})")
    log.debug("tracegrade: the fault was", exc_info=error)
