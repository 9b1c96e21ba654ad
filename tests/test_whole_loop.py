"""From a regression in production to a deploy gate that knows it, through the installed commands."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.collector import serve
from tests.support.command import tracegrade
from tests.support.production import eventually
from tracegrade_collector.demo.agent import SUITE

AGENTS = "tracegrade_collector.demo.agent"
TRAFFIC = """
import sys, tracegrade
from tracegrade_collector.demo import agent, traffic
tracegrade.init("tax-advisor", endpoint=sys.argv[1])
print(traffic.play_traffic(200, getattr(agent, sys.argv[2])))
assert tracegrade.flush(60)
"""
CONFIG = """
[[rules]]
name = "check-the-supplier"
before = ["validate_nif", "record_invoice"]
grave = true

[alerts]
every = "1s"
window = "4m"
"""


def suite_without_vat(folder):
    (folder / "unit").mkdir(parents=True)
    shutil.copy(SUITE / "tools.json", folder)
    cases = json.loads((SUITE / "unit/tool-selection.json").read_text(encoding="utf-8"))
    kept = [case for case in cases if case["id"].startswith(("alta-", "cuota", "130-calculo", "plazo", "deducir"))]
    (folder / "unit/cases.json").write_text(json.dumps(kept))
    (folder / "thresholds.json").write_text('{"minAccuracy": 0.85, "maxCostPerTask": 0.05}')
    return folder


@pytest.mark.slow
def test_a_regression_in_production_becomes_a_case_that_blocks_it(tmp_path, webhook):
    suite = suite_without_vat(tmp_path / "golden")
    (tmp_path / "live.toml").write_text(CONFIG)
    flags = ("--suite", suite, "--config", "live.toml")
    with serve(tmp_path, *flags, env={"TRACEGRADE_WEBHOOK_URL": webhook.url}) as served:

        def command(*arguments, code=0):
            done = tracegrade(*arguments, "--url", served.url, cwd=tmp_path)
            assert done.returncode == code, done.stdout + done.stderr
            return json.loads(done.stdout) if "--json" in arguments else done.stdout

        def go_live(release, version):
            env = {**os.environ, "OTEL_RESOURCE_ATTRIBUTES": f"service.version={version}"}
            runs = int(subprocess.check_output([sys.executable, "-c", TRAFFIC, served.url, release], env=env))
            eventually(lambda: served.value(f"SELECT count() FROM runs WHERE version = '{version}'") == runs)

        go_live("GOOD", "1.0.0")
        assert webhook.told() == []
        command("eval", suite, "--agent", f"{AGENTS}:regressed")  # the suite is blind to the fault
        go_live("REGRESSED", "1.1.0")

        eventually(lambda: ("firing", "check-the-supplier in tax-advisor") in webhook.told())
        assert "REGRESSED: " in command("compare", "1.0.0", "1.1.0", code=1)
        findings = command("findings", "--version", "1.1.0", "--json")["findings"]
        assert findings[0]["error"] == "record_invoice was called with no successful validate_nif before it"
        assert "search_tax_law is repeated needlessly" in command("findings", "--version", "1.1.0")
        live = served.get("/api/suite")
        assert live["on_golden_path"] < 0.8 and [gate["passed"] for gate in live["gates"]] == [True]
        gap = command("coverage", suite, "--version", "1.1.0", "--json")["paths"][0]
        assert gap["new_tools"] == ["search_tax_law"]

        lost = served.value(
            "SELECT trace_id FROM runs WHERE path = ['search_tax_law'] AND input LIKE '%IVA%' ORDER BY input LIMIT 1"
        )
        wishes = ("--expect", "check_vat_rate", "--forbid", "search_tax_law", "--agent", f"{AGENTS}:regressed")
        [case] = command("promote", lost[:8].upper(), "--suite", suite, *wishes, "--json")["cases"]
        assert case["replay"]["successes"] < case["replay"]["runs"] / 2
        assert any("forbidden" in reason for reason in case["replay"]["reasons"])

        blocked = command("eval", suite, "--agent", f"{AGENTS}:regressed", "--json", code=1)
        assert [gate["name"] for gate in blocked["gates"] if not gate["passed"]] == ["minAccuracy (critical)"]
        command("eval", suite, "--agent", f"{AGENTS}:good")
        assert served.sql("SELECT passed FROM evals ORDER BY time") == [[True], [False], [True]]
        runs = served.value("SELECT count() FROM runs")
        assert command("rescore", "--since", "1h") == f"Rescored {runs} traces.\n"
    assert len(webhook.told()) == len(set(webhook.told()))
    assert "hush-hush" not in served.log.read_text()
