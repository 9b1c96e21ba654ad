"""Failures, waste and unusual costs, grouped by their cause. All of it goes by runs."""

from collections.abc import Collection
from dataclasses import dataclass

from tracegrade_collector.store.engine.database import DAY_MS, Database, instant, literal, literals
from tracegrade_collector.store.queries.aggregates import COUNT, count_if, mean, metric_sql, percentile, select, total
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.schema.tables import TASK_DAYS
from tracegrade_scorers.model.signal import SignalName

OUTLIER_TIMES = 10  # the median cost of a service's runs
_FEWEST_FOR_A_MEDIAN = 5
_USUAL_DAYS = 7
_EXAMPLES = 3
_ERRORS_EACH = 10
# Ids, numbers, addresses and quoted values are ignored when errors are grouped. A status code is not.
_VARYING = literal(r"""\B'[^']*'\B|\B"[^"]*"\B|[^\s@]+@[^\s@]+|[\w.:/#-]*\d[\w.:/#-]*""")
_STATUS = literal(r"(?i)(?:^|(?:http|status|code|error)\D{0,8})([45]\d\d)\b")
_SUBJECT = "if(tool = '', model, tool)"


@dataclass(frozen=True)
class Trouble:
    """The failed and wasted calls of one tool or model, or of one of its errors."""

    is_tool: bool
    subject: str
    error: str | None
    runs: float
    failed_calls: float
    redundant_calls: float
    looping_runs: float
    waste: float | None
    unpriced_share: float
    examples: list[str]


@dataclass(frozen=True)
class RunError:
    error: str | None
    runs: float
    cost: float | None
    unpriced_share: float
    examples: list[str]


@dataclass(frozen=True)
class FailedScore:
    name: str
    failed: float
    share: float  # of those with a verdict
    reason: str
    of_tasks: bool
    examples: list[str]


@dataclass(frozen=True)
class FoundSignal:
    name: SignalName
    runs: float
    evidence: str  # of the first example
    examples: list[str]


@dataclass(frozen=True)
class Outliers:
    service: str
    usual_cost: float
    highest_cost: float
    runs: float
    cost: float
    examples: list[str]


def _kind_of(error: str) -> str:
    text = f"ifNull({error}, '')"
    return f"concat(replaceRegexpAll({text}, {_VARYING}, '#'), extract({text}, {_STATUS}))"


def _examples(rank: str) -> str:
    return f"arrayMap(pair -> pair.2, groupArraySorted({_EXAMPLES})((-ifNull({rank}, 0), trace_id)))"


def troubles(database: Database, where: RunFilter) -> list[Trouble]:
    """One for each tool or model."""
    return _troubles(database, where, "1", "''", "")


def troubles_by_error(database: Database, where: RunFilter, subjects: Collection[str]) -> list[Trouble]:
    """The errors that wasted the most, for each of these tools and models."""
    errors = f"{_SUBJECT} IN {literals(subjects)} AND (failed OR (waste_kind != 'redundant' AND cause IS NOT NULL))"
    return _troubles(database, where, errors, _kind_of("cause"), f"LIMIT {_ERRORS_EACH} BY is_tool, subject")


def _troubles(database: Database, where: RunFilter, condition: str, group: str, limit: str) -> list[Trouble]:
    by_run = f"""
        SELECT tool != '' AS is_tool, {_SUBJECT} AS subject, {group} AS error_kind, trace_id, weight,
            min(cause) AS run_error, countIf(failed) AS failures, max(loop) AS looped,
            sumIf(wasted_calls, waste_kind = 'redundant') AS repeats,
            sum(waste) AS run_waste, max(unpriced) OR run_waste IS NULL AS run_unpriced
        FROM charges WHERE (failed OR kind = 'waste') AND {condition} AND {where.condition()}
        GROUP BY is_tool, subject, error_kind, trace_id, weight"""
    return select(
        database,
        Trouble,
        f"""FROM ({by_run}) GROUP BY is_tool, subject, error_kind
        ORDER BY _waste DESC NULLS LAST, _failed_calls DESC, subject, error_kind {limit}""",
        is_tool="toBool(is_tool)",
        subject="subject",
        error="min(run_error)",
        runs=COUNT,
        failed_calls=total("failures"),
        redundant_calls=total("repeats"),
        looping_runs=count_if("looped"),
        waste=total("run_waste"),
        unpriced_share=mean("run_unpriced"),
        examples=_examples("run_waste"),
    )


