from tests.collector.http_front import http_front
from tests.collector.traces import run, trace_id
from tests.support.collector import in_process


def test_the_collector_works_over_clickhouses_http_interface(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where the engine caches an inline schema
    with http_front(tmp_path) as url, in_process(tmp_path / "unused", clickhouse=f"{url}/team") as local:
        local.send(run(1, "talk"))
        local.send([span for number in range(2, 302) for span in run(number)])
        local.advance(20)
        assert local.sql("SELECT currentDatabase(), count(), sum(llm_calls) FROM tasks") == [["team", 301, 602]]
        assert local.record(trace_id(1))["path"] == ["refund"]
        assert local.metric("decode_fallbacks_total") == 0
    assert not (tmp_path / "unused").exists()
