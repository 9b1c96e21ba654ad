"""Follows the tutorials as a newcomer does: in order, in one folder, with no API key.

A tutorial saves a file with "Save this as `NAME`:", edits one with "Make this change in `NAME`:" and a diff, and runs
the commands in its `console` blocks. Each must print what the page shows, where a line of `...` stands for any lines.
"""

import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.captures import REPOSITORY
from tests.support.collector import embedded_only, serve
from tests.support.command import TRACEGRADE

STEP = re.compile(
    r"(?:(?:Save this as|Make this change in) `(?P<file>[^`]+)`:\n\n)?^```(?P<language>\w+)\n(?P<code>.*?)^```",
    re.MULTILINE | re.DOTALL,
)
TRACE_ID = re.compile(r"\b[0-9a-f]{32}\b")
# Ports are picked freely here, and reliability depends on how steady the durations were.
VARYING = re.compile(r"(?<=127\.0\.0\.1:)\d+|(?<=minReliability )\S+%")


def comparable(text):
    """Also without regard to where the terminal's width makes a line wrap."""
    return VARYING.sub("N", TRACE_ID.sub("ID", " ".join(text.split())))


def is_shown_by(shown, printed):
    parts = [re.escape(comparable(part)) for part in re.split(r"^\.\.\.$", shown, flags=re.MULTILINE)]
    return re.fullmatch(".*".join(parts), comparable(printed))


class Reader:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.collector = None
        self.own_ids = {}  # the page's trace ids, and those of the same runs here
        self.unseen_exit_code = 0
        self.commands = []
        self.environment = dict(os.environ)
        self.environment["PATH"] = f"{Path(TRACEGRADE).parent}{os.pathsep}{os.environ['PATH']}"

    def follow(self, text):
        for step in STEP.finditer(text):
            if step["language"] == "console":
                for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", step["code"], re.MULTILINE):
                    self.check(command, shown)
                assert self.unseen_exit_code == 0, f"the page does not say that this fails: {self.commands[-1]}"
            elif step["language"] == "diff":
                self.edit(self.folder / step["file"], step["code"])
            elif step["file"]:
                (self.folder / step["file"]).write_text(step["code"], "utf-8")

    def edit(self, path, diff):
        old, new = ("".join(re.findall(rf"^[ {sign}](.*\n)", diff, re.MULTILINE)) for sign in "-+")
        text = path.read_text("utf-8")
        assert text.count(old) == 1, f"{path.name} does not have: {old}"
        path.write_text(text.replace(old, new), "utf-8")

    def check(self, command, shown):
        printed = self.run(TRACE_ID.sub(lambda found: self.own_ids[found[0]], command))
        assert is_shown_by(shown, printed), f"$ {command}\n{printed}\nThe page shows:\n{shown}"
        # Output that the page leaves out may name more runs.
        self.own_ids.update(zip(TRACE_ID.findall(shown), TRACE_ID.findall(printed), strict=False))
        self.commands.append(command)

    def run(self, command):
        exit_code, self.unseen_exit_code = self.unseen_exit_code, 0
        if command == "echo $?":
            return str(exit_code)
        assert exit_code == 0, f"the page does not say that this fails: {self.commands[-1]}"
        if command == "tracegrade serve":
            self.collector = self.stack.enter_context(serve(self.folder, "--data", "tracegrade-data"))
            self.environment |= dict.fromkeys(("TRACEGRADE_URL", "OTEL_EXPORTER_OTLP_ENDPOINT"), self.collector.url)
            return self.collector.log.read_text()
        if self.collector:
            self.collector.wait_until_scored()
        result = subprocess.run(
            command,
            shell=True,
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self.unseen_exit_code = result.returncode
        return result.stdout


@embedded_only
@pytest.mark.slow
def test_the_tutorials_do_what_they_say(tmp_path):
    docs = REPOSITORY / "docs"
    tutorials = [docs / page for page in re.findall(r"\((tutorials/.*?)\)", (docs / "README.md").read_text("utf-8"))]
    assert sorted(tutorials) == sorted((docs / "tutorials").iterdir())
    texts = [path.read_text("utf-8") for path in tutorials]
    with ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        for text in texts:
            reader.follow(text)
    assert reader.commands == re.findall(r"^\$ (.*)", "".join(texts), re.MULTILINE)


def test_other_output_than_the_page_shows_is_noticed():
    assert is_shown_by("Gates\n...\nPASSED\n", "Gates\n  pass  minAccuracy\nPASSED\n")
    assert not is_shown_by("Gates\n...\nPASSED\n", "Gates\n  FAIL  minAccuracy\nBLOCKED\n")
    assert not is_shown_by("PASSED\n", "A warning\nPASSED\n")
