"""The checks behind `tracegrade doctor`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from importlib import import_module
from importlib.metadata import PackageNotFoundError, distributions, version
from itertools import chain
from typing import Any, Literal

from tracegrade._adapters import catalog
from tracegrade._adapters.frameworks import mcp
from tracegrade._adapters.frameworks.record import Framework
from tracegrade._adapters.frameworks.table import FRAMEWORKS
from tracegrade._cli.conflicts import find_conflicts, mending_command
from tracegrade._cli.price_age import OLD_AFTER_DAYS, prices_date
from tracegrade._export.backlog import Spool
from tracegrade._export.destination import Destination, fallback_url, resolve
from tracegrade._export.settings import export_switched_off, read_content_settings, spool_folder
from tracegrade._export.transport import open_transport
from tracegrade._shared.collector_address import DEFAULT_URL, PROTOBUF, URL_VARIABLE, url_from_environment
from tracegrade._shared.collector_client import Client
from tracegrade._shared.errors import TracegradeError
from tracegrade._tracing.content import policy

Finding = tuple[Literal["ok", "note", "problem"], str]

_TIMEOUT_SECONDS = 5
_PATIENCE_SECONDS = 3


def examine(url: str | None) -> Iterator[tuple[str, Iterator[Finding]]]:
    usual = None if url else url_from_environment()
    notes: list[Finding] = []
    if usual and fallback_url():
        url = usual
        advice = "An agent that is started in another way needs it in OTEL_EXPORTER_OTLP_ENDPOINT or init(endpoint=...)"
        notes.append(("note", f"the address is from {URL_VARIABLE}, which 'tracegrade run' reads too. {advice}"))
    destination = resolve("traces", url, force_http=url is not None)
    read_content_settings()
    yield "Libraries", chain(_libraries(), _conflicts(), _prices(date.today()))
    yield "Settings", chain(_settings(destination), notes)
    yield "Collector", _collector(destination, usual)


def _installed(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None


def _libraries() -> Iterator[Finding]:
    catalog.install()
    yield from _model_clients()
    known: list[catalog.Library | Framework] = [*FRAMEWORKS, *catalog.LIBRARIES]
    present = [(library, found) for library in known if (found := _installed(library.distribution))]
    for library, found in present:
        try:
            import_module(library.module)
            failure = catalog.failures.get(library.title)
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
        if failure:
            yield "problem", f"{library.title} {found} is not fully traced ({failure})"
        else:
            yield "ok", f"{library.title} {found} is traced: {_what_is_seen(library)}"
    if not present:
        unseen = "a tool counts as failed only if its result reads like an error, and a replay cannot stub it"
        advice = "Mark your tools with @tool, or name their functions in tracegrade.toml"
        yield "note", f"no framework with an adapter is installed here, so {unseen}. {advice}"


def _what_is_seen(library: catalog.Library | Framework) -> str:
    if isinstance(library, catalog.Library):
        return "a request continues its caller's trace"
    tools = "its tool calls, which a replay can stub"
    return tools if library is mcp.FRAMEWORK else f"its runs, and {tools}"


def _model_clients() -> Iterator[Finding]:
    for library in catalog.MODEL_DOOR:
        if found := library.distribution and _installed(library.distribution):
            with suppress(ImportError):  # not every version has every module
                import_module(library.module)
            if failure := catalog.failures.get(library.title):
                yield "problem", f"{library.title} {found} is not fully traced ({failure})"
    for client in catalog.MODEL_CLIENTS:
        if found := _installed(client.distribution):
            seen = f"is traced: {client.seen}" if client.seen else "is not traced"
            advice = f". {client.advice}" if client.unseen else ""
            yield "ok" if client.seen else "note", f"{client.title} {found} {seen}{advice}"


def _conflicts() -> Iterator[Finding]:
    conflicts = find_conflicts(distributions())
    for each in conflicts:
        yield "problem", f"{each.package} {each.version} needs {each.requirement}, but {each.installed} is installed"
    if conflicts:
        yield "note", f"to mend that, run: {mending_command(conflicts)}"


def _prices(today: date) -> Iterator[Finding]:
    try:
        dated = prices_date(today)
    except (ImportError, AttributeError) as error:
        yield "problem", f"the list prices cannot be read ({error}). Run: pip install --upgrade genai-prices"
        return
    age = (today - dated).days
    prices = f"the list prices of genai-prices {_installed('genai-prices')}"
    if age > OLD_AFTER_DAYS:
        advice = "Run 'pip install --upgrade genai-prices' wherever runs are scored"
        yield "note", f"{prices} are {age} days old, so newer models and price changes are missing. {advice}"
    else:
        yield "ok", f"{prices} are current: their latest change is of {dated}"


def _settings(destination: Destination) -> Iterator[Finding]:
    if switch := export_switched_off():
        yield "problem", f"{switch}, so no span is sent"
    else:
        yield "ok", f"spans go to {destination.shown} over {'gRPC' if destination.protocol == 'grpc' else 'HTTP'}"
    if folder := spool_folder():
        waiting = len(Spool(folder, "traces"))
        yield "note" if waiting else "ok", f"{waiting:,} spans wait in the spool, {folder}"
    sampler = os.environ.get("OTEL_TRACES_SAMPLER", "").strip().lower()
    if sampler.endswith("always_off"):
        yield "problem", f"OTEL_TRACES_SAMPLER={sampler}, so runs are not recorded"
    elif sampler.endswith("traceidratio"):
        yield "note", f"OTEL_TRACES_SAMPLER={sampler} drops runs before the collector can count them"
    if limit := os.environ.get("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT") or os.environ.get(
        "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT"
    ):
        yield "note", f"OTEL_* cuts attributes at {limit} characters, which can break the JSON of messages"
    yield "ok", "content is captured, with secrets masked" if policy.capture else "content is not captured"


def _collector(destination: Destination, api_url: str | None = None) -> Iterator[Finding]:
    """`api_url` is where the collector gives its status, if that is not where the spans go."""
    try:
        if destination.protocol != "grpc":
            with _connect(destination.url) as client:
                # An empty request is valid OTLP, and stores nothing.
                headers = {**destination.headers(), "content-type": PROTOBUF}
                yield _ingest(destination, client.send("POST", destination.url, "INGEST", headers=headers).status_code)
            api_url = api_url or destination.url
        elif open_transport(destination, _TIMEOUT_SECONDS).send(b"", {}).status == "accepted":
            yield "ok", f"{destination.shown} takes spans over gRPC"
        else:
            yield "problem", f"{destination.shown} does not take spans over gRPC. Check the port and the token"
        if api_url:
            yield from _status(api_url)
        else:
            yield "note", f"to see what became of the spans, give the collector's HTTP address: --url {DEFAULT_URL}"
    except TracegradeError as error:
        yield "problem", str(error)


def _connect(url: str) -> Client:
    """Without the query, which may hold a key that messages must not show."""
    return Client(url.partition("?")[0], timeout=_TIMEOUT_SECONDS, patience=_PATIENCE_SECONDS)


def _status(url: str) -> Iterator[Finding]:
    with _connect(url) as client:
        if client.send("GET", "/healthz").status_code == 503:
            yield "problem", "the collector is up but not ready. See its log"
        status = client.send("GET", "/api/status")
    if status.status_code in (401, 403):
        yield "note", "set TRACEGRADE_READ_TOKEN to the collector's read token to see what became of the spans"
        return
    try:
        findings = list(_pipeline(status.json()))
    except (ValueError, KeyError, TypeError):
        findings = [("note", f"it gives no status ({status.status_code}), so it may not be a Tracegrade collector")]
    yield from findings


def _ingest(destination: Destination, status: int) -> Finding:
    if status in (401, 403):
        return "problem", f"the collector refuses spans ({status}). Set TRACEGRADE_INGEST_TOKEN to its ingest token"
    if status >= 300:
        return "problem", f"{destination.shown} answers {status} to spans"
    return "ok", f"{destination.shown} takes spans"


def _pipeline(status: dict[str, Any]) -> Iterator[Finding]:
    spans, traces, runs = (status[f"{name}_last_hour"] for name in ("spans", "traces", "runs"))
    yield "ok", f"Tracegrade {status['version']}, last hour: {spans:,} spans, {traces:,} traces, {runs:,} runs"
    if not spans:
        yield "note", "no span has arrived. Call tracegrade.init(), or start the agent with 'tracegrade run --'"
    reasons = {
        "settling": f"traces are settling: each is scored {status['settle_seconds']:g} s after its last span",
        "waiting_for_root": "traces wait for a root span: the run is still going, its process died, or the root goes"
        f" elsewhere. They are scored as incomplete after {status['abandon_seconds']:g} s",
        "not_runs": "traces have no model call and no tool call, so they are no runs. If they should be, the"
        " model's client is not traced: see Libraries above",
        "sampled_out": "traces were left out by the collector's sampling: "
        + (f"--sample {status['sample']:g}" if status["sample"] < 1 else "see its tracegrade.toml"),
        "set_aside": "traces could not be scored and were set aside. The collector's log has the cause",
        "rejected_spans": "spans were rejected as invalid. The collector's log has the cause",
    }
    if dropped := status.get("dropped_spans"):  # an older collector does not say
        yield "note", f"agents report {dropped:,} spans dropped since the collector started. Their logs have the cause"
    if replays := status.get("replays"):
        yield "note", f"{replays:,} traces are from 'tracegrade eval'. They count in its report, and not as runs"
    if echoes := status.get("echoes"):
        yield "note", f"{echoes:,} traces only repeat another trace's model calls, so they are no runs"
    stuck = not (runs or status["settling"] or status["waiting_for_root"])
    for name, reason in reasons.items():
        if status[name]:
            yield "problem" if stuck else "note", f"{status[name]:,} {reason}"
