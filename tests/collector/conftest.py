import pytest

from tests.collector.http_front import http_front
from tests.support.collector import SERVER, database_on, local, served  # noqa: F401


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The address of the server named in the environment, or else of a stand-in."""
    if SERVER:
        yield SERVER
    else:
        with http_front(tmp_path_factory.mktemp("front")) as front:
            yield front.url


@pytest.fixture
def store_url(server, tmp_path):
    """For `--clickhouse`: a database of this test's own."""
    return database_on(server, tmp_path)
