"""The variables that make a new Python process run our `sitecustomize` before its own code."""

import os
from pathlib import Path

STARTUP_VARIABLE = "TRACEGRADE_STARTUP"


def startup_variables(*, functions_only: bool = False) -> dict[str, str]:
    """It then starts tracing, or only wraps the functions that the config names as tools."""
    folder = str(Path(__file__).parents[1] / "_startup")
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")])),
        STARTUP_VARIABLE: "functions" if functions_only else "tracing",
    }
