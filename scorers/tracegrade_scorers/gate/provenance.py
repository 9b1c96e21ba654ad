"""Where an eval came from: the state of the repository, and the command, with its secrets left out."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence

from tracegrade._shared.masking import Masker

_URL = re.compile(r"(?i)(https?://)(?:[^/\s]*@)?([^\s?#'\"]*)(\?[^\s#'\"]*)?(?:#[^\s'\"]*)?")
_SECRET_OPTION = re.compile(r"(?i)(--?[\w-]*(?:key|token|secret|password)\s+)[^\s-]\S*")
_NOT_REPEATED_FLAGS = ("--json", "--refresh", "--prune")
HIDDEN = "HIDDEN"


def git(*arguments: str) -> str | None:
    """None outside a repository."""
    try:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, capture_output=True, errors="replace", timeout=5, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def has_uncommitted_changes(suite: str) -> bool | None:
    """A tracked file differs from the commit, or the suite has a new file. What Tracegrade writes does not count."""
    ours = ("report.*", "junit.xml", "runs.jsonl.gz", "spans.jsonl.gz")
    changed = git("status", "--porcelain", "-uno", "--", ":/", *(f":(top,exclude,glob)**/{name}" for name in ours))
    if changed is None or changed:
        return None if changed is None else True
    folders = (f":(top,glob)**/{os.path.basename(suite)}/{folder}/**" for folder in ("unit", "scenarios"))
    return bool(git("ls-files", "--others", "--exclude-standard", "--", *folders))


def without_secrets(text: str) -> str:
    """A URL loses its user and password, and the values of its query."""

    def bare(url: re.Match[str]) -> str:
        names = (pair.partition("=") for pair in (url[3] or "?")[1:].split("&") if pair)
        query = "&".join(f"{name}={HIDDEN}" if equals else HIDDEN for name, equals, _ in names)
        return url[1] + url[2] + (f"?{query}" if query else "")

    return Masker().mask(_SECRET_OPTION.sub(rf"\1{HIDDEN}", _URL.sub(bare, text)))


def repeatable_command(arguments: Sequence[str]) -> list[str]:
    """The words of `tracegrade eval ARGUMENTS`, less those that store a report or rewrite cassettes."""
    words = list(_safe_words(arguments))
    variant = words[words.index("--variant") + 1] if "--variant" in words else ""  # one process of --matrix
    names = [name for name in re.findall(r"(?:^| )(\w+)=", variant) if name != "model" and name in os.environ]
    settings = [without_secrets(f"{name}={os.environ[name]}") for name in names]
    return [*(["env", *settings] if settings else []), "tracegrade", "eval", *words]


def _safe_words(arguments: Sequence[str]) -> Iterator[str]:
    words = (part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word]))
    for word in words:
        if word == "--url":
            next(words, None)
        elif word == "--header":
            yield from (word, f"{next(words, '').partition(':')[0].strip()}: {HIDDEN}")
        elif word not in _NOT_REPEATED_FLAGS:
            yield without_secrets(word)
