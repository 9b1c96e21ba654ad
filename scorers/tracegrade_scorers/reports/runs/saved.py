"""The two files of an eval's runs: their spans as OTLP/JSON, and their transcripts. Each run is a line."""

import gzip
import json
import os
import threading
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson
from pydantic import TypeAdapter, ValidationError

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.reports.runs.transcript import Transcript
from tracegrade_scorers.suite.documents import faults_of

SPANS_FILE = "spans.jsonl.gz"
RUNS_FILE = "runs.jsonl.gz"
_TRANSCRIPT = TypeAdapter(Transcript)


class LineWriter:
    """Any thread may write. The file replaces that of an earlier eval only on `commit`."""

    def __init__(self, path: Path) -> None:
        self.path, self.draft = path, path.with_name(f".{path.name}.{os.getpid()}")
        self._lock = threading.Lock()
        with self._reporting_faults():
            self._file = gzip.GzipFile(self.draft, "wb", compresslevel=3)

    def write(self, document: object) -> None:
        try:
            line = orjson.dumps(document)
        except TypeError:  # a lone surrogate
            line = json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        with self._lock, self._reporting_faults():
            if not self._file.closed:  # a run may outlast an eval that was interrupted
                self._file.write(line + b"\n")

    def commit(self) -> None:
        with self._lock, self._reporting_faults():
            self._file.close()
            self.draft.replace(self.path)

    def discard(self) -> None:
        with self._lock, suppress(OSError):
            self.draft.unlink(missing_ok=True)
            self._file.close()

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TracegradeError(f"{self.path}: cannot be written ({error.strerror})") from None


def lines_of(path: Path) -> Iterator[bytes]:
    """Empty if there is no such file, as beside the report of an earlier release."""
    try:
        with gzip.open(path) as file:
            yield from (line for line in file if line.strip())
    except (FileNotFoundError, NotADirectoryError):
        return
    except (OSError, EOFError, zlib.error) as error:
        raise TracegradeError(f"{path}: cannot be read ({error})") from None


def saved_runs(folder: Path) -> Iterator[Transcript]:
    for number, line in enumerate(lines_of(folder / RUNS_FILE), 1):
        try:
            yield _TRANSCRIPT.validate_json(line)
        except ValidationError as error:
            cause = next(faults_of(error, ""))
            raise TracegradeError(f"{folder / RUNS_FILE}, line {number}: not a run of an eval ({cause})") from None


def runs_with_ids(folder: Path, trace_ids: Collection[str]) -> dict[str, Transcript]:
    return {run["trace_id"]: run for run in (saved_runs(folder) if trace_ids else ()) if run["trace_id"] in trace_ids}


def add_runs(folder: Path, runs: Iterable[Transcript]) -> None:
    try:
        with gzip.open(folder / RUNS_FILE, "ab") as file:
            file.writelines(orjson.dumps(run) + b"\n" for run in runs)
    except OSError as error:
        raise TracegradeError(f"{folder / RUNS_FILE}: cannot be written ({error.strerror})") from None
