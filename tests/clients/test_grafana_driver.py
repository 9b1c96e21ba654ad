"""Every dashboard, variable and alert query through clickhouse-go, the driver inside Grafana's plugin."""

import json
import subprocess
from contextlib import contextmanager
from datetime import datetime

import pytest
import yaml

from deploy.grafana.source.write import GRAFANA
from tests.grafana.plugin import queries_in
from tests.grafana.test_dashboards import BOARDS, CONFIG, PANELS, RANGE, RULES, Grafana, fill, selected_service
from tests.support.clickhouse import GRAFANA_PASSWORD, clickhouse_node
from tests.support.collector import in_process
from tests.support.go_clients import go_program
from tracegrade_collector.common.settings import Secrets

pytestmark = pytest.mark.slow

(SOURCE,) = yaml.safe_load((GRAFANA / "provisioning/datasources/tracegrade.yaml").read_text())["datasources"]
READ_TOKEN = "for-reading"


def through_driver(queries, address, password, path="", protocol=SOURCE["jsonData"]["protocol"]):
    settings = SOURCE["jsonData"]
    job = {"address": address, "path": path, "protocol": protocol, "password": password, "queries": queries}
    job |= {"database": settings["defaultDatabase"], "username": settings["username"]}
    job["timeoutSeconds"] = int(settings["queryTimeout"])
    done = subprocess.run([go_program("grafana_driver")], input=json.dumps(job), capture_output=True, text=True)
    if done.returncode:
        raise ConnectionError(done.stderr)
    return json.loads(done.stdout)


@contextmanager
def embedded(folder):
    with in_process(folder, CONFIG, secrets=Secrets(read_token=READ_TOKEN)) as collector:
        collector.http.headers["Authorization"] = f"Bearer {READ_TOKEN}"
        yield collector, [{"address": collector.url.partition("://")[2], "password": READ_TOKEN, "path": "sql"}]


@contextmanager
def server(folder):
    with clickhouse_node(folder) as node, in_process(folder, CONFIG, clickhouse=node.url, cluster=None) as collector:
        over_http = {"address": f"127.0.0.1:{node.ports.http}", "password": GRAFANA_PASSWORD}
        yield collector, [over_http, over_http | {"address": f"127.0.0.1:{node.ports.tcp}", "protocol": "native"}]


def comparable(value, kind):
    """Times come in any zone, and sums may differ in their last digits."""
    if value is not None and kind.removeprefix("Nullable(").startswith("DateTime"):
        return str(datetime.fromisoformat(value).timestamp())
    return f"{value:.14g}" if type(value) in (int, float) else json.dumps(value, sort_keys=True)


def check_same_answers(collector, connections, variables):
    """The driver must get what the collector's own connection gets as JSON."""
    queries = sorted(set(queries_in([BOARDS, RULES], variables, RANGE)))
    expected = [collector.database.rows(query) for query in queries]
    for connection in connections:
        for query, rows, result in zip(queries, expected, through_driver(queries, **connection), strict=True):
            assert "error" not in result, query
            assert len(result["rows"]) == len(rows), query
            if "now()" not in query and "system.parts" not in query:  # those change from one moment to the next
                kinds = [column["type"] for column in result["columns"]]
                got, wanted = (
                    sorted([*map(comparable, row, kinds)] for row in each) for each in (result["rows"], rows)
                )
                assert got == wanted, query
    return sum(map(bool, expected)), len(queries)


def check_go_types(connection, variables):
    """Grafana draws a time series from one time and some numbers, and takes any string or bool for a label."""
    drawn = [
        (panel["type"], panel["targets"][0]) for panel in PANELS.values() if panel["type"] in ("timeseries", "stat")
    ]
    drawn += [("timeseries", rule["data"][0]["model"]) for rule in RULES.values()]
    queries = list(queries_in([target for _, target in drawn], variables, RANGE))
    for (kind, _), query, result in zip(drawn, queries, through_driver(queries, **connection), strict=True):
        if "AS faults" in query:  # there are none, and over HTTP an empty result has no columns
            continue
        types = [column["go_type"] for column in result["columns"]]
        numbers = [each for each in types if each.lstrip("*").startswith(("int", "uint", "float"))]
        others = [each for each in types if each not in (*numbers, "string")]
        assert numbers and others == (["time.Time"] if kind == "timeseries" else []), query


@pytest.mark.parametrize("start", [embedded, server])
def test_the_driver_gets_every_answer(tmp_path, start):
    go_program("grafana_driver")
    with start(tmp_path) as (collector, connections):
        check_same_answers(collector, connections, {"trace_id": ""})
        grafana = fill(Grafana(collector))
        everything = {"trace_id": grafana.trace_id}
        answered, asked = check_same_answers(collector, connections, everything)
        assert answered > 0.9 * asked > 60
        check_same_answers(collector, connections, everything | {"service": selected_service(grafana)})
        for connection in connections:
            check_go_types(connection, everything)
            unknown, write, after = through_driver(
                ["SELECT nothing FROM runs", "DROP VIEW runs", "SELECT 1"], **connection
            )
            assert "nothing" in unknown["error"] and "error" in write and after["rows"] == [[1]]
            with pytest.raises(ConnectionError, match=r"401|[Aa]uthentication failed"):
                through_driver([], **connection | {"password": "wrong"})


def test_the_query_editor_can_list_what_there_is(tmp_path):
    """The plugin's own queries, for its menus and completions."""
    queries = ["SELECT version()", "SHOW DATABASES", 'SHOW TABLES FROM "tracegrade"', 'DESC TABLE "tracegrade"."runs"']
    with embedded(tmp_path) as (_, (connection,)):
        version, databases, tables, columns = (each["rows"] for each in through_driver(queries, **connection))
    assert version[0][0][0].isdigit() and databases == [["tracegrade"]] and ["runs"] in tables
    assert ["trace_id", "String"] in [column[:2] for column in columns]
