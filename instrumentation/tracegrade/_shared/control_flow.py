"""Exceptions with which frameworks steer an agent. They are no failure. Each is known by its class's name."""

# The call waits for a person, or will be answered from outside.
PAUSES = frozenset(
    {
        "GraphInterrupt",  # LangGraph
        "NodeInterrupt",  # LangGraph
        "ApprovalRequired",  # Pydantic AI
        "CallDeferred",  # Pydantic AI
        "InterruptException",  # Strands
        "WaitingForEvent",  # LlamaIndex
        "NodeInterruptedError",  # ADK
        "UserInputRequiredException",  # Microsoft Agent Framework
        "HumanFeedbackPending",  # CrewAI
    }
)
# The call has done its work, which was to pass control on.
HANDOFFS = frozenset({"ParentCommand", "SkipToolExecution", "MiddlewareTermination"})
