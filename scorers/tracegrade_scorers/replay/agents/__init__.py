"""The kinds of agent that can be replayed: in this process, a command, or an HTTP service."""
