"""Which traces share a model call or a session."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from hashlib import blake2b
from typing import Literal, NamedTuple

import orjson

from tracegrade_collector.store.engine.database import Database, literals, time_text

LinkKind = Literal["call", "lone_call", "lone_reply", "task", "sampled_turn", "kept_turn"]


class TraceLink(NamedTuple):
    kind: LinkKind
    key: int
    trace_id: str
    first_arrived: int
    task_at: int = 0  # the key time of the task's row


def link_key(*parts: str) -> int:
    return int.from_bytes(blake2b("\0".join(parts).encode(errors="replace"), digest_size=8).digest())


def call_key(key: str) -> int:
    """Of a `Run.call_keys` entry. The high bits come from the response id alone, so that it can be looked up too."""
    return response_keys(key).start | link_key(key) & 0xFFFF if "/" in key else link_key(key)


def response_keys(response_id: str) -> range:
    start = link_key(response_id.partition("/")[0]) & ~0xFFFF
    return range(start, start + 0x10000)


def add_links(database: Database, links: Iterable[TraceLink]) -> None:
    rows = ((kind, key, trace, time_text(first * 10**6), task_at) for kind, key, trace, first, task_at in links)
    database.insert_lines("trace_links", map(orjson.dumps, rows), "JSONCompactEachRow")


def find_links(
    database: Database, kinds: list[LinkKind], keys: Collection[int], each: int = 0
) -> dict[int, list[TraceLink]]:
    """By key; with `each`, at most so many of each."""
    found: dict[int, list[TraceLink]] = defaultdict(list)
    if keys:
        for row in database.rows(
            f"""SELECT DISTINCT kind, key, trace_id, toUnixTimestamp64Milli(first_arrived_at), task_at FROM trace_links
            WHERE kind IN {literals(kinds)} AND key IN {literals(keys)} {f"LIMIT {each} BY key" if each else ""}"""
        ):
            link = TraceLink(*row)
            found[link.key].append(link)
    return found


def traces_of_responses(database: Database, response_ids: Collection[str]) -> dict[str, str]:
    """The trace that made each call, rather than a duplicate of it."""
    starts = {response_keys(response_id).start: response_id for response_id in response_ids}
    ranges = " OR ".join(f"key BETWEEN {start} AND {start + 0xFFFF}" for start in starts) or "0"
    rows = database.rows(
        f"""SELECT key - key % 65536 AS start, argMin(trace_id, (kind, trace_id)) FROM trace_links
        WHERE kind IN ('call', 'lone_call') AND ({ranges}) GROUP BY start"""
    )
    return {starts[start % 2**64]: trace_id for start, trace_id in rows}
