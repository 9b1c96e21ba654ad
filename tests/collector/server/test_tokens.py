"""Named tokens: their roles and ends, logins, wrong guesses, the audit log and backups."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import httpx
import pytest

from tests.collector.traces import run, trace_id
from tests.support.collector import in_process
from tests.support.command import tracegrade
from tests.support.tokens import SECRETS, holder, named, with_tokens
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.commands.backup import backup
from tracegrade_collector.commands.restore import restore
from tracegrade_collector.common import guesses, named_tokens
from tracegrade_collector.common.access import Access
from tracegrade_collector.common.named_tokens import KnownTokens, NamedToken, digest_of, new_secret
from tracegrade_collector.common.principals import Denied, Undecided
from tracegrade_collector.common.settings import Secrets, Settings
from tracegrade_collector.store.engine.database import StoreError
from tracegrade_scorers.reading.otlp.protobuf import request_from_spans

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def over_grpc(collector, token, spans=()):
    with grpc.insecure_channel(collector.grpc_target) as channel:
        try:
            body = request_from_spans(spans).SerializeToString()
            channel.unary_unary(EXPORT)(body, metadata=[("authorization", f"Bearer {token}")])
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def logged_in(collector, token):
    browser = httpx.Client(base_url=collector.url, trust_env=False, headers={"Origin": collector.url})
    assert browser.post("/login", data={"token": token}).status_code == 303
    return browser


class TestOneCollector:
    @pytest.fixture(scope="class")
    @staticmethod
    def collector(tmp_path_factory):
        with with_tokens(tmp_path_factory.mktemp("tokens") / "data") as collector:
            collector.send(run(1))
            collector.advance()
            yield collector

    @pytest.mark.parametrize(("role", "allowed"), [("read", "r"), ("review", "rv"), ("ingest", "i"), ("admin", "rvia")])
    def test_a_role_has_its_rights_and_no_other(self, collector, role, allowed):
        client = named(collector, f"a {role}", role)
        replies = {
            "r": client.http.get("/api/runs"),
            "v": client.http.post("/api/reviews", json=[]),
            "i": client.post(b""),
            "a": client.http.get("/api/tokens"),
        }
        assert {key: reply.status_code for key, reply in replies.items()} == {
            key: 200 if key in allowed else 403 for key in "rvia"
        }
        assert over_grpc(collector, client.token) == ("OK" if "i" in allowed else "PERMISSION_DENIED")
        assert client.http.post("/login", data={"token": client.token}).status_code == (303 if "r" in allowed else 403)

    def test_grpc_is_narrowed_too(self, collector):
        token = named(collector, "desk", "ingest", service="desk").token
        codes = [over_grpc(collector, token, run(2, service=service)) for service in ("shop", "desk")]
        assert codes == ["PERMISSION_DENIED", "OK"]

    def test_expiry_and_revocation_end_the_token_and_its_logins(self, collector):
        brief, lasting = named(collector, "brief", "read", expires="1h"), named(collector, "lasting", "read")
        clients = [brief.http, logged_in(collector, brief.token), lasting.http, logged_in(collector, lasting.token)]

        def statuses():
            return [client.get("/api/evals").status_code for client in clients]

        assert statuses() == [200] * 4
        collector.clock.now += 3600
        assert statuses() == [401, 401, 200, 200]
        collector.http.delete("/api/tokens", params={"name": "LASTING"}).raise_for_status()
        named(collector, "lasting", "read").get("/api/evals")
        assert statuses() == [401] * 4
        assert "was revoked" in lasting.http.get("/api/evals").text

    @pytest.mark.parametrize(
        ("wanted", "status"),
        [
            ({"name": "ROOT"}, 409),
            ({"name": "$TRACEGRADE_ADMIN_TOKEN"}, 400),
            ({"tenant": " "}, 400),
            *(({"expires": text}, 400) for text in ("soon", "0s", "2001-01-01", "999999999w")),
        ],
    )
    def test_bad_input_makes_no_token(self, collector, wanted, status):
        assert collector.http.post("/api/tokens", json={"name": "new", "role": "read"} | wanted).status_code == status

    def test_no_secret_is_stored_and_no_digest_is_shown(self, collector):
        stored = collector.database.execute("SELECT * FROM access_tokens").decode()
        [cookie] = logged_in(collector, collector.token).cookies.jar
        assert digest_of(collector.token) in stored
        assert collector.token not in stored and cookie.value.rpartition(".")[2] not in stored
        assert cookie.name == f"tracegrade_session_{httpx.URL(collector.url).port}"
        assert digest_of(collector.token) not in collector.http.get("/api/tokens").text
        for query in ("SELECT * FROM access_tokens", 'SELECT * FROM "access\\x5ftokens"', "SELECT 1 IN audit_log"):
            assert collector.http.post("/sql", content=query).status_code == 403
        reader = holder(collector, SECRETS.read_token).http
        paths = ("/api/backup/piece", "/api/backup/access")
        assert [reader.get(path, params={"table": "access_tokens"}).status_code for path in paths] == [400, 401]

    def test_a_review_carries_the_tokens_name(self, collector):
        review = {"trace_id": trace_id(1), "reviewer": "bo", "passed": True}
        ana = logged_in(collector, named(collector, "ana", "review").token)
        ana.post("/api/reviews", json=review).raise_for_status()
        assert [each["reviewer"] for each in collector.get("/api/reviews")["reviews"]] == ["ana"]
        posing = [
            ana.post("/api/reviews.csv", content=f"trace_id,reviewer,passed\n{trace_id(1)},bo,fail"),
            ana.delete("/api/reviews", params={"trace_id": trace_id(1), "reviewer": "bo"}),
            logged_in(collector, named(collector, "bo", "read").token).post("/api/reviews", json=review),
        ]
        assert [reply.status_code for reply in posing] == [403] * 3
        assert logged_in(collector, collector.token).get("/api/tokens").status_code == 401

    def test_the_commands_and_the_audit_log(self, collector):
        env = {"TRACEGRADE_URL": collector.url, "TRACEGRADE_ADMIN_TOKEN": SECRETS.admin_token}
        made = json.loads(tracegrade("token", "create", "cy", "--role", "admin", "--json", env=env).stdout)
        assert made.keys() == {"name", "token"}
        cy = holder(collector, made["token"]).http
        cy.get("/api/runs.csv", params={"user": "dora", "service": "shop"}).raise_for_status()
        for _ in range(2):
            cy.get("/api/backup/piece", params={"table": "eval_rows"}).raise_for_status()
        for dry_run in (True, False):
            cy.post("/api/delete", json={"by": "user", "values": ["dora"], "dry_run": dry_run}).raise_for_status()
        assert tracegrade("token", "revoke", "cy", env=env).stdout == "Revoked cy.\n"
        entries = json.loads(tracegrade("audit", "--json", "--limit", 5, env=env).stdout)["entries"]
        assert [(each["actor"], each["action"], each["detail"]) for each in reversed(entries)] == [
            ("$TRACEGRADE_ADMIN_TOKEN", "token create", "cy: admin"),
            ("cy", "export", "/api/runs.csv user=… service=shop"),
            ("cy", "backup", "a piece of eval_rows"),
            ("cy", "delete", "0 traces, by user: 1 value"),
            ("$TRACEGRADE_ADMIN_TOKEN", "token revoke", "cy"),
        ]

    def test_wrong_guesses_wait_and_right_tokens_do_not(self, collector, monkeypatch):
        monkeypatch.setattr(guesses, "FIRST_PAUSE", 0)
        with httpx.Client(base_url=collector.url, trust_env=False) as client, ThreadPoolExecutor(8) as pool:
            for number in range(guesses.FREE_GUESSES):
                client.get("/api/runs", headers={"X-Api-Key": f"wrong {number}"})
            monkeypatch.setattr(guesses, "FIRST_PAUSE", guesses.LONGEST_PAUSE)
            began = time.monotonic()
            ways = [
                lambda: client.post("/login", data={"token": "a"}).status_code,
                lambda: client.get("/api/runs", headers={"Authorization": "Bearer b"}).status_code,
                lambda: client.post("/sql", auth=("user", "c")).status_code,
                lambda: over_grpc(collector, "d"),
            ]
            waiting = [pool.submit(lambda way=way: (way(), time.monotonic() - began >= 1.99)) for way in ways]
            counted = collector.collector.state.access._guesses._waiting
            while counted.total() < len(ways) and not any(each.done() for each in waiting):
                time.sleep(0.01)
            assert client.get("/api/runs", headers={"X-Api-Key": "e"}).status_code == 429
            assert collector.post(b"").status_code == 200
            assert [each.result() for each in waiting] == [(401, True)] * 3 + [("UNAUTHENTICATED", True)]


def test_pauses_grow_for_one_address_and_only_with_new_guesses():
    seen = guesses.Guesses()
    assert [seen.pause_for("a", str(number)) for number in range(12)] == [0] * 5 + [0.1, 0.2, 0.4, 0.8, 1.6, 2, 2]
    assert (seen.pause_for("a", "0"), seen.pause_for("b", "new")) == (0, 0)


def test_an_open_collector_closes_and_stays_closed(local):
    refused = local.http.post("/api/tokens", json={"name": "acme", "role": "read", "tenant": "acme"})
    assert (refused.status_code, "--role admin" in refused.text) == (409, True)
    admin = named(local, "root", "admin")

    def without_a_token():
        return [reply.status_code for reply in (*map(local.http.get, ("/api/runs", "/api/tokens")), local.post(b""))]

    assert without_a_token() == [401, 401, 200]
    named(admin, "agent", "ingest", tenant="acme")
    for name in ("agent", "root"):
        admin.http.delete("/api/tokens", params={"name": name}).raise_for_status()
    assert without_a_token() == [401, 401, 401]
    assert local.http.post("/login", data={"token": ""}).status_code == 401


def test_a_named_token_cannot_become_the_collectors_own():
    with pytest.raises(TracegradeError, match="would lose its limits"):
        Settings(secrets=Secrets(read_token=new_secret())).check()


def test_an_administrators_backup_has_the_tokens_and_undoes_no_revocation(tmp_path, monkeypatch, capsys):
    by_reader, by_admin = tmp_path / "reader.zip", tmp_path / "admin.zip"
    with with_tokens(tmp_path / "first") as first:
        kept, early, late = (named(first, name, "read").token for name in ("kept", "early", "late"))
        first.http.delete("/api/tokens", params={"name": "early"})
        monkeypatch.setenv("TRACEGRADE_READ_TOKEN", kept)
        backup(by_reader, first.url)
        assert "tokens and the audit log are left out" in capsys.readouterr().err
        monkeypatch.setenv("TRACEGRADE_ADMIN_TOKEN", first.token)
        backup(by_admin, first.url)
        first.http.delete("/api/tokens", params={"name": "late"})
        restore(by_admin, first.url)
        assert holder(first, late).http.get("/api/evals").status_code == 401
        assert first.get("/api/audit")["entries"][0]["action"] == "restore"
    monkeypatch.delenv("TRACEGRADE_READ_TOKEN")
    monkeypatch.delenv("TRACEGRADE_ADMIN_TOKEN")
    with in_process(tmp_path / "second") as second:
        restore(by_reader, second.url)
        assert second.get("/api/tokens") == {"tokens": []}
        restore(by_admin, second.url)
        statuses = [holder(second, token).http.get("/api/evals").status_code for token in (kept, early, "none")]
        assert statuses == [200, 401, 401]


@pytest.mark.slow
def test_two_collectors_share_tokens_logins_and_revocations(tmp_path, server, store_url, monkeypatch):
    monkeypatch.setattr(named_tokens, "REFRESH_SECONDS", 0.1)
    store = {"clickhouse": store_url, "cluster": server.cluster}
    with with_tokens(tmp_path, **store) as one, in_process(tmp_path, secrets=SECRETS, **store) as other:
        token = named(one, "ana", "read").token
        there = holder(other, token).http
        assert there.get("/api/evals").status_code == 200
        browser = logged_in(one, token)
        behind_one_address = {"Host": one.url.partition("://")[2]}
        assert browser.get(f"{other.url}/api/evals", headers=behind_one_address).status_code == 200
        browser.post(f"{other.url}/logout", headers={"Origin": other.url})
        assert browser.get("/api/evals").status_code == 200
        one.http.delete("/api/tokens", params={"name": "ana"})
        deadline = time.monotonic() + named_tokens.TRUSTED_SECONDS
        while there.get("/api/evals").status_code != 401:
            assert time.monotonic() < deadline


def test_a_request_costs_no_query_and_an_outage_lets_nobody_in(monkeypatch):
    for name, seconds in (("REFRESH", 0.02), ("TRUSTED", 0.2), ("WAIT", 5)):
        monkeypatch.setattr(named_tokens, f"{name}_SECONDS", seconds)
    secret, loads, away = new_secret(), [], False

    def load():
        if away:
            raise StoreError("no answer")
        loads.append(1)
        return [NamedToken(digest=digest_of(secret), login_digest="", name="agent", role="ingest")]

    async def send(token, times=1):
        for _ in range(times):
            principal = await access.authorize("ingest", [("authorization", f"Bearer {token}")], "")
        return principal.name

    with closing(KnownTokens(load, shared=True)) as tokens:
        access = Access(SECRETS, tokens, time.time)
        assert asyncio.run(send(secret, 1000)) == "agent" and len(loads) < 100
        away = True
        monkeypatch.setattr(named_tokens, "WAIT_SECONDS", 0.3)
        time.sleep(0.25)
        for token in (secret, new_secret()):
            with pytest.raises(Undecided):
                asyncio.run(send(token))
        assert asyncio.run(send(SECRETS.ingest_token)) == "$TRACEGRADE_INGEST_TOKEN"
        away = False
        monkeypatch.setattr(named_tokens, "WAIT_SECONDS", 5)
        assert asyncio.run(send(secret)) == "agent"
        with pytest.raises(Denied, match="needs the ingest token"):
            asyncio.run(send(new_secret()))
