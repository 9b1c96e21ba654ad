"""Score an agent's runs, replay its golden suite and gate its deploys."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracegrade._shared.errors import TracegradeError
    from tracegrade_scorers.checks.custom import RunView, scorer
    from tracegrade_scorers.gate.report import Report
    from tracegrade_scorers.model.score import Score
    from tracegrade_scorers.replay.evaluate import evaluate

__all__ = ["Report", "RunView", "Score", "TracegradeError", "evaluate", "scorer"]

# Loaded on first use: every command and every pytest run imports this package.
_HOMES = {
    "Report": ".gate.report",
    "RunView": ".checks.custom",
    "Score": ".model.score",
    "TracegradeError": "tracegrade._shared.errors",
    "evaluate": ".replay.evaluate",
    "scorer": ".checks.custom",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
