"""The tools whose files can be imported. The command's help needs this without the readers."""

from enum import StrEnum


class Source(StrEnum):
    plain = "plain"
    promptfoo = "promptfoo"
    langfuse = "langfuse"
    langsmith = "langsmith"
    deepeval = "deepeval"
    adk = "adk"
