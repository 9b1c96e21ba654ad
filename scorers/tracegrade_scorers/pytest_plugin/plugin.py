"""`pytest --tracegrade-agent SPEC SUITE_DIR`: each case is a test, and so is the gate.

Every pytest run loads this module, so it imports the rest only when it is asked to replay.
"""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tracegrade")
    for name, meaning in (
        ("agent", "the agent to replay golden suites against, as for 'tracegrade eval --agent'"),
        ("iterations", "runs of each golden case (15)"),
    ):
        group.addoption(f"--tracegrade-{name}", help=meaning)
        parser.addini(f"tracegrade_{name}", meaning)


def pytest_configure(config: pytest.Config) -> None:
    agent, iterations = (
        config.getoption(f"tracegrade_{name}") or config.getini(f"tracegrade_{name}")
        for name in ("agent", "iterations")
    )
    if agent:
        from tracegrade_scorers.pytest_plugin.items import SuiteFinder

        if iterations and not (iterations.isdecimal() and int(iterations)):
            raise pytest.UsageError("tracegrade: iterations must be a whole number of at least 1")
        config.pluginmanager.register(SuiteFinder(agent, int(iterations or 15)))
