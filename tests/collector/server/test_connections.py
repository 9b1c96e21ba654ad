"""Limits on connections and on slow senders, on both ports."""

import socket
import threading
import time
from contextlib import ExitStack

import grpc
import httpx
import pytest

from tests.support.collector import in_process
from tracegrade_scorers.config.model import Config

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
HEAD = b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-protobuf\r\n"


def limited(folder, **limits):
    return in_process(folder, Config.model_validate({"collector": {"limits": limits}}))


def connect(url):
    return socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30)


def export(local):
    with grpc.insecure_channel(local.grpc_target, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        try:
            return channel.unary_unary(EXPORT)(b"", timeout=20) or grpc.StatusCode.OK
        except grpc.RpcError as error:
            return error.code()


def test_connections_past_the_limit_are_turned_away_until_some_close(tmp_path):
    with limited(tmp_path, connections=3) as local:
        with ExitStack() as held:
            for _ in range(3):
                held.enter_context(connect(local.url))
                channel = held.enter_context(
                    grpc.insecure_channel(local.grpc_target, [("grpc.use_local_subchannel_pool", 1)])
                )
                channel.unary_unary(EXPORT)(b"")
            with connect(local.url) as another:
                assert another.recv(100).startswith(b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1")
            assert export(local) is grpc.StatusCode.UNAVAILABLE
        deadline = time.monotonic() + 30
        while export(local) is not grpc.StatusCode.OK:
            assert time.monotonic() < deadline
        assert local.metric('refused_requests_total{reason="connections"}') == 1


def test_slow_senders_are_cut_off(tmp_path):
    with limited(tmp_path, read_seconds=0.3) as local:
        for sent, reply in ((b"", b""), (HEAD, b""), (HEAD + b"Content-Length: 9\r\n\r\nabc", b"HTTP/1.1 503")):
            with connect(local.url) as slow:
                slow.sendall(sent)
                assert slow.recv(12) == reply
        never = threading.Event()
        with grpc.insecure_channel(local.grpc_target) as channel, pytest.raises(grpc.RpcError) as refused:
            channel.stream_unary(EXPORT)(iter(never.wait, True), timeout=20)
        never.set()
        assert refused.value.code() is grpc.StatusCode.UNAVAILABLE
        with connect(local.grpc_url) as silent:
            while silent.recv(100):
                pass
        assert local.metric('refused_requests_total{reason="too_slow"}') == 4
