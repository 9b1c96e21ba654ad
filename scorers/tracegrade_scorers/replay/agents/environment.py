"""What a replay tells the processes that it or its agent starts."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tracegrade._shared.interception import ENVIRONMENT_MODEL, ENVIRONMENT_PROTECTION, ENVIRONMENT_SWITCH
from tracegrade._shared.known_signs import ENVIRONMENT_SIGNS, signs_for_agent
from tracegrade._shared.protection import Protection
from tracegrade._shared.startup import startup_variables
from tracegrade._shared.tool_functions import ENVIRONMENT_FUNCTIONS
from tracegrade_scorers.config.model import Config


def replay_variables(protection: Protection, config: Config, model: str | None = None) -> dict[str, str]:
    functions = {tool: facts.function for tool, facts in config.tools.items() if facts.function}
    return {
        ENVIRONMENT_SWITCH: "1",
        ENVIRONMENT_PROTECTION: protection.to_text(),
        ENVIRONMENT_MODEL: model or "",
        ENVIRONMENT_SIGNS: signs_for_agent(),
        ENVIRONMENT_FUNCTIONS: json.dumps(functions) if functions else "",
        # A Python program that the agent starts may call those functions without ever importing Tracegrade.
        **(startup_variables(functions_only=True) if functions else {}),
    }


@contextmanager
def in_environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
