"""Python imports this as it starts, when `tracegrade run` or a replay has put this folder on its path."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def _run_the_one_we_hide() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


def _instrument() -> None:
    try:
        import tracegrade
        from tracegrade._api import named_functions
        from tracegrade._shared.service_name import PARENT_VARIABLE, default_service
        from tracegrade._shared.startup import STARTUP_VARIABLE

        if os.environ.get(STARTUP_VARIABLE) == "functions":
            return named_functions.install()
        os.environ[PARENT_VARIABLE] = default_service() or ""
        tracegrade.init(endpoint=os.environ.get("TRACEGRADE_RUN_ENDPOINT"))
    except Exception as error:
        print(f"tracegrade: {sys.executable} runs without tracing: {error}", file=sys.stderr)


_run_the_one_we_hide()
_instrument()
