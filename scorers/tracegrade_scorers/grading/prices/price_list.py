"""Finds who served a model, and its entry in genai-prices. That package is slow to import, so it is imported late."""

from __future__ import annotations

import re
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from tracegrade._shared.providers import provider_at

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# Each step strips one decoration from a model id: a router's prefix, a region, a vendor, a revision, a date.
DECORATIONS = tuple(
    map(re.compile, (r"^.*/", r"^(us|eu|apac|au|jp|global|us-gov)\.", r":\d+$", r"^[a-z]+\.(?=[a-z])", r"-v\d+$",
                     r"[-@](\d{4}-\d\d-\d\d|\d{8}|latest)$"))
)  # fmt: skip
_BEDROCK_ID = re.compile(r"(^|[./])(anthropic|amazon|meta|mistral|cohere|deepseek)\.[a-z]")
_OWN_HARDWARE = ("ollama", "ollama_chat", "vllm", "hosted_vllm", "lm_studio")
_OLLAMA_PORT = ":11434"
# Names in the GenAI conventions that the list would not find, or would take for another provider's.
_ALIASES = {"x_ai": "x-ai", "azure.ai.openai": "azure", "azure.ai.inference": "azure", "az.ai.openai": "azure"}
# Many hosts serve these, each at its own price.
_OPEN_WEIGHTS = re.compile(
    r"gpt-oss|llama|qwen|qwq|gemma|\bphi-?\d|mixtral|mistral-(7b|nemo)|^mistral$|deepseek-(r1|v\d|coder-)|:(\d+\.?\d*b|latest)"
)
# Their SDKs call other hosts too, and their names lead the ids of open models wherever those are served.
_API_MAKERS = ("openai", "anthropic")
_MODEL_MAKERS = (*_API_MAKERS, "google", "mistral", "deepseek", "meta", "moonshotai")


class Listed(NamedTuple):
    provider: Provider
    model: ModelInfo

    @property
    def is_own(self) -> bool:
        """False where a reseller's entry is borrowed from the model's maker."""
        return any(self.model is model for model in self.provider.models)


def load_list_prices() -> None:
    """Call it before an agent runs in this process: this imports httpx2, and an SDK fails on one half imported."""
    import_module("genai_prices")


@lru_cache(maxsize=4096)
def spellings_of(model: str) -> tuple[str, ...]:
    """A model id, then the forms with more and more prefixes and suffixes stripped."""
    spellings = [model[:300].strip().lower()]
    for decoration in DECORATIONS:
        spellings.append(decoration.sub("", spellings[-1]))
    return tuple(dict.fromkeys(spellings))


@lru_cache(maxsize=1024)
def find_listed(model: str, provider: str | None, address: str | None) -> Listed | None:
    """Spans often name a framework as the provider, or the API's maker for a model that someone else hosts."""
    from genai_prices.data_snapshot import get_snapshot

    providers = get_snapshot().providers
    name, *plainer = spellings_of(model)
    router, _, routed = name.partition("/") if "/" in name else ("", "", name)
    provider = (provider or "").lower()
    if router in _OWN_HARDWARE or provider in _OWN_HARDWARE or _OLLAMA_PORT in (address or ""):
        return None
    spellings = dict.fromkeys((name, routed, *plainer))
    called, named, routed_to = _called(address), _named(provider), _named(router)
    if _OPEN_WEIGHTS.search(name):
        named = named if named and named.id not in _API_MAKERS else None
        routed_to = routed_to if routed_to and routed_to.id not in _MODEL_MAKERS else None
        hosts = [called or _bedrock(name) or named or routed_to]
    else:
        makers = (each for plain in spellings for each in providers if _makes(each, plain))
        hosts = [called, _bedrock(name), named, routed_to, *makers]
    for host in filter(None, hosts):
        # OpenLLMetry takes the vendor off Bedrock's ids.
        for spelling in (*spellings, *([f"amazon.{name}"] if host.id == "aws" else ())):
            if found := host.find_model(spelling, all_providers=providers):
                return Listed(host, found)
    return None


def _makes(provider: Provider, model: str) -> bool:
    if provider.id == "openai" and model.startswith("text-embedding"):  # the list knows these only by their host
        return True
    return bool(provider.model_match and provider.model_match.is_match(model))


def _bedrock(model: str) -> Provider | None:
    return _named("aws") if _BEDROCK_ID.search(model) else None


def _named(name: str | None) -> Provider | None:
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    return find_provider_by_id(get_snapshot().providers, _ALIASES.get(name, name)) if name else None


def _called(address: str | None) -> Provider | None:
    """As the list's `provider_api_url` does it, but without its cache, which has no bound."""
    from genai_prices.data_snapshot import get_snapshot

    if not address:
        return None
    by_pattern = (each for each in get_snapshot().providers if re.match(each.api_pattern, f"https://{address}"))
    return next(by_pattern, None) or _named(provider_at(re.split("[:/]", address)[0]))
