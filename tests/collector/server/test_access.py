"""Tokens, TLS and the login, on a real `tracegrade serve`."""

import asyncio
import logging
import os
import re
import shutil
import subprocess
import sys

import clickhouse_connect
import grpc
import httpx
import pytest
from google.rpc.status_pb2 import Status

from tests.collector.traces import run, trace_id
from tests.support.captures import REPOSITORY
from tests.support.collector import serve
from tests.support.command import tracegrade
from tests.support.replay import case, write
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.common.access import SESSION_SECONDS, Access
from tracegrade_collector.common.named_tokens import KnownTokens, new_secret
from tracegrade_collector.common.principals import Denied
from tracegrade_collector.common.redaction import Redactor
from tracegrade_collector.common.settings import Secrets, Settings, Shard
from tracegrade_collector.server.ports import bind
from tracegrade_collector.server.tls import load_identity
from tracegrade_scorers.reading.otlp.protobuf import request_from_spans
from tracegrade_scorers.replay.collector_requests import connect, fetch_trace

INGEST, READ = "ingest-0123456789", "read-0123456789"
TOKENS = {"TRACEGRADE_INGEST_TOKEN": INGEST, "TRACEGRADE_READ_TOKEN": READ}
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
AGENT = """
import tracegrade
tracegrade.init()
tracegrade.agent(name={!r})(lambda: tracegrade.tool(name="look")(lambda: "found")())()
"""


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def certificate(folder):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    cert, key = folder / "cert.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *names, "-keyout", key, "-out", cert], check=True, capture_output=True)
    return cert, key


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    cert, key = certificate(folder)
    with serve(folder, "--tls-cert", cert, "--tls-key", key, env=TOKENS) as handle:
        handle.cert = cert
        handle.read = lambda query: handle.http.post("/sql", content=query, headers=bearer(READ)).text
        yield handle
    assert not re.search(f"{INGEST}|{READ}|Traceback", handle.log.read_text())


def test_every_route_takes_its_own_token_and_no_other(locked):
    published = locked.http.get("/api/openapi.json", headers=bearer(READ)).json()["paths"]
    routes = [(method.upper(), re.sub("{.*?}", "0" * 32, path)) for path in published for method in published[path]]
    routes += [("GET", path) for path in ("/", "/sql", "/api/backup", "/api/backup/piece", "/static/../api/runs")]
    routes += [("POST", path) for path in ("/v1/traces", "/v1/logs", "/api/public/otel/v1/traces", "/sql/")]
    for method, path in routes:
        if path == "/healthz":
            continue
        reads = method == "GET" or path.startswith(("/sql", "/api/topics/coverage"))
        if path.startswith(("/api/tokens", "/api/audit")):
            assert {locked.http.request(method, path, headers=bearer(one)).status_code for one in (READ, INGEST)} == {
                401
            }
            continue
        right, wrong = (READ, INGEST) if reads else (INGEST, READ)
        for headers in ({}, bearer(wrong), bearer(right[:-1]), {"Authorization": "Basic !"}, {"Cookie": "a;=;\\"}):
            reply = locked.http.request(method, path, headers=headers)
            assert reply.status_code == 401 and right not in reply.text, (method, path, headers)
        assert locked.http.request(method, path, headers=bearer(right)).status_code not in (401, 500), (method, path)
    for path in ("/healthz", "/static/app.css", "/login"):
        assert locked.http.get(path).status_code == 200
    assert "TRACEGRADE_INGEST_TOKEN" in Status.FromString(locked.post(b"").content).message
    assert locked.post(b"", "/otel/v1/traces", **{"x-api-key": INGEST}).status_code == 200


def test_grpc_needs_tls_and_the_ingest_token(locked):
    body = request_from_spans(run(1)).SerializeToString()
    with grpc.secure_channel(locked.grpc_target, grpc.ssl_channel_credentials(locked.cert.read_bytes())) as channel:
        for metadata in ([], [("authorization", f"Bearer {READ}")], [("authorization-bin", b"\xff")]):
            with pytest.raises(grpc.RpcError) as refused:
                channel.unary_unary(EXPORT)(body, metadata=metadata)
            assert refused.value.code() is grpc.StatusCode.UNAUTHENTICATED
        count = f"SELECT count() FROM otel_traces WHERE TraceId = '{trace_id(1)}'"
        assert locked.read(count) == "0\n"
        channel.unary_unary(EXPORT)(body, metadata=[("authorization", f"bearer {INGEST}")])
        assert locked.read(count) == "4\n"
    with grpc.insecure_channel(locked.grpc_target) as channel, pytest.raises(grpc.RpcError):
        channel.unary_unary(EXPORT)(body, metadata=[("authorization", f"Bearer {INGEST}")], timeout=10)
    with pytest.raises(httpx.TransportError):
        httpx.get(locked.url.replace("https", "http") + "/healthz", trust_env=False)


