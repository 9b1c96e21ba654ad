"""Exceptions with which frameworks steer an agent. They are no failure. Each is known by its class's name."""

# The call waits for a person, or will be answered from outside.
PAUSES = frozenset({"GraphInterrupt", "NodeInterrupt", "ApprovalRequired", "CallDeferred", "InterruptException"})
# The call has done its work, which was to pass control on.
HANDOFFS = frozenset({"ParentCommand"})
