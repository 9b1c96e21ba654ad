"""Real captures and data sets. They are not part of the repository, so tests that need them skip without them."""

import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
CAPTURES = Path(os.environ.get("TRACEGRADE_TEST_CAPTURES", REPOSITORY.parent / "shared"))


def capture(relative):
    path = CAPTURES / relative
    if not path.exists():
        pytest.skip(f"the real capture {relative} is absent (set TRACEGRADE_TEST_CAPTURES)")
    return path


def dialect_names():
    return sorted(path.parent.name for path in CAPTURES.glob("dialects/*/truth.json")) or ["pydantic_ai"]
