import re
import signal
import subprocess

import httpx
import pytest

from tests.support.command import TRACEGRADE


@pytest.mark.slow
def test_the_demo_scores_gates_and_serves_until_it_is_stopped(tmp_path):
    command = [TRACEGRADE, "demo", "--http-port", "0", "--grpc-port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, encoding="utf-8") as demo:
        try:
            said = ""
            while "Ctrl-C" not in said:
                line = demo.stdout.readline()
                assert line, said
                said += line
            url = re.search(r"Open (\S+)", said)[1]
            versions = httpx.post(f"{url}/sql", content="SELECT DISTINCT version FROM runs WHERE retries > 0").text
            verdicts = httpx.post(f"{url}/sql", content="SELECT version, passed FROM evals ORDER BY version").text
            found = httpx.get(f"{url}/api/findings").json()["findings"]
            outcome, queues = (httpx.get(f"{url}/api/{route}").json() for route in ("outcome", "review-queues"))
            reviews = httpx.get(f"{url}/api/reviews").json()["reviews"]
            lies = httpx.get(f"{url}/api/runs?signal=unreported_failure").json()["runs"]
            waterfall = f"{url}/api/traces/{httpx.get(f'{url}/api/runs').json()['runs'][0]['trace_id']}/waterfall"
            model_call = httpx.get(f"{waterfall}/{httpx.get(waterfall).json()['rows'][1]['id']}").json()
        finally:
            demo.send_signal(signal.SIGTERM)
            demo.communicate()
    assert demo.returncode == 0
    assert all(words in said for words in ("is a script", "◀ retry", "They part at tool call 1", "BLOCKED", "PASSED"))
    assert "Accuracy counts only the cases. Success against the baseline counts both" in " ".join(said.split())
    assert sorted(versions.split()) == ["1.0.0", "1.1.0"]
    assert verdicts.split() == ["1.0.0", "true", "1.1.0", "false"]
    assert {finding["kind"] for finding in found} >= {"score", "run_error", "tool_error", "redundant"}
    assert {finding["score"] for finding in found} == {None, "golden_path", "check-the-supplier"}
    assert "▲ unreported_failure" in said and outcome["headline"] in " ".join(said.split())
    assert outcome["error_rate"] < outcome["low"] < outcome["failure_rate"] < outcome["high"]
    assert len(lies) > 3 and all(run["ok"] for run in lies)
    assert [queue["size"] for queue in queues["queues"]] == [20, 100]
    assert len(reviews) == 100 and all(review["note"].startswith("Scripted label") for review in reviews)
    assert model_call["inputs"] and model_call["outputs"]
    assert not list(tmp_path.iterdir())
