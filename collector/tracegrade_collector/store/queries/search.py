"""The runs that have a phrase: anywhere in their `search_rows`, or for those that have none, in their previews."""

import re
from typing import NamedTuple

from tracegrade._shared.formatting import counted
from tracegrade_collector.store.engine.database import Database, literal
from tracegrade_collector.store.results.rows import PREVIEW
from tracegrade_collector.store.results.search_rows import LONGEST_TEXT, searchable

_PREVIEWS = """arrayStringConcat(arrayConcat(
    [trace_id, ifNull(input, ''), ifNull(output, ''), ifNull(error, ''), session_id, user, tenant, agent],
    path, mapValues(metadata)), '\\0')"""
_JSON_SPACE = re.compile(r'(?<=":) |(?<=[{\[]) | (?=[}\]])|(?<=,) (?=["{\[\d-])')
ID = "cityHash64(trace_id)"  # a set of these is a fraction of the size of one of ids


class Period(NamedTuple):
    since_ms: int | None
    until_ms: int | None

    def condition(self) -> str:
        """To the second, and never too narrow."""
        first, last = (self.since_ms or 0) // 1000, 2**32 if self.until_ms is None else self.until_ms // 1000 + 1
        bounds = [f"started_at >= toDateTime({min(first, 2**32 - 1)}, 'UTC')"] if first > 10**8 else []
        bounds += [f"started_at <= toDateTime({max(last, 10**9)}, 'UTC')"] if last < 2**32 else []
        return " AND ".join(bounds) or "1"


class SearchGaps(NamedTuple):
    """What a search could not look at."""

    previews_only: int
    cut: int
    unscored: int

    def note(self) -> str | None:
        sentences = (
            f"In {counted(self.previews_only, 'run')}, only the names and at most the first {PREVIEW} characters of"
            " the request, the answer and the error were searched. Whole texts expire with the spans, and runs from"
            " an earlier version get theirs from `tracegrade rescore`.",
            f"In {counted(self.cut, 'run')}, only {LONGEST_TEXT:,} characters were searched.",
            f"The search left out {counted(self.unscored, 'trace')} that sampling passed over or scoring set aside.",
        )
        return " ".join(sentence for sentence, count in zip(sentences, self, strict=True) if count) or None


def having_phrase(phrase: str, period: Period, in_previews: bool = True) -> str:
    """A query for the `ID` of each match. An earlier scoring's text may match too, until a merge drops it."""
    wanted = searchable(phrase)
    spellings = dict.fromkeys([wanted, _JSON_SPACE.sub("", wanted) if '"' in wanted else wanted])
    patterns = (literal("%" + re.sub(r"[\\%_]", r"\\\g<0>", spelling) + "%") for spelling in spellings)
    conditions = [" OR ".join(f"text LIKE {pattern}" for pattern in patterns)]
    if re.fullmatch("[0-9a-f]{1,32}", wanted):  # apart, or the index could not be used
        conditions.append(f"position(trace_id, {literal(wanted)}) > 0")
    within = period.condition()
    queries = [f"SELECT {ID} FROM search_rows WHERE {within} AND ({condition})" for condition in conditions]
    if in_previews:
        pattern = "(?i)" + r"[\s\p{Z}]+".join(re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", word) for word in phrase.split())
        queries.append(
            f"""SELECT {ID} FROM run_rows WHERE {within} AND outcome = 'run' AND {_without_text(within)}
            AND match({_PREVIEWS}, {literal(pattern)})"""
        )
    return " UNION ALL ".join(queries)


def search_gaps(database: Database, runs: str, traces: str, period: Period) -> SearchGaps:
    """Among the rows of `run_rows` that meet these conditions: one for runs, and one for traces that gave none."""
    within = period.condition()
    conditions = (
        f"outcome = 'run' AND {runs} AND {_without_text(within)}",
        f"outcome = 'run' AND {runs} AND {ID} GLOBAL IN (SELECT {ID} FROM search_rows WHERE {within} AND is_cut)",
        f"outcome IN ('sampled_out', 'set_aside') AND {traces}",
    )
    # Apart, since a cluster cannot take a subquery inside `countIf`.
    counts = (f"(SELECT count() FROM run_rows FINAL WHERE {within} AND {condition})" for condition in conditions)
    return SearchGaps(*database.rows(f"SELECT {', '.join(counts)}")[0])


def _without_text(within: str) -> str:
    return f"{ID} GLOBAL NOT IN (SELECT {ID} FROM search_rows WHERE {within})"
