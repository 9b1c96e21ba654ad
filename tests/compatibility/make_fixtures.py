"""Has a release write the files that every later version must open.

To pin a release, check it out and install it in an environment of its own. Copy the newest `releases/*/project` to
`releases/NAME/project`, and add the config keys and suite keys that are new. Then, from this repository's root:

    CHECKOUT/.venv/bin/python -m tests.compatibility.make_fixtures NAME CHECKOUT

Commit the folder, and never change it afterwards. The tests find it by themselves.
"""

import gzip
import json
import shutil
import sys
import tarfile
import tempfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import zstandard

from tests.compatibility.contents import fill, post_report, questions, trace_of, view_rows
from tests.compatibility.product import EVAL, HERE, project
from tests.compatibility.released import opened_store
from tests.test_public_surface import surface

# Longer ago than any default retention, so that the tests show at once if rows expire.
WRITTEN_AT = datetime(2025, 3, 3, 10, tzinfo=UTC).timestamp()


def write_files(release, folder):
    """Returns the time at which the store was closed."""
    promoted = Path("golden/scenarios/promoted.json")
    (release / "project" / promoted).unlink(missing_ok=True)
    with project(release, folder, WRITTEN_AT) as workspace:
        with workspace.serve("--suite", "golden") as collector:
            fill(workspace, collector)
            url = ("--url", collector.url)
            workspace.run("promote", trace_of(collector, "Find Niebla"), "--suite", "golden", "--id", "promoted", *url)
            shutil.copy(folder / promoted, release / "project" / promoted)
            post_report(collector, json.loads(workspace.run(*EVAL)))
            shutil.copy(folder / "tracegrade-report/report.json", release)
            runs = collector.rows("SELECT trace_id FROM runs WHERE service = 'library'")
            traces = [json.dumps(collector.json(f"/api/traces/{run['trace_id']}")) + "\n" for run in runs]
            (release / "traces.jsonl.gz").write_bytes(gzip.compress("".join(traces).encode(), mtime=0))
            workspace.run("backup", release / "backup.zip", *url)
        for name, flags in (("runs", ()), ("tasks", ("--tasks",))):
            records = workspace.run("score", release / "traces.jsonl.gz", "--json", *flags)
            (release / f"{name}.jsonl").write_text(records, encoding="utf-8")
        with tarfile.open(release / "store.tar.xz", "w:xz") as archive:
            archive.add(folder / "data", "data", filter=_without_owner)
        return workspace.now()


def _without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def write_answers(release, folder, closed_at):
    with opened_store(release, folder, closed_at) as (_, collector):
        views = view_rows(collector)
        assert all(views.values()), "every view needs rows"
        api = {path: collector.json(path) for path in questions(collector, closed_at)}
    answers = json.dumps({"closed_at": closed_at, "views": views, "api": api}, indent=1)
    (release / "answers.json.gz").write_bytes(gzip.compress(answers.encode(), mtime=0))


def unpacked_contents(release):
    with tarfile.open(release / "store.tar.xz") as store:
        for member in store:
            yield member.name, store.extractfile(member).read() if member.isfile() else member.linkname.encode()
    with zipfile.ZipFile(release / "backup.zip") as backup:
        for name in backup.namelist():
            yield name, zstandard.decompress(backup.read(name)) if name.endswith(".zst") else backup.read(name)
    for path in filter(Path.is_file, release.rglob("*")):
        yield path.name, gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def main(name, checkout):
    release, checkout = HERE / "releases" / name, Path(checkout).resolve()
    assert Path(sys.prefix).resolve().is_relative_to(checkout), "run this with the Python of the release's checkout"
    with tempfile.TemporaryDirectory() as scratch:
        closed_at = write_files(release, Path(scratch, "writing"))
        write_answers(release, Path(scratch, "reading"), closed_at)
        lines = surface(Path(scratch, "surface"), checkout)
        (release / "public_surface.txt").write_text("\n".join(lines) + "\n")
    for file, contents in unpacked_contents(release):
        for path in (scratch, checkout, HERE, f"{Path.home()}/"):
            assert str(path).encode() not in contents, f"{file} holds the path {path}"


if __name__ == "__main__":
    main(*sys.argv[1:])
