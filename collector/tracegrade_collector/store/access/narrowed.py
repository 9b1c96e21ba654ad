"""The store as a narrowed token sees it.

Wherever a statement reads a table, it is given that table's permitted rows instead, and a view is replaced by its
definition first. That is plain SQL, so it holds on every engine and layout. Whatever is not understood is refused.
"""

import re
from collections.abc import Mapping
from functools import cache

import orjson

from tracegrade_collector.common.principals import Forbidden, Narrowing
from tracegrade_collector.store.access.owners import holdings, not_of_others
from tracegrade_collector.store.engine.database import SQL_TOKEN, Database, literal
from tracegrade_collector.store.migrations.runner import MIGRATIONS, VIEWS, statements
from tracegrade_collector.store.schema import tables
from tracegrade_collector.store.schema.layout import Layout

_VIEW = re.compile(r"CREATE (?:OR REPLACE )?VIEW (?:IF NOT EXISTS )?(\w+)\s+AS\s(.*)", re.DOTALL)
_CLAUSES = {"SELECT", "WHERE", "PREWHERE", "GROUP", "ORDER", "LIMIT", "USING", "WINDOW", "HAVING", "UNION"}
_CLAUSES |= {"SETTINGS", "FORMAT"}
_WRITTEN_BY_TRACE = {table.name for table in (tables.VERDICTS, tables.REVIEWS, tables.ITEMS)}
_FILLED_BY_QUERY = ["INSERT", "INTO", tables.FRAMES.name]


@cache
def view_definitions() -> dict[str, str]:
    scripts = (statement for script in (*MIGRATIONS, VIEWS) for statement in statements(script, Layout(), ""))
    return {view[1]: view[2] for view in map(_VIEW.fullmatch, scripts) if view}


def row_conditions(narrowing: Narrowing) -> dict[str, str]:
    """For each table that a narrowed token may query, which of its rows there are."""
    named = {column: literal(value) for column, value in narrowing._asdict().items() if value}
    by_names = " AND ".join(f"{column} = {value}" for column, value in named.items())
    by_run = " AND ".join([by_names, *(f"NOT several_{column}s" for column in named)])
    own_runs = f"SELECT sipHash64(trace_id) FROM run_rows FINAL WHERE {by_run}"  # a set of hashes takes less memory

    def own(column: str) -> str:
        return f"sipHash64({column}) GLOBAL IN ({own_runs})"

    # A conversation can hold a turn that names no tenant, and one from the first release even another tenant's.
    by_turns = f"{by_names} AND arrayAll(each_turn -> {own('each_turn')}, trace_ids)"
    own_tasks = f"""sipHash64(trace_id) GLOBAL IN ({own_runs} AND session_id = ''
        UNION ALL SELECT sipHash64(trace_id) FROM task_rows FINAL WHERE {by_turns})"""
    # Late spans are not yet part of the run that says whose the trace is, so each span is looked at too.
    spans = f"{own('TraceId')} AND {not_of_others(narrowing, 'SpanAttributes')}"
    return {
        **{name: own(table.trace_column) for name, table in tables.TABLES.items() if table.trace_column},
        tables.RUNS.name: by_run,
        tables.TASKS.name: by_turns,
        tables.REVIEWS.name: by_turns,
        tables.FRAMES.name: own_tasks,
        tables.ITEMS.name: own_tasks,
        tables.SPANS.name: spans,
        "in_place_spans": spans,
        tables.LOGS.name: f"{own('TraceId')} AND {not_of_others(narrowing, 'LogAttributes')}",
        tables.EVALS.name: "0" if narrowing.tenant else by_names,
        tables.AUDIT.name: by_names,
        tables.TOKENS.name: by_names,
        tables.STATE.name: "0",
    }


