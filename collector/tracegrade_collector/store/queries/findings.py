"""Failures and waste, grouped by their cause."""

from tracegrade_collector.store.engine.database import Database, literal
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.queries.spend import STEP_WASTE
from tracegrade_collector.store.results.rows import Row

_EXAMPLES = 3
# Ids, numbers, addresses and quoted values do not make an error another one. A status code does.
_VARYING = literal(r"""\B'[^']*'\B|\B"[^"]*"\B|[^\s@]+@[^\s@]+|[\w.:/#-]*\d[\w.:/#-]*""")
_STATUS = literal(r"(?i)(?:^|(?:http|status|code|error)\D{0,8})([45]\d\d)\b")


def _kind_of(error: str) -> str:
    return f"concat(replaceRegexpAll({error}, {_VARYING}, '#'), extract({error}, {_STATUS}))"


def _examples(rank: str) -> str:
    best = f"groupArraySorted({_EXAMPLES})((-ifNull({rank}, 0), trace_id))"
    return f"arrayMap(pair -> pair.2, {best}) AS examples"


def step_findings(database: Database, where: RunFilter, limit: int) -> list[Row]:
    """By tool or model, and error. A retry's waste goes to the error that came before it."""
    blamed = f"""
        SELECT trace_id, weight, kind, if(kind = 'tool', tool, model) AS subject, ok, error, loop,
            {STEP_WASTE} AS step_waste, redundant AND NOT retry AS needless,
            anyLast(if(ok, NULL, {_kind_of("ifNull(error, '')")}))
                OVER (PARTITION BY service, task_id, kind, subject ORDER BY position) AS last_error
        FROM task_steps WHERE {where.condition()} AND (NOT ok OR (kind = 'tool' AND (retry OR redundant)))"""
    by_run = f"""
        SELECT if(needless, 'redundant', concat(kind, '_error')) AS finding, subject, trace_id,
            if(needless, '', ifNull(last_error, '')) AS cause, any(weight) AS run_weight, sum(step_waste) AS run_waste,
            countIf(needless OR NOT ok) AS run_calls, countIf(step_waste IS NULL) / count() AS run_unpriced,
            max(loop) AS looped, minIf(error, NOT ok) AS run_error
        FROM ({blamed}) GROUP BY finding, subject, cause, trace_id"""
    return database.records(
        f"""SELECT finding AS kind, subject, min(run_error) AS error, sum(run_weight * run_waste) AS waste,
            sum(run_weight * run_calls) AS calls, sum(run_weight) AS runs, sumIf(run_weight, looped) AS loops,
            sum(run_weight * run_unpriced) / runs AS unpriced_share, {_examples("run_waste")}
        FROM ({by_run}) GROUP BY finding, subject, cause
        ORDER BY waste DESC NULLS LAST, runs DESC, subject, cause LIMIT {limit}"""
    )


def call_counts(database: Database, where: RunFilter) -> dict[tuple[str, str], float]:
    """By kind of step, and tool or model."""
    rows = database.rows(
        f"""SELECT kind, if(kind = 'tool', tool, model) AS subject, sum(weight)
        FROM steps WHERE {where.condition()} GROUP BY kind, subject"""
    )
    return {(kind, subject): calls for kind, subject, calls in rows}


def failed_runs(database: Database, where: RunFilter, limit: int) -> list[Row]:
    """By error. `share` is of all runs."""
    return database.records(
        f"""SELECT min(error) AS first_error, sum(weight) AS failed, sum(weight * cost_total) AS cost,
            failed / (SELECT sum(weight) FROM runs WHERE {where.condition()}) AS share,
            sumIf(weight, cost_total IS NULL) / failed AS unpriced_share, {_examples("cost_total")}
        FROM runs WHERE {where.condition()} AND NOT ok GROUP BY {_kind_of("ifNull(error, '')")}
        ORDER BY cost DESC NULLS LAST, failed DESC LIMIT {limit}"""
    )


def failed_scores(database: Database, where: RunFilter, limit: int) -> list[Row]:
    """By name: rules, scorers and outside verdicts. `share` is of those with a verdict. The newest are the examples."""
    return database.records(
        f"""SELECT name, sumIf(weight, NOT passed) AS failed, failed / sum(weight) AS share,
            topKIf(1)(ifNull(reason, ''), NOT passed)[1] AS commonest, max(level = 'task') AS of_tasks,
            arrayMap(pair -> pair.2, groupArraySortedIf({_EXAMPLES})(
                (-toUnixTimestamp64Milli(started_at), trace_id), NOT assumeNotNull(passed))) AS examples
        FROM scores WHERE {where.condition()} AND passed IS NOT NULL GROUP BY name HAVING failed > 0
        ORDER BY failed DESC, name LIMIT {limit}"""
    )
