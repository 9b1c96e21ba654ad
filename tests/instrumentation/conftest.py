import logging

import pytest

from tests.support.model_server import ModelServer
from tracegrade._tracing import error_guard, implicit_runs
from tracegrade._tracing.content import policy
from tracegrade_scorers.replay.span_capture import capturing_spans


@pytest.fixture
def spans(monkeypatch, caplog):
    """Every span that ends during the test. Nothing is exported."""
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for variable in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(variable, "false")
    monkeypatch.setattr(error_guard, "_warned", set())
    caplog.set_level(logging.DEBUG, "tracegrade")
    ended = []
    with capturing_spans(ended.append):
        settings = dict(vars(policy))
        yield ended
        implicit_runs.close_waiting(idle_only=False)
    vars(policy).update(settings)
    # The guard hides our faults from the agent, but must not hide them from the tests.
    faults = [
        logging.Formatter().format(record)
        for record in caplog.get_records("call")
        if record.name.startswith("opentelemetry") or (record.name == "tracegrade" and record.exc_info)
    ]
    assert not faults, faults[0]


@pytest.fixture(scope="session")
def _model_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def model(_model_server):
    _model_server.play([])
    return _model_server
