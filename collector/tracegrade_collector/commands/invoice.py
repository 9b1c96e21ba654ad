"""`tracegrade cost --invoice`."""

from collections.abc import Sequence
from datetime import date, timedelta
from itertools import combinations
from pathlib import Path

from tracegrade._shared.collector_client import Client
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import UNKNOWN
from tracegrade_collector.analysis.fields import SpendReport
from tracegrade_collector.analysis.invoices.exports import Export, read_export
from tracegrade_collector.analysis.invoices.reconciliation import GROUPING, Cause, Reconciliation, reconcile
from tracegrade_collector.commands.screen import Screen, money_column

_CAUSES: dict[Cause, tuple[str, str]] = {
    "untraced_traffic": ("untraced traffic", "calls were billed that no run has, such as another application's."),
    "unpriced_model": ("unpriced model", "calls have no price or no usage. Add [prices], then run tracegrade rescore."),
    "another_price": ("another price", "the same calls were billed at another rate. Put your rate in [prices]."),
    "judges": ("judges", "the collector's judges spent the difference."),
    "not_billed": ("not billed here", "runs have calls that this export lacks, such as those of another account."),
    "other_charge": ("not a model", "a run's cost may include this under the model that used it."),
}


def check_invoice(
    client: Client, files: Sequence[Path], month: tuple[date, date] | None, names: dict[str, str]
) -> Reconciliation:
    """Over the days that the files cover. `month` is its first day and the next month's, and narrows them."""
    exports = [read_export(file, month and f"{month[0]:%Y-%m}") for file in files]
    _refuse_overlaps(files, exports)
    first, last = min(one.days[0] for one in exports), max(one.days[1] for one in exports)
    if month:
        if last < month[0] or first >= month[1]:
            raise TracegradeError(f"--month: the export covers {first} to {last}, and no day of {month[0]:%Y-%m}")
        first, last = max(first, month[0]), min(last, month[1] - timedelta(1))
    period = {"since": str(first), "until": f"{last}T23:59:59.999" if last == date.max else str(last + timedelta(1))}
    spend: SpendReport = client.get("/api/cost", by=GROUPING, limit=50_000, **names, **period)
    if spend["groups"] > len(spend["rows"]):
        raise TracegradeError("there are too many days and models to compare at once. Choose one --month")
    return reconcile(exports, spend, str(first), str(last))


def _refuse_overlaps(files: Sequence[Path], exports: Sequence[Export]) -> None:
    for (file, one), (other_file, other) in combinations(zip(files, exports, strict=True), 2):
        is_alike = (one.has_costs and other.has_costs) or (one.has_tokens and other.has_tokens)
        shared = {(line.provider, line.day, line.name) for line in one.lines}.intersection(
            (line.provider, line.day, line.name) for line in other.lines
        )
        if is_alike and shared:
            raise TracegradeError(f"{file} and {other_file} both have {min(shared)[1]}, which would count twice")


def print_invoice(result: Reconciliation) -> None:
    screen, rows, total = Screen(), result["rows"], result["total"]
    screen.say(f"Billed against traced, from {result['first_day']} to {result['last_day']} (UTC)", "bold")
    if not rows:
        return screen.say("Nothing was billed, and no call to this provider was traced.")
    columns = {"Day and model": [*(f"{row['day']} {row['model'] or '(all models)'}" for row in rows), "Total"]}
    has_tokens = any(row["billed_tokens"] is not None for row in rows)
    if total["billed"] is not None:
        columns["Billed"] = money_column([*(row["billed"] for row in rows), total["billed"]])
    columns["Seen"] = money_column([*(row["seen"] for row in rows), total["seen"]])
    if total["billed"] is not None:
        columns["Difference"] = money_column([*(row["difference"] for row in rows), total["difference"]])
    if has_tokens and (total["billed"] is None or screen.width >= 120):
        columns["Tokens billed"] = [*(_count(row["billed_tokens"]) for row in rows), ""]
        columns["Tokens seen"] = [*(_count(row["seen_tokens"]) for row in rows), ""]
    columns["Likely cause"] = [*(_CAUSES[row["cause"]][0] if row["cause"] else "" for row in rows), ""]
    screen.table(list(columns), zip(*columns.values(), strict=True), styles=[""] * len(rows) + ["bold"])
    causes = dict.fromkeys(row["cause"] for row in rows if row["cause"])
    screen.say()
    for label, advice in (_CAUSES[cause] for cause in causes):
        screen.say(f"{label.capitalize()}: {advice}", "dim")
    if not causes:
        screen.say("Every day and model agrees, to within 1% or the export's rounding.", "green")
    if total["billed"] is None:
        screen.say("This export has tokens and no amounts. Add the export of costs with a second --invoice.", "dim")
    elif not has_tokens and causes.keys() & {"untraced_traffic", "another_price"}:
        screen.say("To tell traffic from price for certain, add the export of tokens with a second --invoice.", "dim")


def _count(tokens: float | None) -> str:
    return UNKNOWN if tokens is None else f"{tokens:,.0f}"
