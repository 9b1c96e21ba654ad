"""Opens a release's files, and compares what it answered with what is answered today."""

import gzip
import json
import math
import shutil
import tarfile
from contextlib import contextmanager

from tests.compatibility.product import Workspace


def released_answers(release):
    return json.loads(gzip.decompress((release / "answers.json.gz").read_bytes()))


@contextmanager
def opened_store(release, folder, closed_at):
    """With no config, a minute after it was closed: a conversation takes new turns for only seven days."""
    with tarfile.open(release / "store.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    for name in ("agent.py", "traffic.py"):
        shutil.copy(release / "project" / name, folder)
    workspace = Workspace(folder, closed_at + 60)
    with workspace.serve() as collector:
        yield workspace, collector


def differences(released, today, place="", ignoring=()):
    """Objects may have gained fields. Everything else must be as it was, apart from the fields named in `ignoring`."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key not in today:
                yield f"{place}.{key} is gone"
            elif key not in ignoring:
                yield from differences(value, today[key], f"{place}.{key}", ignoring)
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today, strict=True)):
            yield from differences(*pair, f"{place}[{index}]", ignoring)
    elif not _same_value(released, today):
        yield f"{place} was {released!r:.300}, and is {today!r:.300}"


def _same_value(released, today):
    if {type(released), type(today)} <= {int, float}:
        return math.isclose(released, today, rel_tol=1e-12, abs_tol=1e-15)  # sums depend on the order of rows
    return type(released) is type(today) and released == today


def row_differences(released, today, place):
    """Rows come in any order."""
    keys = [key for key in _ROW_KEYS if key in released[0]]
    ordered = (sorted(rows, key=lambda row: [str(row.get(key)) for key in keys]) for rows in (released, today))
    return differences(*ordered, place)


_ROW_KEYS = ("id", "trace_id", "position", "level", "name", "TraceId", "SpanId", "EventName")
