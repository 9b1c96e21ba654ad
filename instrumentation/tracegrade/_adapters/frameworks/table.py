"""The frameworks whose runs and tool calls are traced."""

from tracegrade._adapters.frameworks import (
    agent_framework,
    agno,
    autogen,
    crewai,
    dspy,
    google_adk,
    haystack,
    langchain,
    llama_index,
    mcp,
    openai_agents,
    pydantic_ai,
    semantic_kernel,
    smolagents,
    strands,
)

FRAMEWORKS = (
    langchain.LANGCHAIN,
    langchain.LANGGRAPH,
    openai_agents.FRAMEWORK,
    pydantic_ai.FRAMEWORK,
    mcp.FRAMEWORK,
    crewai.FRAMEWORK,
    google_adk.FRAMEWORK,
    autogen.FRAMEWORK,
    agent_framework.FRAMEWORK,
    semantic_kernel.FRAMEWORK,
    strands.FRAMEWORK,
    agno.FRAMEWORK,
    haystack.FRAMEWORK,
    llama_index.FRAMEWORK,
    smolagents.FRAMEWORK,
    dspy.FRAMEWORK,
)
