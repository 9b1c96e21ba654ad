"""The text by which a run is found: its names, and what was said in it. Resent history belongs to earlier runs."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import orjson

from tracegrade_collector.store.engine.database import Database, time_text
from tracegrade_scorers.model.run import EARLIEST_REAL_NS, Action, ModelCall, Run
from tracegrade_scorers.text import fold, leaf_texts

LONGEST_TEXT = 2_000_000  # characters of one run
BETWEEN = "\0"  # two texts, so that no phrase runs from one into the next

# What keyboards type in another way, or not at all: the marks are Hebrew and Arabic vowels, and invisible ones.
_TYPED = {
    **dict.fromkeys("\u2018\u2019\u201a\u02bc", "'"),
    **dict.fromkeys("\u201c\u201d\u201e", '"'),
    **dict.fromkeys("\u2010\u2012\u2013\u2014\u2212", "-"),
    **dict(zip("\u0131łøđ", "ilod", strict=True)),
}
_UNTYPED = re.compile(f"[{''.join(_TYPED)}\u05b0-\u05bd\u064b-\u0652\u00ad\u200b-\u200f\ufe0f\ufeff]")
# Thai, Chinese and Japanese put no space between words, so a line break there stands for none.
_UNSPACED = "[\u0e00-\u0e7f\u3001-\u30ff\u3400-\u9fff]"
_NEEDLESS_SPACE = re.compile(f" (?<={_UNSPACED} )(?={_UNSPACED})")
_JSON_ESCAPE = re.compile(r'\\([nrt"\\])')


def searchable(text: str) -> str:
    """Both the stored text and the phrase that is looked for take this form."""
    text = fold(text)
    if text.isascii():
        return text
    text = _UNTYPED.sub(lambda found: _TYPED.get(found[0], ""), text)
    return unicodedata.normalize("NFC", _NEEDLESS_SPACE.sub("", text)).encode(errors="replace").decode()


def add_search_lines(database: Database, lines: Iterable[bytes]) -> None:
    database.insert_lines("search_rows", lines, "JSONCompactEachRow")


def search_line(run: Run, first_arrived: int) -> bytes:
    texts = _texts(run)
    text = BETWEEN.join(texts)
    if is_cut := len(text) > LONGEST_TEXT:
        text = BETWEEN.join(sorted(texts, key=len))[:LONGEST_TEXT]  # one huge text must not crowd out the others
    arrived_ns = first_arrived * 10**6
    started = min((run.start_ns if run.start_ns >= EARLIEST_REAL_NS else arrived_ns) // 10**9, 2**32 - 1)
    names = run.service or "", run.tenant or ""
    return orjson.dumps((time_text(arrived_ns), run.trace_id, started, *names, is_cut, searchable(text)))


def _texts(run: Run) -> list[str]:
    """Each once. The trace's id is not among them, as it has a column."""
    texts = [run.session_id, run.user, run.tenant, run.agent, *run.metadata.values(), run.input, run.output, run.error]
    for step in run.steps:
        if isinstance(step, Action):
            texts += step.tool, _arguments_text(step.arguments), step.error, step.result if step.ok is False else None
        elif isinstance(step, ModelCall):
            texts += step.text, step.error
        else:
            texts.append(step.text)
    return [text for text in dict.fromkeys([*texts, *run.error_texts]) if text]


def _arguments_text(arguments: object) -> str | None:
    """Compact JSON, but with its strings as a person reads them."""
    if arguments is None:
        return None
    try:
        text = orjson.dumps(arguments).decode()
    except TypeError:  # too deep, or a number too large, for JSON
        with suppress(RecursionError):
            return " ".join(leaf_texts(arguments))
        return None
    return _JSON_ESCAPE.sub(lambda found: " " if found[1] in "nrt" else found[1], text) if "\\" in text else text