def run_errors(database: Database, where: RunFilter, limit: int) -> list[RunError]:
    return select(
        database,
        RunError,
        f"""FROM runs WHERE {where.condition()} AND NOT ok GROUP BY {_kind_of("error")}
        ORDER BY _cost DESC NULLS LAST, _runs DESC LIMIT {limit}""",
        error="min(error)",
        runs=COUNT,
        cost=metric_sql("spend"),
        unpriced_share=mean("cost_total IS NULL"),
        examples=_examples("cost_priced"),
    )


def failed_scores(database: Database, where: RunFilter, limit: int) -> list[FailedScore]:
    """By name: rules, scorers and outside verdicts. A conversation's score counts if any of its turns matches."""
    matching = f"SELECT trace_id FROM runs WHERE {where.condition()}"
    # The view of scores has neither a run's outcome nor its texts.
    of_runs = where.condition() if where.ok is None and not where.text else f"trace_id IN ({matching})"
    begun = instant(max(0, (where.since_ms or 0) - (TASK_DAYS + 1) * DAY_MS))
    verdicts = f"""
        SELECT name, passed, reason, weight, started_at, trace_id, false AS of_task FROM scores
        WHERE level = 'run' AND {of_runs}
        UNION ALL
        SELECT s.name, s.passed, s.reason, weight, started_at, trace_id, true
        FROM task_rows FINAL ARRAY JOIN score_list AS s WHERE outcome = 'run' AND first_arrived_at >= {begun}
            AND arrayExists(turn -> turn IN ({matching} AND session_id != ''), trace_ids)"""
    newest = "(-toUnixTimestamp64Milli(started_at), trace_id)"
    return select(
        database,
        FailedScore,
        f"""FROM ({verdicts}) WHERE passed IS NOT NULL GROUP BY name HAVING _failed > 0
        ORDER BY _failed DESC, name LIMIT {limit}""",
        name="name",
        failed=count_if("NOT passed"),
        share=f"_failed / {COUNT}",
        reason="topKIf(1)(ifNull(reason, ''), NOT passed)[1]",
        of_tasks="max(of_task)",
        examples=f"arrayMap(pair -> pair.2, groupArraySortedIf({_EXAMPLES})({newest}, NOT assumeNotNull(passed)))",
    )


def found_signals(database: Database, where: RunFilter) -> list[FoundSignal]:
    by_run = f"""SELECT name, trace_id, weight, started_at, min(evidence) AS shown FROM signal_evidence
        WHERE {where.condition()} GROUP BY name, trace_id, weight, started_at"""
    newest = "toUnixTimestamp64Milli(started_at)"
    return select(
        database,
        FoundSignal,
        f"FROM ({by_run}) GROUP BY name ORDER BY name",
        name="name",
        runs=COUNT,
        evidence=f"argMin(shown, (-{newest}, trace_id))",
        examples=_examples(newest),
    )


def cost_outliers(database: Database, where: RunFilter, limit: int) -> list[Outliers]:
    """By service. What is usual comes from all its runs in the period and the week before, whatever the filter."""
    lately = RunFilter(since_ms=max(0, (where.since_ms or 0) - _USUAL_DAYS * DAY_MS), until_ms=where.until_ms)
    usual = f"""SELECT service, assumeNotNull({percentile("round(cost_total, 8)", 0.5)}) AS median FROM runs
        WHERE {lately.condition()} AND cost_total > 0
        GROUP BY service HAVING count() >= {_FEWEST_FOR_A_MEDIAN} AND median > 0"""
    return select(
        database,
        Outliers,
        f"""FROM (SELECT service, trace_id, weight, cost_priced FROM runs WHERE {where.condition()}) AS matching
        JOIN ({usual}) AS usual USING service WHERE cost_priced >= {OUTLIER_TIMES} * median * (1 - 1e-9)
        GROUP BY service, median ORDER BY _cost DESC LIMIT {limit}""",
        service="service",
        usual_cost="median",
        highest_cost="max(cost_priced)",
        runs=COUNT,
        cost=total("cost_priced"),
        examples=_examples("cost_priced"),
    )
