"""The collector as a ClickHouse user with only the documented grants, and with a profile that limits it."""

import re
from contextlib import closing

import pytest

from tests.collector.traces import EXPORTERS_TABLE, NOW_NS, run, trace_id
from tests.support.clickhouse import DEPLOY, one_server, run_on
from tests.support.collector import in_process, own_endpoint, serve
from tests.support.command import tracegrade
from tests.support.shards import two_shards
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.store.admin.mutations import check_room
from tracegrade_collector.store.engine.connection import ServerEngine
from tracegrade_collector.store.engine.database import StoreError
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.schema.tables import SPANS
from tracegrade_scorers.model.span import LogRecord

pytestmark = [own_endpoint, pytest.mark.slow]

MIB = 2**20
GRANT_FILES = {one_server: "grants.sql", two_shards: "grants-cluster.sql"}
on_each_layout = pytest.mark.parametrize("start", GRANT_FILES)


def documented_grants(start, engines_need_grants=True):
    text = (DEPLOY / GRANT_FILES[start]).read_text()
    needed = text if engines_need_grants else text.partition("table_engines_require_grant")[0]
    return re.findall(r"(?m)^GRANT (.+) TO tracegrade;$", needed)


def user(name, grants, profile=""):
    """The XML for a user whose database has the same name."""
    queries = "".join(f"<query>GRANT {grant.replace('tracegrade.', f'{name}.')}</query>" for grant in grants)
    account = f"<password>secret</password><profile>{name}</profile><grants>{queries}</grants>"
    return f"<profiles><{name}>{profile}</{name}></profiles><users><{name}>{account}</{name}></users>"


def url_of(endpoint, name):
    return endpoint.url.replace("://", f"://{name}:secret@") + f"/{name}"


def constrained(**rules):
    return "<constraints>" + "".join(f"<{name}>{rule}</{name}>" for name, rule in rules.items()) + "</constraints>"


def use_everything(folder, endpoint, name):
    """Creating, changing retention, both ways to write spans, scoring, reading, backup, deleting and restoring."""
    with in_process(folder, clickhouse=url_of(endpoint, name), cluster=endpoint.cluster) as local:
        local.send([*run(1, "talk"), *run(2, "talk", ok=False)], [LogRecord(trace_id(1), "", NOW_NS, "a", "b", {}, {})])
        local.send([span for number in range(3, 303) for span in run(number)])
        local.http.post("/api/scores", json={"trace_id": trace_id(1), "name": "thumb", "value": 1}).raise_for_status()
        local.advance()
        local.run_jobs()
        assert local.metric("decode_fallbacks_total") == 0
        assert local.sql("SELECT count(), sum(turns) FROM tasks") == [[301, 302]]
        assert local.sql("SELECT name, session_id FROM scores WHERE source = 'api'") == [["thumb", "talk"]]
        assert local.value("SELECT sum(rows) FROM system.parts") > 0
        assert local.record(trace_id(1))["path"] == ["refund"]
        for page in ("status", "overview", "runs", "findings", f"traces/{trace_id(1)}"):
            assert local.get(f"/api/{page}")
        file = folder / "backup.zip"
        for command, runs in (["backup", file], 302), (["delete", "--session", "talk"], 300), (["restore", file], 302):
            result = tracegrade(*command, "--url", local.url)
            assert (result.returncode, local.value("SELECT count() FROM runs")) == (0, runs), result.stderr


@on_each_layout
def test_the_documented_grants_are_enough(tmp_path, start):
    with start(tmp_path, users=[user("team", documented_grants(start, engines_need_grants=False))]) as endpoint:
        use_everything(tmp_path, endpoint, "team")


@on_each_layout
def test_each_documented_grant_is_needed_and_its_lack_is_named(tmp_path, start):
    grants = documented_grants(start)
    # The endpoint refuses ON CLUSTER before it checks the CLUSTER grant.
    lacking = {f"user{number}": grant for number, grant in enumerate(grants) if grant != "CLUSTER ON *.*"}
    if start is two_shards:  # the relay creates these in place of the replicated tables
        grants = [*grants, "TABLE ENGINE ON MergeTree", "TABLE ENGINE ON ReplacingMergeTree"]
    users = [user(name, [each for each in grants if each != grant]) for name, grant in lacking.items()]

    def start_and_read_parts(name):
        with in_process(tmp_path, clickhouse=url_of(endpoint, name), cluster=endpoint.cluster) as local:
            if not check_room(local.database, Layout(endpoint.cluster), [SPANS]):
                for table in ("disks", "mutations", "parts"):  # one of these names what it lacks
                    local.database.rows(f"SELECT count() FROM system.{table}")
            return local.database.rows("SELECT count() > 0 FROM system.parts")

    with start(tmp_path, users=[*users, user("team", grants)], engines_need_grants=True) as endpoint:
        assert start_and_read_parts("team") == [[1]]
        for name, grant in lacking.items():
            subject = grant.partition(" ON ")[2].replace("tracegrade.*", name)
            with pytest.raises(TracegradeError, match=rf"necessary to have the grant .* (ON|on) `?{subject}\b"):
                start_and_read_parts(name)


