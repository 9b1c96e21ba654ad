import functools
import os
import sys
from importlib import import_module

import pytest

from tests.frameworks.environments import IN_DEVELOPMENT, QUIET
from tests.instrumentation.conftest import _model_server, model, spans  # noqa: F401
from tracegrade_scorers.replay.span_capture import capturing_spans

CHOSEN = os.environ.get("TRACEGRADE_TEST_FRAMEWORK")


def only_loopback(event, args):
    if event == "socket.getaddrinfo" and args[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"a contract test may not reach {args[0]}")


def pytest_generate_tests(metafunc):
    """A test that names `cases` in a mark is run for each that the framework has."""
    if "framework" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("for_each")
        found = [
            pytest.param(framework, case, id=f"{framework.__name__.rpartition('.')[2]} {name}".strip())
            for framework in frameworks()
            for name, case in (mark.kwargs["cases"](framework) if mark else {"": None}).items()
        ]
        metafunc.parametrize(("framework", "case"), found)


@functools.cache
def frameworks():
    os.environ.update(QUIET)
    if CHOSEN:  # the process is this test's alone
        sys.addaudithook(only_loopback)
        with capturing_spans(lambda span: None):
            framework = import_module(f"tests.frameworks.agents.{CHOSEN}")
            if os.environ.get("TRACEGRADE_TEST_INSTRUMENTOR"):
                framework.instrument()
    return [import_module(f"tests.frameworks.agents.{name}") for name in ([CHOSEN] if CHOSEN else IN_DEVELOPMENT)]


@pytest.fixture(autouse=True)
def provider(model, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", model.url)
    for key in ("OPENAI_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.setenv(key, "test")
