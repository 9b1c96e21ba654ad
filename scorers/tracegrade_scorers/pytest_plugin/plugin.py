"""`pytest --tracegrade-agent SPEC SUITE_DIR`: each case is a test, and so is the gate.

Every pytest run loads this module, so it imports the rest only when it is asked to replay.
"""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tracegrade")
    for name, meaning in (
        ("agent", "the agent to replay golden suites against, as for 'tracegrade eval --agent'"),
        ("iterations", "runs of each golden case (15)"),
        ("cassettes", "the folder of recordings that answer model calls, as for 'tracegrade eval --cassettes'"),
    ):
        group.addoption(f"--tracegrade-{name}", help=meaning)
        parser.addini(f"tracegrade_{name}", meaning)
    for name, meaning in (
        ("offline", "never call a model provider"),
        ("refresh", "record every model call anew"),
        ("prune", "delete the recordings that were not used"),
    ):
        group.addoption(f"--tracegrade-{name}", action="store_true", help=meaning)


def pytest_configure(config: pytest.Config) -> None:
    agent, iterations = (
        config.getoption(f"tracegrade_{name}") or config.getini(f"tracegrade_{name}")
        for name in ("agent", "iterations")
    )
    if agent:
        from tracegrade._shared.errors import TracegradeError
        from tracegrade_scorers.pytest_plugin.items import SuiteFinder
        from tracegrade_scorers.replay.cassettes.folder import CassetteOptions

        if iterations and not (iterations.isdecimal() and int(iterations)):
            raise pytest.UsageError("tracegrade: iterations must be a whole number of at least 1")
        given, in_file = config.getoption("tracegrade_cassettes"), config.getini("tracegrade_cassettes")
        folder = config.invocation_params.dir / given if given else config.rootpath / in_file if in_file else None
        modes = [config.getoption(f"tracegrade_{name}") for name in ("offline", "refresh", "prune")]
        try:
            cassettes = CassetteOptions(folder, *modes)
        except TracegradeError as error:
            raise pytest.UsageError(f"tracegrade: {str(error).replace('--', '--tracegrade-')}") from None
        config.pluginmanager.register(SuiteFinder(agent, int(iterations or 15), cassettes))