def test_sql_clients_send_the_read_token_as_a_password(locked):
    grafana = {"X-ClickHouse-User": "grafana", "X-ClickHouse-Key": READ}
    assert locked.http.post("/sql", content="SELECT 1", headers=grafana).text == "1\n"
    assert locked.http.post("/sql", content="SELECT 1", auth=(READ, "")).status_code == 401
    address = {"host": "127.0.0.1", "port": httpx.URL(locked.url).port, "proxy_path": "sql", "interface": "https"}
    assert clickhouse_connect.get_client(**address, ca_cert=str(locked.cert), password=READ).command("SELECT 2") == 2


def test_the_login_gives_a_cookie_that_only_reads(locked):
    with httpx.Client(base_url=locked.url, verify=False, trust_env=False, headers={"Accept": "text/html"}) as browser:
        form = browser.get("/api/runs?q=%22%3E", follow_redirects=True)
        assert (form.url.path, 'value="/api/runs?q=%22%3E"' in form.text) == ("/login", True)
        assert browser.post("/login", data={"token": INGEST}).status_code == 401
        assert not browser.cookies
        for target in ("//pages.test", "/\\pages.test", "/\t/pages.test", "https://pages.test"):
            assert browser.post("/login", data={"token": READ, "next": target}).headers["location"] == "/"
        entered = browser.post("/login", data={"token": f" {READ}\n", "next": "/api/runs"})
        assert entered.headers["location"] == "/api/runs"
        assert all(word in entered.headers["set-cookie"] for word in ("HttpOnly", "Secure", "SameSite=lax"))
        assert READ not in entered.headers["set-cookie"]
        assert browser.get("/api/runs").status_code == browser.post("/sql", content="SELECT 1").status_code == 200
        assert {browser.post(path).status_code for path in ("/api/scores", "/api/delete", "/v1/traces")} == {401}
        browser.post("/logout")
        assert browser.get("/api/runs").status_code == 303


def allows(secrets, right, offered=(), session="", now=1000):
    access = Access(secrets, KnownTokens(list), lambda: now)
    try:
        return bool(asyncio.run(access.authorize(right, [("x-api-key", token) for token in offered], "", session)))
    except Denied:
        return False


def test_a_session_ends_and_cannot_be_stretched():
    secrets = Secrets(read_token=READ)
    session, _ = asyncio.run(Access(secrets, KnownTokens(list), lambda: 1000).log_in(READ, ""))
    assert allows(secrets, "read", session=session)
    assert not allows(secrets, "read", session=session, now=1000 + SESSION_SECONDS)
    assert not allows(secrets, "read", session="9" + session)
    assert not allows(Secrets(read_token="changed"), "read", session=session)


@pytest.mark.parametrize(
    ("secrets", "offered", "allowed"),
    [
        (Secrets(), [], True),
        (Secrets(INGEST), [INGEST], False),
        (Secrets(INGEST, READ), [INGEST, INGEST], False),
        (Secrets(INGEST, READ), [READ], False),
        (Secrets(INGEST, READ), [READ, INGEST], True),
        (Secrets(INGEST, READ, "admin"), [READ, INGEST], False),
        (Secrets(INGEST, READ, "admin"), ["admin"], True),
    ],
)
def test_who_may_delete_and_restore(secrets, offered, allowed):
    assert allows(secrets, "admin", offered) == allowed


