"""The libraries that are traced, and the module of each whose import sets its adapter off."""

import functools
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from tracegrade._adapters import threads
from tracegrade._adapters.patching import when_imported
from tracegrade._tracing.error_guard import log, warn_once


@dataclass(frozen=True, slots=True)
class Library:
    title: str
    distribution: str
    module: str
    adapter: str


LIBRARIES = (
    Library("OpenAI", "openai", "openai._base_client", "wire.sdk_clients:openai"),
    Library("Anthropic", "anthropic", "anthropic._base_client", "wire.sdk_clients:anthropic"),
    Library("Google GenAI", "google-genai", "google.genai._api_client", "wire.gemini:install"),
    Library(
        "LangChain models",
        "langchain-core",
        "langchain_core.language_models.chat_models",
        "frameworks.langchain:models",
    ),
    Library("LangChain tools", "langchain-core", "langchain_core.tools.base", "frameworks.langchain:tools"),
    Library("LangChain chains", "langchain-core", "langchain_core.runnables.base", "frameworks.langchain:sequences"),
    Library("LangChain classic", "langchain-classic", "langchain_classic.chains.base", "frameworks.langchain:chains"),
    Library("LangGraph", "langgraph", "langgraph.pregel.main", "frameworks.langchain:graphs"),
    Library("OpenAI Agents SDK", "openai-agents", "agents", "frameworks.openai_agents:install"),
    Library("Pydantic AI", "pydantic-ai-slim", "pydantic_ai", "frameworks.pydantic_agents:install"),
    Library("MCP client", "mcp", "mcp.client.session", "frameworks.mcp_client:install"),
    Library("FastAPI", "fastapi", "fastapi.applications", "web:fastapi"),
    Library("Flask", "flask", "flask.app", "web:flask"),
)

# Model clients that no adapter knows, by module: the distribution, and the package that traces it.
UNADAPTED = {
    "litellm": ("litellm", "openinference-instrumentation-litellm"),
    "mistralai": ("mistralai", "openinference-instrumentation-mistralai"),
    "groq": ("groq", "openinference-instrumentation-groq"),
    "cohere": ("cohere", "opentelemetry-instrumentation-cohere"),
    "ollama": ("ollama", "opentelemetry-instrumentation-ollama"),
}

# Why a library that was imported is not traced, by its title.
failures: dict[str, str] = {}


@functools.cache
def install() -> None:
    threads.install()
    for library in LIBRARIES:
        when_imported(library.module, functools.partial(_adapt, library))
    for module in UNADAPTED:
        when_imported(module, _advise)


def advice(module: str) -> str:
    return f"install and enable {UNADAPTED[module][1]}, or put its calls in tracegrade.llm_call"


def _adapt(library: Library, module: ModuleType) -> None:
    adapter, _, function = library.adapter.partition(":")
    try:
        getattr(import_module(f"{__package__}.{adapter}"), function)(module)
    except Exception as error:
        failures[library.title] = f"{type(error).__name__}: {error}"
        warn_once(library.title, f"this version of {library.title} is not fully traced ({failures[library.title]})")
        log.debug("tracegrade: the fault was", exc_info=error)


def _advise(module: ModuleType) -> None:
    name = module.__name__
    warn_once(name, f"{name} has no adapter. Unless a framework traces it for you, {advice(name)}")
