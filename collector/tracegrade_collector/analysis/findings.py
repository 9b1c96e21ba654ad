"""A ranked list of where the money and the failures go."""

from collections.abc import Collection
from typing import Any

from tracegrade_collector.analysis.wording import money, percent
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.findings import call_counts, failed_runs, failed_scores, step_findings
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.queries.spend import total_spend
from tracegrade_collector.store.results.rows import Row

_DAY_MS = 86_400_000
_BLANK = dict.fromkeys(("tool", "model", "score", "error", "waste", "waste_per_day", "unpriced_share"))


def findings(database: Database, where: RunFilter, now_ms: int, limit: int, grave: Collection[str]) -> dict[str, Any]:
    """Grave rules come first. The rest go by `impact`: the share of the spend wasted, or of the tasks that fail."""
    total = total_spend(database, where)
    days = _days(where, total["first_ms"], now_ms)
    found = []
    if total["tasks"]:
        calls = call_counts(database, where)
        found += [_of_steps(row, calls, total, days) for row in step_findings(database, where, limit)]
        found += [_of_runs(row, total) for row in failed_runs(database, where, limit)]
        found += [_of_score(row, total) for row in failed_scores(database, where, limit + 100)]
    found.sort(key=lambda finding: (finding["score"] not in grave, -finding["impact"], -finding["runs"]))
    return {
        "findings": found[:limit],
        "days": days,
        "tasks": total["tasks"],
        "cost": total["spend"],
        "waste": total["wasted"],
        "unpriced_share": total["unpriced_share"],
    }


def _days(where: RunFilter, first_ms: int, now_ms: int) -> float:
    """Days before the first task do not thin a figure out, and a few minutes of traffic are not blown up to a day."""
    end = min(where.until_ms or now_ms, now_ms)
    asked = end - (where.since_ms or 0)
    return max(min(asked, max(end - first_ms, _DAY_MS)), 1000) / _DAY_MS


def _of_steps(row: Row, calls: dict[tuple[str, str], float], total: Row, days: float) -> Row:
    step, subject, waste = "model" if row["kind"] == "model_error" else "tool", row["subject"], row["waste"]
    share = min(1.0, row["calls"] / (calls.get((step, subject)) or row["calls"] or 1))
    what = "is repeated needlessly" if row["kind"] == "redundant" else "fails"
    title = f"{subject or 'A model'} {what} in {percent(share)} of calls"
    if waste is None:
        title += ", at an unknown cost"
    elif waste:
        least = "at least " * bool(row["unpriced_share"])
        thin = days >= 2 and waste / days < 0.01
        title += (
            f" and wasted {least}{money(waste)} in all" if thin else f" and wastes {least}{money(waste / days)} a day"
        )
    return {
        "title": title,
        **_BLANK,
        **{key: row[key] for key in ("kind", "error", "waste", "runs", "calls", "loops", "unpriced_share", "examples")},
        step: subject,
        "waste_per_day": None if waste is None else waste / days,
        "share": share,
        "impact": waste / total["spend"] if waste is not None and total["spend"] else row["runs"] / total["tasks"],
    }


def _of_runs(row: Row, total: Row) -> Row:
    return {
        "title": f"{percent(row['share'])} of runs end in an error",
        **_BLANK,
        **{key: row[key] for key in ("cost", "share", "unpriced_share", "examples")},
        "kind": "run_error",
        "error": row["first_error"],
        "runs": row["failed"],
        "impact": min(1.0, row["failed"] / total["tasks"]),
    }


def _of_score(row: Row, total: Row) -> Row:
    scored = "tasks" if row["of_tasks"] else "runs"
    return {
        "title": f"{row['name']} fails in {percent(row['share'])} of the {scored} scored",
        **_BLANK,
        "kind": "score",
        "score": row["name"],
        "error": row["commonest"] or None,
        "runs": row["failed"],
        "share": row["share"],
        "examples": row["examples"],
        "impact": min(1.0, row["failed"] / total["tasks"]),
    }
