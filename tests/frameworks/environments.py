"""What is installed for each framework's contract test."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Environment:
    covers: tuple[str, ...]  # titles in the table of frameworks
    packages: str
    instrumentor: str  # the distribution of the other instrumentor that it is also tried with


def _openinference(name):
    return f"openinference-instrumentation-{name}"


# By the module in `agents/`.
ENVIRONMENTS = {
    "langgraph": Environment(("LangChain", "LangGraph"), "langchain langchain-openai", _openinference("langchain")),
    "openai_agents": Environment(("OpenAI Agents SDK", "MCP"), "openai-agents", _openinference("openai-agents")),
    "pydantic_ai": Environment(("Pydantic AI",), "pydantic-ai-slim[openai,mcp]", _openinference("openai")),
    "crewai": Environment(("CrewAI",), "crewai", _openinference("crewai")),
    "google_adk": Environment(("Google ADK",), "google-adk[mcp]", _openinference("google-adk")),
    "autogen": Environment(("AutoGen",), "autogen-agentchat autogen-ext[openai] mcp<2", _openinference("openai")),
    "agent_framework": Environment(
        ("Microsoft Agent Framework",),
        "agent-framework-core agent-framework-openai mcp tenacity",
        "agent-framework-core",
    ),
    "semantic_kernel": Environment(("Semantic Kernel",), "semantic-kernel", _openinference("openai")),
    "strands": Environment(("Strands Agents",), "strands-agents[openai]", _openinference("openai")),
    "agno": Environment(("Agno",), "agno openai", _openinference("agno")),
    "haystack": Environment(("Haystack",), "haystack-ai", _openinference("haystack")),
    "llama_index": Environment(
        ("LlamaIndex",), "llama-index-core llama-index-llms-openai", _openinference("llama-index")
    ),
    "smolagents": Environment(("smolagents",), "smolagents[openai]", _openinference("smolagents")),
    "dspy": Environment(("DSPy",), "dspy", _openinference("dspy")),
}
# These are in the development environment too, so `make test` checks them.
IN_DEVELOPMENT = ("langgraph", "openai_agents", "pydantic_ai")

# Nothing may report to its maker.
QUIET = {
    "AGNO_TELEMETRY": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "AZURE_TELEMETRY_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "NO_GCE_CHECK": "true",
}
