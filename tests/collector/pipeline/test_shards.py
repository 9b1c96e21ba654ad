"""Several collectors on one server."""

import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from itertools import count

import pytest

from tests.collector.traces import chat, root, run, tool, trace_id
from tests.support.collector import in_process, serve
from tests.support.production import Probe
from tracegrade_collector.common.settings import Shard
from tracegrade_collector.pipeline.extensions import Extensions
from tracegrade_collector.pipeline.loop import ScoringLoop
from tracegrade_collector.store.state.shard_transfers import route_of


class Scorers:
    """Loops that take turns on a fake clock, and note what each of them grades."""

    def __init__(self, local):
        self.local, self.runs, self.sessions = local, Counter(), {}

    def divide(self, shards):
        self.sessions.clear()
        self.loops = [self._loop(Shard(number, shards)) for number in range(shards)]

    def _loop(self, shard):
        def note_run(graded):
            self.runs[graded.runs[0].trace_id] += 1

        def note_task(graded):
            if session := graded.runs[0].session_id:
                self.sessions.setdefault(session, set()).add(shard)

        context = replace(self.local.context, settings=replace(self.local.context.settings, shard=shard))
        return ScoringLoop(context, Extensions([Probe("runs", note_run), Probe("tasks", note_task, "task")]))

    def advance(self, rounds=3, only=slice(None)):
        for _ in range(rounds):
            self.local.clock.now += 16
            for loop in self.loops[only]:
                while loop.step(self.local.collector.stamps.horizon()):
                    pass


def turn(number):
    """Every other conversation names its session where only the reader of runs finds it."""
    session = f"s{number % 8}"
    hidden = root(number, more={"metadata": f'{{"thread_id": "{session}"}}'}, at=number * 10)
    return [hidden, *run(number, at=number * 10)[1:]] if number % 2 else run(number, session, at=number * 10)


@pytest.mark.long
def test_changing_the_number_of_shards_loses_and_doubles_nothing(tmp_path, store_url):
    with in_process(tmp_path, clickhouse=store_url) as local:
        scorers = Scorers(local)
        for step, (shards, running) in enumerate([(2, 2), (3, 2), (2, 1), (1, 1)]):
            local.send([span for number in range(step * 16 + 1, step * 16 + 17) for span in turn(number)])
            scorers.divide(shards)
            scorers.advance(2, slice(running))
            assert {len(owners) for owners in scorers.sessions.values()} == {1}
            assert (local.value("SELECT count() FROM runs") == step * 16 + 16) == (shards == running)
        assert scorers.runs == dict.fromkeys(map(trace_id, range(1, 65)), 1)
        assert local.sql("SELECT turns, count() FROM tasks GROUP BY turns") == [[8, 8]]


@pytest.mark.long
def test_an_echo_is_found_across_shards_even_while_it_is_being_scored(tmp_path, store_url):
    lone, whole = (next(n for n in count(1) if route_of(trace_id(n)) % 2 == side) for side in (0, 1))
    with in_process(tmp_path, clickhouse=store_url) as local:
        scorers = Scorers(local)
        scorers.divide(2)
        local.send([chat(lone, 1, response="same"), root(whole), chat(whole, 2, response="same"), tool(whole, 3)])
        # The second shard does all its work after the first has looked for echoes, and before that writes its run.
        meanwhile = Probe("meanwhile", lambda graded: scorers.advance(1, slice(1, 2)))
        scorers.loops[0].scorer._extensions.checks.append(meanwhile)
        scorers.advance()
        assert scorers.runs[trace_id(lone)] == 1
        assert local.sql("SELECT trace_id FROM runs") == [[trace_id(whole)]]


@pytest.mark.slow
def test_roles_in_processes_of_their_own(tmp_path, store_url):
    with ExitStack() as stack:
        receiver, web, *scorers = (
            stack.enter_context(serve(tmp_path / str(number), "--clickhouse", store_url, "--role", *flags))
            for number, flags in enumerate(
                [["receiver"], ["web"], ["scorer", "--shard", "0/2"], ["scorer", "--shard", "1/2"]]
            )
        )
        receiver.send([span for number in range(1, 41) for span in turn(number)])
        assert web.get("/api/status")["settling"]
        web.wait_until_scored()
        assert web.sql("SELECT turns, count() FROM tasks GROUP BY turns") == [[5, 8]]
        time.sleep(0.5)  # a scoring process reports its counts with its next step
        scored = [scorer.metric('scored_traces_total{outcome="run"}') for scorer in scorers]
        assert sum(scored) == 40 and all(scored)
        assert web.post(b"").status_code in (404, 405) and web.grpc_url == "off"
        assert receiver.http.post("/sql", content="SELECT 1").status_code == 404


@pytest.mark.long
def test_a_collector_gives_no_zero_for_work_that_it_does_not_do(tmp_path, server, store_url):
    with in_process(tmp_path, clickhouse=store_url, cluster=server.cluster, roles=frozenset({"web"})) as local:
        status, metrics = local.get("/api/status"), local.http.get("/metrics").text
    assert (status["rejected_spans"], status["dropped_spans"]) == (None, None)
    assert "scoring_lag_seconds" not in metrics and "pending_traces" not in metrics