class NarrowedDatabase(Database):
    """Raises Forbidden for a statement or a row that it cannot keep within the narrowing."""

    def __init__(self, whole: Database, narrowing: Narrowing) -> None:
        self._whole, self._narrowing = whole, narrowing
        self._conditions = row_conditions(narrowing)

    def execute(self, sql: str) -> bytes:
        start = sql.split(maxsplit=3)[:3]
        if start[0].lstrip("(") not in ("SELECT", "WITH") and start != _FILLED_BY_QUERY:
            raise Forbidden("a narrowed token cannot change the store in this way")
        return self._whole.execute(self._narrowed(_without_prewhere(sql)))

    def insert(self, table: str, data: bytes, fmt: str, settings: Mapping[str, str] | None = None) -> None:
        if fmt != "JSONEachRow" or table not in (*_WRITTEN_BY_TRACE, tables.EVALS.name):
            raise Forbidden(f"a narrowed token cannot write to {table}")
        rows = list(map(orjson.loads, data.split(b"\n")))
        if table in _WRITTEN_BY_TRACE:
            for trace_id, holding in holdings(self._whole, self._narrowing, {row["trace_id"] for row in rows}).items():
                if not holding.may_add:
                    raise Forbidden(f"the trace {trace_id} is not of {self._narrowing}")
        elif self._narrowing.tenant:
            raise Forbidden("an eval belongs to no tenant, so a tenant's token cannot post one")
        elif any(row["service"] != self._narrowing.service for row in rows):
            raise Forbidden(f"this token can post evals only of {self._narrowing}")
        self._whole.insert(table, data, fmt, settings)

    def _narrowed(self, sql: str) -> str:
        tokens = list(SQL_TOKEN.finditer(sql))
        words = [token.group() for token in tokens] + ["", "", ""]
        relations = {*view_definitions(), *self._conditions}
        subqueries = {word for at, word in enumerate(words) if words[at + 1 : at + 3] == ["AS", "("]} - relations
        pieces, done = [], 0
        in_from = [False]  # for each open bracket, whether a comma there would join a table
        for at, token in enumerate(tokens):
            word, before = words[at], words[at - 1].upper()
            joins = before == "JOIN" and words[at - 2].upper() != "ARRAY"
            is_source = before == "FROM" or joins or (before == "," and in_from[-1])
            if is_source and word in subqueries and words[at + 1] not in (".", "("):
                continue
            is_set = before == "IN" or (before == "(" and words[at - 2].upper() == "IN")
            if is_source and not _opens_query(words, at):
                final = words[at + 1].upper() == "FINAL"
                pieces += [sql[done : token.start()], self._rows_of(word, final)]
                done = tokens[at + final].end()
            elif is_set and (word.strip("`") in relations or words[at + 1] == "."):
                raise Forbidden(f"a narrowed token cannot read {word} without a SELECT")
            if word in ("(", "["):
                in_from.append(False)
            elif word in (")", "]"):
                in_from.pop()
            elif word.upper() in ("FROM", "JOIN") or word.upper() in _CLAUSES:
                in_from[-1] = word.upper() not in _CLAUSES and before != "ARRAY"
        return "".join([*pieces, sql[done:]])

    def _rows_of(self, name: str, final: bool) -> str:
        if name in self._conditions:
            return f"(SELECT * FROM {name}{' FINAL' * final} WHERE {self._conditions[name]})"
        if name in view_definitions():
            return f"({self._narrowed(view_definitions()[name])})"
        raise Forbidden(f"a narrowed token cannot read {name}")


def _opens_query(words: list[str], at: int) -> bool:
    while words[at] == "(":
        at += 1
    return words[at - 1] == "(" and words[at] in ("SELECT", "WITH")


def _without_prewhere(sql: str) -> str:
    """A subquery takes none, so `PREWHERE a WHERE b` becomes `WHERE (a) AND (b)`."""
    is_open = [False]  # for each bracket

    def rewritten(token: re.Match[str]) -> str:
        word = token.group()
        if word == "(":
            is_open.append(False)
        elif word == ")":
            return "))" if is_open.pop() else word
        elif word == "PREWHERE":
            is_open[-1] = True
            return "WHERE ("
        elif is_open[-1] and word in _CLAUSES:
            is_open[-1] = word == "WHERE"
            return ") AND (" if is_open[-1] else f") {word}"
        return word

    return SQL_TOKEN.sub(rewritten, sql) + ")" * is_open[0] if "PREWHERE" in sql else sql
