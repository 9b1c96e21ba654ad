"""A collector with named tokens, and clients that hold them."""

from contextlib import contextmanager

from tests.support.collector import Handle, in_process
from tracegrade_collector.common.settings import Secrets

SECRETS = Secrets("ingest-0123456789", "read-0123456789", "admin-0123456789")


def holder(collector, token):
    handle = Handle(collector.url, collector.grpc_url)
    handle.token, handle.http.headers["Authorization"] = token, f"Bearer {token}"
    return handle


def named(admin, name, role, **more):
    """The holder of a new token."""
    reply = admin.http.post("/api/tokens", json={"name": name, "role": role, **more})
    assert reply.status_code == 200, reply.text
    return holder(admin, reply.json()["token"])


@contextmanager
def with_tokens(folder, config=None, **settings):
    """As `in_process`. The handle holds the named admin token `root`."""
    with in_process(folder, config, secrets=SECRETS, **settings) as collector:
        collector.token = named(holder(collector, SECRETS.admin_token), "root", "admin").token
        collector.http.headers["Authorization"] = f"Bearer {collector.token}"
        yield collector