def test_the_sdk_and_the_commands_trust_a_private_ca(locked, monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # the stock HTTP exporter lets them win
        monkeypatch.delenv(name, raising=False)
    trusting = {**TOKENS, "OTEL_EXPORTER_OTLP_CERTIFICATE": str(locked.cert), "TRACEGRADE_URL": locked.url}
    for protocol, url in (("http/protobuf", locked.url), ("grpc", locked.grpc_url)):
        env = {**os.environ, **trusting, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol, "OTEL_EXPORTER_OTLP_ENDPOINT": url}
        subprocess.run([sys.executable, "-c", AGENT.format(protocol)], env=env, check=True)
    found = locked.read("SELECT DISTINCT TraceId FROM otel_traces WHERE SpanName LIKE '%look'").split()
    assert len(found) == 2
    untrusting = tracegrade("sql", "SELECT 1", "--url", locked.url, env=TOKENS)
    assert (untrusting.returncode, "OTEL_EXPORTER_OTLP_CERTIFICATE" in untrusting.stderr) == (2, True)
    agents_own = tracegrade("delete", "--trace", found[0], env={**trusting, "TRACEGRADE_READ_TOKEN": ""})
    assert (agents_own.returncode, "401" in agents_own.stderr) == (2, True)
    assert tracegrade("delete", "--trace", found[0], env=trusting).stdout == "Deleted 1 trace(s).\n"


def test_listening_beyond_loopback_needs_both_tokens_or_the_flag():
    for secrets in (Secrets(), Secrets(ingest_token=INGEST)):
        with pytest.raises(TracegradeError, match=r"TRACEGRADE_READ_TOKEN.*--allow-unauthenticated"):
            bind(Settings(host="0.0.0.0", secrets=secrets), 0, "--http-port")
    Settings(secrets=Secrets(INGEST, READ)).check_exposure("0.0.0.0")
    Settings(allow_unauthenticated=True).check_exposure("::")
    bind(Settings(host="localhost"), 0, "--http-port").close()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (Settings(secrets=Secrets("same", "same")), "must differ"),
        (Settings(roles=frozenset({"scorer"})), "--role needs --clickhouse"),
        (Settings(shard=Shard(1, 2)), "--shard needs --clickhouse"),
        (Settings(clickhouse="http://x", roles=frozenset({"writer"})), "no role 'writer'"),
        (Settings(clickhouse="http://x", roles=frozenset({"web"}), shard=Shard(1, 2)), "needs the role scorer"),
    ],
)
def test_flags_that_do_not_go_together(settings, words):
    with pytest.raises(TracegradeError, match=words):
        settings.check()


def test_a_faulty_certificate_is_named(locked, tmp_path):
    cert, key = certificate(tmp_path)
    for given, words in [
        ((locked.cert, key), "is not the key of"),
        ((cert, None), "its PEM key"),
        ((tmp_path / "missing.pem", key), "cannot read .*missing.pem"),
    ]:
        with pytest.raises(TracegradeError, match=words):
            load_identity(*given)


def test_secrets_stay_out_of_logs_and_errors(tmp_path):
    settings = Settings(clickhouse="http://me:hunter%402@127.0.0.1:1/db", secrets=Secrets(INGEST, READ))
    record = logging.makeLogRecord({"msg": f"{INGEST} hunter@2 hunter%402 sk-{'a1' * 12} {new_secret()}"})
    assert Redactor(settings).format(record) == "tracegrade: " + " ".join(["[masked:secret]"] * 5)
    assert not re.search(f"hunter|{READ}", repr(settings))
    result = tracegrade("serve", "--http-port", 0, "--grpc-port", 0, "--clickhouse", "http://127.0.0.1:4321#x@y/db")
    assert (result.returncode, "4321" in result.stderr, "percent-encoded" in result.stderr) == (2, False, True)


@pytest.mark.slow
def test_doctor_and_the_replay_know_the_address_the_tokens_and_a_private_ca(locked, tmp_path, monkeypatch):
    trusting = {**TOKENS, "OTEL_EXPORTER_OTLP_CERTIFICATE": str(locked.cert), "TRACEGRADE_URL": locked.url}
    said = tracegrade("doctor", env=trusting).stdout
    assert f"{locked.url}/v1/traces takes spans" in said and "last hour" in said
    suite = write({"cases.json": [case()]}, tmp_path / "over-tls")
    agent = ("--agent", "tests.support.replay:looks_up", "--iterations", 1, "--out", tmp_path / "report")
    assert tracegrade("eval", suite, *agent, env=trusting, cwd=REPOSITORY).returncode == 0
    assert len(locked.http.get("/api/evals?suite=over-tls", headers=bearer(READ)).json()["evals"]) == 1
    for name, value in trusting.items():
        monkeypatch.setenv(name, value)
    with connect(locked.url) as collector:
        assert fetch_trace(collector, "e" * 32).spans == []


def test_a_login_may_review_from_our_own_pages_only(locked):
    cookie = locked.http.post("/login", data={"token": READ}).headers["set-cookie"].partition(";")[0]
    locked.http.cookies.clear()

    def status(path, **headers):
        return locked.http.post(path, json=[], headers={"Cookie": cookie, **headers}).status_code

    assert [status("/api/reviews", Origin=origin) for origin in (locked.url, "https://other.example")] == [200, 403]
    assert (status("/api/reviews"), status("/api/scores", Origin=locked.url)) == (401, 401)
