"""Opens trace files of every kind."""

import gzip
import io
import re
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import zstandard
from rich.console import Console
from rich.progress import Progress

from tracegrade._shared.attribute_names import EVALUATION_EVENT
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.terminal import printable
from tracegrade._shared.text_files import encoding_of
from tracegrade_scorers.model.span import LogRecord, Span, Trace
from tracegrade_scorers.reading.files.conversion import Notice, Record
from tracegrade_scorers.reading.files.documents import UnknownFormat, records_of
from tracegrade_scorers.reading.files.inspect_archives import ZIP_MAGIC, InspectArchive
from tracegrade_scorers.reading.files.json_stream import JsonStream
from tracegrade_scorers.reading.files.protobuf import ZSTD_MAGIC, ProtobufStream
from tracegrade_scorers.reading.files.tables import CsvRows, trace_layout
from tracegrade_scorers.reading.traces import gather

STDIN = Path("-")
_HEAD_BYTES = 2**16
_PAST_ASCII = bytes(range(128, 256))
_BINARY = re.compile(r"[\x00-\x08\x0e-\x1a]")
_PRINTED_SPAN = re.compile(r'\{\r?\n    "name": .*\r?\n    "context": \{')
_SUFFIXES = {".pb", ".binpb", ".json", ".jsonl", ".ndjson", ".gz", ".zst", ".eval", ".csv"}


def read_traces(paths: Sequence[Path], progress: bool = False) -> Iterator[Trace]:
    """Whole traces from files read together. `-` is standard input; a folder stands for the trace files in it."""
    return _with_span_scores(_all_records([file for path in paths for file in _files(path)], set(paths), progress))


def _with_span_scores(records: Iterator[Span | LogRecord]) -> Iterator[Trace]:
    """A score that names only its span joins that span's trace. All records are read before the first trace comes."""
    by_span: dict[str, list[LogRecord]] = defaultdict(list)

    def placed() -> Iterator[Span | LogRecord]:
        for record in records:
            is_score = isinstance(record, LogRecord) and record.event_name == EVALUATION_EVENT
            if isinstance(record, LogRecord) and is_score and record.span_id and not record.trace_id:
                by_span[record.span_id].append(record)
            else:
                yield record

    for trace in gather(placed()):
        for span in trace.spans if by_span else ():
            trace.logs += [replace(score, trace_id=span.trace_id) for score in by_span.pop(span.span_id, ())]
        yield trace
    if by_span:
        _warn(f"the scores of {len(by_span):,} span(s) are left out, because those spans are in none of the files")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES and file.is_file())
    if not files:
        raise TracegradeError(f"{path}: no trace file in this folder ({', '.join(sorted(_SUFFIXES))})")
    return files


def _all_records(paths: list[Path], named: set[Path], progress: bool) -> Iterator[Span | LogRecord]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not (progress and console.is_terminal)) as bar:
        task = bar.add_task("Reading")
        for path in paths:
            name = "standard input" if path == STDIN else str(path)
            try:
                with ExitStack() as stack:
                    source = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
                    if path.is_file():
                        bar.reset(task)
                        source = bar.wrap_file(source, path.stat().st_size, task_id=task)
                    yield from _records(name, source, may_be_other=path not in named)
            except (gzip.BadGzipFile, EOFError, zlib.error, zstandard.ZstdError) as error:
                raise TracegradeError(f"{name}: the compressed data is damaged or cut short ({error})") from error
            except OSError as error:
                raise TracegradeError(f"{name}: {error.strerror or error}") from error


def _records(name: str, source: Any, may_be_other: bool) -> Iterator[Span | LogRecord]:
    head, source = _peek(source)
    if head.startswith(b"\x1f\x8b"):
        head, source = _peek(gzip.GzipFile(fileobj=source))
    elif head.startswith(ZSTD_MAGIC):
        head, source = _peek(zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True))
    records, place = _reader(name, head, source)
    examples: dict[str, str] = {}
    counts: Counter[str] = Counter()
    try:
        for record in records:
            may_be_other = False
            if isinstance(record, Notice):
                counts[record.kind] += 1
                examples.setdefault(record.kind, ", ".join(filter(None, (place(), record.example[:100]))))
            else:
                yield _checked(record)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        if not (may_be_other and isinstance(error, UnknownFormat)):
            raise TracegradeError(f"{name}, {place()}: {_cause(error)}") from error
        _warn(f"{name} is no trace file, and is left out")
    for kind, count in counts.items():
        _warn(f"{name} {kind} ({examples[kind]}{f', and {count - 1:,} more' if count > 1 else ''})")


def _reader(name: str, head: bytes, source: Any) -> tuple[Iterator[Record], Callable[[], str]]:
    """The file's records, and a function that says where the reading is."""
    if head.startswith(ZIP_MAGIC):
        archive = InspectArchive(source)
        return records_of(archive.documents()), lambda: archive.place
    if head.startswith(b"PAR1"):
        raise TracegradeError(f'{name}: Parquet is not read. Save the table with to_json(orient="records", lines=True)')
    # A full head may end in the middle of a character.
    encoding = encoding_of(head if len(head) < _HEAD_BYTES else head.rstrip(_PAST_ASCII))
    start = head.decode(encoding, "ignore")
    if _BINARY.search(start):
        binary = ProtobufStream(source)
        return binary.records(), lambda: f"byte {binary.offset}"
    printed = _PRINTED_SPAN.search(start) is not None
    text: CsvRows | JsonStream
    if not printed and (layout := trace_layout(start)):
        text = CsvRows(io.TextIOWrapper(source, encoding), layout)
    elif name.lower().endswith(".csv") and not (printed or start.lstrip().startswith(("{", "["))):
        return _other_table(), lambda: "line 1"
    else:
        text = JsonStream(io.TextIOWrapper(source, encoding), skip_prose=printed)
    return records_of(text.documents()), lambda: f"line {text.line}"


def _other_table() -> Iterator[Record]:
    yield from ()
    raise UnknownFormat("its columns are not those of an export from Langfuse, LangSmith, Phoenix or MLflow")


def _warn(text: str) -> None:
    print(f"tracegrade: {printable(text)}", file=sys.stderr)


def _cause(error: Exception) -> str:
    """The readers of other tools' formats do not check shapes, so their lookup errors are explained here."""
    if isinstance(error, UnicodeDecodeError):
        return f"text after this place is not valid {error.encoding}. Save the file as UTF-8."
    if isinstance(error, KeyError):
        return f"the field {error} is missing"
    if isinstance(error, RecursionError):
        return "nested too deeply"
    return str(error) if isinstance(error, ValueError) else f"a field has the wrong type ({error})"


def _checked(record: Span | LogRecord) -> Span | LogRecord:
    if isinstance(record, Span):
        ids = {
            "trace": (record.trace_id, 32),
            "span": (record.span_id, 16),
            "parent": (record.parent_id or "f" * 16, 16),
        }
        for kind, (value, digits) in ids.items():
            if len(value) != digits or (kind != "parent" and not value.strip("0")):
                raise ValueError(f"the span '{record.name[:60]}' has no valid {kind} id ({digits} hex digits)")
    return record


def _peek(source: Any) -> tuple[bytes, Any]:
    """The first bytes, and a stream that still has them. Pipes cannot seek, and `peek` may return too few."""
    head = b""
    while len(head) < _HEAD_BYTES and (chunk := source.read(_HEAD_BYTES - len(head))):
        head += chunk
    return head, io.BufferedReader(_Rejoined(head, source), _HEAD_BYTES)


class _Rejoined(io.RawIOBase):
    def __init__(self, head: bytes, rest: Any) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
