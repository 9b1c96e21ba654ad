"""The CSV of runs is written column by column. It must be what the records give, written by the csv module."""

import random
import struct
from dataclasses import replace

from tests.collector.traces import chat, root, run, trace_id
from tracegrade_collector.store.queries import run_columns
from tracegrade_collector.web.api.csv_files import BYTE_ORDER_MARK, csv_bytes, csv_of_columns
from tracegrade_scorers.config.model import Config


def test_columns_give_the_same_bytes_as_rows():
    rng = random.Random(3)

    def text():
        return "".join(rng.choices("ab ,\"'\r\n\t=+-@＝é退\\\x01\u2028", k=rng.randrange(5)))

    kinds = [
        text,
        lambda: rng.random() < 0.5,
        lambda: rng.choice([0, 0.0, -0.0, 1, 1.0, 2**63, rng.randrange(-999, 999)]),
        lambda: round(rng.uniform(-10, 10), rng.randrange(17)) * 10.0 ** rng.randrange(-9, 23),
        lambda: struct.unpack("d", rng.randbytes(7) + bytes([rng.randrange(127)]))[0],
        lambda: [text() for _ in range(rng.randrange(3))],
        lambda: {text(): {"value": rng.random(), "reason": text()} for _ in range(rng.randrange(3))},
    ]
    for _ in range(200):
        columns = [[None if rng.random() < 0.2 else kind() for _ in range(12)] for kind in kinds] + [[None] * 12]
        assert csv_of_columns(columns) == csv_bytes(zip(*columns, strict=True))


def test_the_file_holds_each_record_once_across_batches(local, monkeypatch):
    monkeypatch.setattr(run_columns, "_BATCH", 2)
    local.restart_scoring(Config.model_validate({"rules": [{"name": "cheap", "max_cost": 0.005}]}))
    odd = root(7, text='=HYPERLINK("x")\n', more={"tracegrade.metadata.plan": "a/b,\u2028", "user.id": "@ana"})
    local.send([*(span for n in range(1, 7) for span in run(n, ok=n % 2)), odd, chat(7, 2, tokens=1, model="unheard")])
    local.advance()
    local.send([chat(2, 5), chat(3, 5), replace(chat(4, 5), status="Error")])
    local.http.post("/api/scores", json={"trace_id": trace_id(3), "name": "thumb", "value": 1}).raise_for_status()
    local.advance()

    written = local.http.get("/api/runs.csv").content
    names = written.decode("utf-8-sig").partition("\r\n")[0].split(",")
    page = local.get("/api/runs")
    rows = []
    for record in sorted(page["runs"], key=lambda record: record["trace_id"]):
        waste, retries = page["in_task"][record["trace_id"]].values()
        cells = record | {f"cost_{name}": value for name, value in record["cost"].items()}
        cells |= {"waste_in_task": waste, "retries_in_task": retries, "weighted_waste": waste}
        cells["weighted_cost"] = None if waste is None else record["cost"]["priced"]
        cells["signals"] = list(dict.fromkeys(signal["name"] for signal in record["signals"]))
        rows.append([cells[name] for name in names])
    assert len(rows) == 7
    assert written == BYTE_ORDER_MARK + csv_bytes([names, *rows])
