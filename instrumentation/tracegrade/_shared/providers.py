"""Which model provider a host belongs to."""

import re
from functools import lru_cache

# By their names in the GenAI conventions, where those have one.
_PROVIDER_HOSTS = {
    "openai": r"api\.openai\.com",
    "azure.ai.openai": r"openai\.azure\.(com|us)",
    "azure.ai.inference": r"(services|models)\.ai\.azure\.com",
    "anthropic": r"api\.anthropic\.com",
    "gcp.gemini": r"generativelanguage\.googleapis\.com",
    "gcp.vertex_ai": r"aiplatform(\.\w+\.rep)?\.googleapis\.com",
    "aws.bedrock": r"bedrock-(runtime|agent-runtime|mantle)[\w.-]*\.(amazonaws\.com|api\.aws)",
    "cohere": r"api\.cohere\.(com|ai)",
    "deepseek": r"api\.deepseek\.com",
    "groq": r"api\.groq\.com",
    "mistral_ai": r"(api|codestral)\.mistral\.ai",
    "x_ai": r"api\.x\.ai",
    "perplexity": r"api\.perplexity\.ai",
    "openrouter": r"openrouter\.ai",
    "together": r"api\.together\.(xyz|ai)",
    "fireworks": r"api\.fireworks\.ai",
    "cerebras": r"api\.cerebras\.ai",
    "moonshotai": r"api\.moonshot\.(ai|cn)",
    "huggingface": r"router\.huggingface\.co",
    "voyageai": r"api\.voyageai\.com",
}


@lru_cache(maxsize=1024)
def provider_at(host: str) -> str | None:
    host = host.lower().rstrip(".")
    return next((name for name, known in _PROVIDER_HOSTS.items() if re.search(rf"(^|[.-]){known}$", host)), None)
