"""What a named token, and narrowing it, cost in sending and in reading.

    python benchmarks/narrowed_tokens.py

The tokens take turns. For reading, SQL copies the scored runs up to 100,000, spread over ten tenants.
"""

import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import httpx
from load import SPANS_PER_REQUEST, Load

from tracegrade_collector.common.settings import Secrets, Settings
from tracegrade_collector.server.startup import Collector
from tracegrade_scorers.config.model import Config

RUNS = 100_000
SECRETS = Secrets("ingest-token", "read-token", "admin-token")


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}", "Content-Type": "application/x-protobuf"}


def compare(
    title: str, tokens: dict[str, str], rounds: int, prepare: Callable[[], Callable[..., httpx.Response]]
) -> None:
    times = defaultdict(list)
    for _ in range(rounds):
        for name, token in random.sample(list(tokens.items()), len(tokens)):
            request = prepare()
            began = time.perf_counter()
            request(headers=bearer(token)).raise_for_status()
            times[name].append(time.perf_counter() - began)
    print(f"{title}:", ", ".join(f"{name} {median(each) * 1000:.0f} ms" for name, each in times.items()), flush=True)


def main() -> None:
    load = Load()
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data=Path(folder), http_port=0, grpc_port=0, settle=0.2, secrets=SECRETS)
        with Collector(settings, Config()) as running, httpx.Client(base_url=running.url, timeout=120) as http:
            tokens = {}
            for name, tenant in (("named", None), ("narrowed", "t0")):
                wanted = {"name": name, "role": "admin", "tenant": tenant}
                tokens[name] = http.post("/api/tokens", json=wanted, auth=("", SECRETS.admin_token)).json()["token"]
            http.post("/v1/traces", content=load.request(SPANS_PER_REQUEST), headers=bearer(tokens["narrowed"]))
            while http.get("/api/status", headers=bearer(tokens["named"])).json()["settling"]:
                time.sleep(0.5)
        with (
            Collector(settings, Config(), scoring=False) as running,
            httpx.Client(base_url=running.url, timeout=120) as http,
        ):
            database = running.state.database
            trace_id, scored = database.rows("SELECT any(trace_id), count() FROM runs")[0]
            database.execute(
                f"""INSERT INTO run_rows
                SELECT run_rows.* REPLACE (lower(hex(sipHash128(trace_id, number))) AS trace_id,
                concat('t', toString(number % 10)) AS tenant) FROM numbers({RUNS // scored}) AS copies, run_rows
                SETTINGS max_block_size = 1024, min_insert_block_size_rows = 10000"""
            )
            compare(
                f"{SPANS_PER_REQUEST} spans",
                {"environment": SECRETS.ingest_token, **tokens},
                61,
                lambda: partial(http.post, "/v1/traces", content=load.request(SPANS_PER_REQUEST)),
            )
            for path in ("runs?tenant=t0", "overview?tenant=t0", "outcome?tenant=t0", f"traces/{trace_id}/waterfall"):
                compare(path, tokens, 5, partial(partial, http.get, f"/api/{path}"))


if __name__ == "__main__":
    main()