@on_each_layout
def test_everything_works_with_an_old_compatibility_and_little_memory(tmp_path, start):
    profile = f"<compatibility>24.2</compatibility><max_memory_usage>{300 * MIB}</max_memory_usage>"
    profile += constrained(max_memory_usage=f"<max>{300 * MIB}</max>")
    with start(tmp_path, users=[user("team", documented_grants(start), profile)]) as endpoint:
        use_everything(tmp_path, endpoint, "team")


def test_serve_starts_and_scores_with_such_a_profile(tmp_path):
    profile = "<compatibility>24.2</compatibility>" + constrained(max_memory_usage=f"<max>{400 * MIB}</max>")
    with (
        one_server(tmp_path / "server", users=[user("team", documented_grants(one_server), profile)]) as endpoint,
        serve(tmp_path, "--clickhouse", url_of(endpoint, "team")) as served,
    ):
        served.send(run(1))
        served.wait_until_scored()
        assert served.sql("SELECT trace_id, llm_calls FROM tasks") == [[trace_id(1), 2]]


def test_scoring_an_exporters_table_takes_select_on_it_and_nothing_more_of_the_exporter(tmp_path):
    old = "<compatibility>24.2</compatibility>"
    users = [
        user("team", ["ALL ON tracegrade.*", "SELECT ON otel.otel_traces"], old),
        user("otel", ["ALL ON otel.*"], old),
    ]
    with one_server(tmp_path, users=users) as endpoint:
        exporter = url_of(endpoint, "otel")
        run_on(exporter, "CREATE DATABASE otel")
        run_on(exporter, f"CREATE TABLE otel.otel_traces {EXPORTERS_TABLE}")
        with in_process(tmp_path, clickhouse=url_of(endpoint, "team"), otel_table="otel.otel_traces") as local:
            run_on(exporter, f"INSERT INTO otel.otel_traces (Timestamp, TraceId) VALUES (now(), '{trace_id(1)}')")
            assert local.sql("SELECT TraceId, InPlace FROM arrivals") == [[trace_id(1), True]]
            assert local.sql("SELECT TraceId FROM otel_traces") == [[trace_id(1)]]


def test_a_query_gets_the_lower_of_our_memory_limit_and_the_profiles(tmp_path):
    def default(mebibytes):
        return f"<max_memory_usage>{mebibytes * MIB}</max_memory_usage>"

    expected = {
        "": 900,
        default(4000): 900,
        default(200): 200,
        constrained(max_memory_usage=f"<max>{300 * MIB}</max>"): 300,
        default(200) + constrained(max_memory_usage=f"<max>{300 * MIB}</max>"): 200,
        default(200) + constrained(max_memory_usage="<readonly/>"): 200,
        default(4000) + constrained(max_memory_usage="<readonly/>"): 4000,
        default(4000) + constrained(max_memory_usage=f"<min>{1000 * MIB}</min>"): 1000,
    }
    users = [user(f"user{number}", ["ALL ON tracegrade.*"], profile) for number, profile in enumerate(expected)]
    with one_server(tmp_path, users=users) as endpoint:
        for number, (profile, mebibytes) in enumerate(expected.items()):
            with closing(ServerEngine(url_of(endpoint, f"user{number}"))) as engine:
                assert engine.rows("SELECT getSetting('max_memory_usage')") == [[mebibytes * MIB]], profile


def test_sql_from_outside_stays_within_the_profiles_other_limits(tmp_path):
    profile = "<max_result_rows>5000</max_result_rows>" + constrained(
        max_execution_time="<max>10</max>", max_result_bytes=f"<max>{MIB}</max>", max_query_size=f"<max>{MIB}</max>"
    )
    with (
        one_server(tmp_path, users=[user("team", ["ALL ON tracegrade.*"], profile)]) as endpoint,
        in_process(tmp_path, clickhouse=url_of(endpoint, "team")) as local,
    ):
        assert len(local.sql("SELECT * FROM numbers(5000)")) == 5000
        assert "Limit for result exceeded" in local.http.post("/sql", content="SELECT * FROM numbers(5001)").text


def test_a_profile_that_forbids_a_setting_we_need_is_refused_before_anything_is_made(tmp_path):
    profile = "<compatibility>24.2</compatibility>" + constrained(allow_experimental_analyzer="<readonly/>")
    with one_server(tmp_path, users=[user("team", ["ALL ON tracegrade.*"], profile)]) as endpoint:
        with pytest.raises(TracegradeError, match=r"profile does not allow allow_experimental_analyzer = 1") as refusal:
            ServerEngine(url_of(endpoint, "team"))
        assert not isinstance(refusal.value, StoreError) and "secret" not in str(refusal.value)
        assert run_on(endpoint.url, "EXISTS DATABASE team") == "0\n"
