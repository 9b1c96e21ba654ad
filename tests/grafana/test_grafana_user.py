"""Every dashboard and alert query, run on a ClickHouse server as the user in deploy/clickhouse/grafana-user.xml."""

import json
import re

import httpx
import pytest

from deploy.grafana.source.write import files
from tests.collector.traces import run, trace_id
from tests.grafana.plugin import queries_in
from tests.support.clickhouse import GRAFANA_PASSWORD, one_server, run_on
from tests.support.collector import START, in_process, own_endpoint
from tests.support.reviews import answer
from tests.support.shards import two_shards
from tracegrade_collector.store.schema.tables import ACCESS_TABLES

pytestmark = [own_endpoint, pytest.mark.slow]

OLD_DEFAULTS = "<profiles><default><compatibility>24.2</compatibility></default></profiles>"


def comparable(reply, query):
    """Rows may come in another order where they tie, and sums may differ in their last digits."""
    assert reply.status_code == 200, f"{reply.text}\n{query}"
    return sorted(re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.9g}", reply.text).splitlines())


@pytest.mark.parametrize("start", [one_server, two_shards])
@pytest.mark.parametrize("users", [[], [OLD_DEFAULTS]], ids=["current", "compatibility 24.2"])
def test_grafanas_user_gets_the_collectors_answers_and_can_do_nothing_else(tmp_path, start, users):
    def as_grafana(query):
        # The plugin sets max_execution_time on every query.
        return grafana.post("/", content=query, params={"database": "tracegrade", "max_execution_time": 34})

    documents = [json.loads(text) for text in files().values()]
    queries = set(queries_in(documents, {"trace_id": trace_id(1)}, (int(START) - 3600, int(START) + 3600, 60)))
    assert len(queries) > 50
    with (
        start(tmp_path, users=users) as endpoint,
        in_process(tmp_path, clickhouse=endpoint.url, cluster=endpoint.cluster) as local,
        httpx.Client(base_url=endpoint.url, auth=("grafana", GRAFANA_PASSWORD), timeout=60, trust_env=False) as grafana,
    ):
        local.send([span for n in range(1, 13) for span in run(n, f"s{n % 3}" if n > 6 else None, ok=n > 2, at=n)])
        local.http.post("/api/scores", json={"trace_id": trace_id(1), "name": "liked", "passed": True})
        local.http.post("/api/evals", json={"report": {"passed": True, "metrics": {"accuracy": 0.9}}})
        local.advance()
        answer(local, [trace_id(1), trace_id(3)], {trace_id(1): True, trace_id(3): False})
        answered = 0
        for query in queries:
            rows = comparable(as_grafana(query), query)
            answered += bool(rows)
            if "now()" not in query and "system.parts" not in query:  # those change from one moment to the next
                assert rows == comparable(local.http.post("/sql", content=query), query), query
        assert answered > len(queries) / 2

        run_on(endpoint.url, "CREATE DATABASE other")
        run_on(endpoint.url, "CREATE TABLE other.notes ENGINE = MergeTree ORDER BY () AS SELECT 1 AS note")
        assert as_grafana("SELECT DISTINCT database FROM system.parts").text == "tracegrade\n"
        for query in ("SELECT * FROM other.notes", "INSERT INTO state VALUES ('a', 'b', 1)", "DROP VIEW runs"):
            assert re.search("ACCESS_DENIED|READONLY", as_grafana(query).text), query
        for table in ACCESS_TABLES.values():
            for name in (table.name, local.database.layout.local(table)):
                assert "ACCESS_DENIED" in as_grafana(f"SELECT * FROM {name}").text, name
