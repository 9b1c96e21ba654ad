import pytest

from tests.support.clickhouse import Endpoint, one_server
from tests.support.collector import CLUSTER, SERVER, database_on, local, served  # noqa: F401
from tests.support.shards import two_shards


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The server named in the environment, or else one that the tests start."""
    if SERVER:
        yield Endpoint(SERVER, CLUSTER)
    else:
        with one_server(tmp_path_factory.mktemp("server")) as endpoint:
            yield endpoint


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The cluster named in the environment, or else two shards that the tests start."""
    if CLUSTER:
        yield Endpoint(SERVER, CLUSTER)
    elif SERVER:
        pytest.skip("TRACEGRADE_TEST_CLUSTER is not set")
    else:
        with two_shards(tmp_path_factory.mktemp("cluster")) as endpoint:
            yield endpoint


@pytest.fixture
def store_url(server, tmp_path):
    """For `--clickhouse`: a database of this test's own."""
    return database_on(server.url, tmp_path)
