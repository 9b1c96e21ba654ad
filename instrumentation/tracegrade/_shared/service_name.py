"""The service's name, for a program that gives none."""

import os
import re
import sys
from pathlib import Path

# Set under `tracegrade run`, for workers and reloaders, which start with no script of their own.
PARENT_VARIABLE = "TRACEGRADE_RUN_SERVICE"

_SERVERS = ("uvicorn", "gunicorn", "hypercorn", "daphne", "granian", "waitress-serve", "fastapi", "flask", "streamlit")
_APP = re.compile(r"([^\W\d]\w*)(?:\.\w+)*:[^\W\d][\w.]*(?:\(.*\))?|(?:.*[/\\])?(\w+)\.py")


def default_service() -> str | None:
    """The script's name or, where that is a web server, the name of the app that it serves."""
    started = sys.argv[0] if sys.argv else ""
    # Under `python -m`, argv does not name the module until it runs.
    script = Path(sys.orig_argv[-len(sys.argv)].partition(".")[0] if started == "-m" else started)
    name = script.parent.name if script.stem == "__main__" else script.stem
    if name in _SERVERS:
        apps = [app for app in map(_APP.fullmatch, sys.argv[1:]) if app]
        return (apps[0][1] or apps[0][2]) if apps else name
    return name if name[:1].isalnum() else os.environ.get(PARENT_VARIABLE) or None
