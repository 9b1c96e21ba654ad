"""Each peer in a virtual environment of its own, made on first use, with its telemetry off."""

import os
import subprocess
import sys
from pathlib import Path

HOME = Path(__file__).parents[1] / ".venv-peers"
REQUIREMENTS = {
    "mlflow": ["mlflow~=3.18.0"],
    "phoenix": [
        "arize-phoenix==20.26.1",
        "opentelemetry-sdk==1.44.0",
        "opentelemetry-exporter-otlp==1.44.0",
        "opentelemetry-instrumentation>=0.60b0",
    ],
    "openllmetry": ["traceloop-sdk", "httpx"],
    "openinference": ["openinference-instrumentation", "opentelemetry-sdk"],
    "langfuse": ["langfuse"],
    "agentevals": ["agentevals"],
    "pydantic-evals": ["pydantic-evals", "opentelemetry-sdk"],
}
QUIET = {
    "DO_NOT_TRACK": "true",
    "LANGSMITH_TRACING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "TRACELOOP_TELEMETRY": "false",
}


def python_of(name: str) -> str:
    """Any other name is ours."""
    if name not in REQUIREMENTS:
        return sys.executable
    python, done = HOME / name / "bin" / "python", HOME / name / "installed"
    if not done.exists():
        print(f"installing {name} into {HOME / name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", HOME / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[name]], check=True)
        done.touch()
    return str(python)


def environment(**more: str) -> dict[str, str]:
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("OTEL_", "TRACEGRADE_"))}
    return {**inherited, **QUIET, **more}


def probe(name: str, script: str, *arguments: object) -> str:
    """What one of the scripts in `probes/` prints in that environment."""
    command = [python_of(name), Path(__file__).with_name("probes") / script, name, *map(str, arguments)]
    return subprocess.run(command, env=environment(), check=True, stdout=subprocess.PIPE, text=True).stdout
