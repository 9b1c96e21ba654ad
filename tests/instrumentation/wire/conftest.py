import pytest

from tests.support.canned_server import CannedServer
from tracegrade._adapters.wire import stream_usage


@pytest.fixture(scope="session")
def _canned_server():
    with CannedServer() as server:
        yield server


@pytest.fixture
def server(_canned_server, monkeypatch):
    monkeypatch.setattr(stream_usage, "_refusing_urls", set())
    _canned_server.play()
    return _canned_server
