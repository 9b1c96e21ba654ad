"""Runs the contract test for frameworks, each in an environment of its own, and writes the table in the manual.

    python -m tests.frameworks.run [--check] [NAME...]

The newest release of each is installed. `--check` installs the versions in the table instead, and leaves it as it is.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from uv import find_uv_bin

from tests.frameworks.environments import ENVIRONMENTS
from tracegrade._adapters.frameworks.table import FRAMEWORKS

ROOT = Path(__file__).parents[2]
UV = find_uv_bin()  # here, because it is not safe in threads
PAGE = ROOT / "docs/what-has-been-run.md"
HEADING = "| Framework | Version | Contract tests | With another instrumentor on |\n|---|---|---|---|\n"
TEST_TOOLS = ("pytest", "pytest-timeout", "opentelemetry-exporter-otlp-proto-common")


def install(name, pins):
    environment, folder = ENVIRONMENTS[name], ROOT / ".venv-frameworks" / name
    python = folder / "bin/python"
    wanted = [*environment.packages.split(), environment.instrumentor, *pins, *TEST_TOOLS, "--editable", ROOT]
    for command in (
        ["venv", "--allow-existing", "--python", sys.executable, folder],
        ["pip", "install", "--upgrade", "--python", python, *wanted],
    ):
        subprocess.run([UV, "--quiet", *command], check=True, env={"UV_NATIVE_TLS": "1", **os.environ})
    return python


def version(python, distribution):
    program = f"import importlib.metadata; print(importlib.metadata.version({distribution!r}))"
    return subprocess.run([python, "-c", program], check=True, capture_output=True, text=True).stdout.strip()


def contract(name, python, with_instrumentor):
    """How many tests passed, and how many were run."""
    results = python.parents[1] / "results.xml"
    results.unlink(missing_ok=True)
    chosen = {"TRACEGRADE_TEST_FRAMEWORK": name, "TRACEGRADE_TEST_INSTRUMENTOR": "1" if with_instrumentor else ""}
    options = ["--confcutdir=tests/frameworks", f"--junitxml={results}", "--quiet", "--tb=short", "--show-capture=no"]
    command = [
        python,
        "-m",
        "pytest",
        *options,
        "--disable-warnings",
        "-p",
        "no:cacheprovider",
        "tests/frameworks/test_contract.py",
    ]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | chosen, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout, done.stderr, flush=True)
    cases = [case for case in ElementTree.parse(results).iter("testcase") if case.find("skipped") is None]
    return sum(case.find("failure") is None and case.find("error") is None for case in cases), len(cases)


def check(name, as_recorded):
    """Its rows of the table by title, and whether all passed."""
    environment = ENVIRONMENTS[name]
    recorded = "".join(row for title, row in read_table()[1].items() if as_recorded and title in environment.covers)
    try:
        python = install(name, [f"{each}=={number}" for each, number in re.findall(r"`(\S+)` (\S+)", recorded)])
    except subprocess.CalledProcessError:
        print(f"{name} could not be installed", flush=True)
        return {}, False
    alone, doubled = contract(name, python, False), contract(name, python, True)
    other = f"`{environment.instrumentor}` {version(python, environment.instrumentor)}"
    outcome = "{} of {} pass | {} of {} pass, with {}".format(*alone, *doubled, other)
    rows = {
        each.title: f"| {each.title} | `{each.distribution}` {version(python, each.distribution)} | {outcome} |\n"
        for each in FRAMEWORKS
        if each.title in environment.covers
    }
    print(*rows.values(), sep="", end="", flush=True)
    return rows, all(0 < passed == total for passed, total in (alone, doubled))


def read_table():
    """The page before the table's rows, the rows by title, and the rest of the page."""
    before, heading, rest = PAGE.read_text().partition(HEADING)
    if not heading:
        sys.exit(f"{PAGE} has no table that begins with\n{HEADING}")
    table = re.match(r"(?:\|.*\n)*", rest)[0]
    rows = {row.split("|")[1].strip(): row for row in table.splitlines(keepends=True)}
    return before + heading, rows, rest[len(table) :]


def write_table(new_rows):
    before, rows, after = read_table()
    rows |= new_rows
    PAGE.write_text(before + "".join(rows.get(each.title, "") for each in FRAMEWORKS) + after)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"one of {', '.join(ENVIRONMENTS)}; by default, all")
    parser.add_argument("--check", action="store_true", help="test the versions in the table, and do not write it")
    parser.add_argument("--jobs", type=int, default=2, help="how many frameworks to test at once")
    options = parser.parse_args()
    if unknown := set(options.names) - set(ENVIRONMENTS):
        parser.error(f"there is no framework called {', '.join(sorted(unknown))}")
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda name: check(name, options.check), options.names or ENVIRONMENTS))
    if not options.check:
        write_table({title: row for rows, _ in results for title, row in rows.items()})
    return 0 if all(passed for _, passed in results) else 1


if __name__ == "__main__":
    sys.exit(main())
