"""The environment of an offline replay."""

import os

from tracegrade_scorers.config.model import Config
from tracegrade_scorers.replay.cassettes.folder import CassetteFolder

_STAND_IN = "tracegrade-offline-no-key"
_PROVIDERS = (
    *("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE", "AZURE_OPENAI", "AZURE", "GROQ", "MISTRAL", "CO", "COHERE"),
    *("TOGETHER", "DEEPSEEK", "OPENROUTER", "XAI", "FIREWORKS", "CEREBRAS", "PERPLEXITY"),
)
# Frameworks that would send traces or usage figures to their makers, or fetch a price list.
_NO_UPLOADS = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "AGNO_TELEMETRY": "false",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
}


def offline_variables(config: Config, folder: CassetteFolder) -> dict[str, str]:
    """An SDK refuses to start without a key, so each that is missing gets a stand-in."""
    keys = [f"{provider}_API_KEY" for provider in _PROVIDERS]
    if config.judge and config.judge.api_key_env:
        keys.append(config.judge.api_key_env)
    # Only for Bedrock, since these would hide the credentials that a tool finds elsewhere.
    if folder.has_request("POST /model/") and not os.environ.get("AWS_PROFILE"):
        keys += ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
    return _NO_UPLOADS | {name: _STAND_IN for name in keys if not os.environ.get(name, "").strip()}
