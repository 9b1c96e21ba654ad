"""The JSON Schemas of suite files. `python -m tracegrade_scorers.suite.schemas DIR` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tracegrade_scorers.suite.model import Case, Scenario, Stubs, Thresholds

_FILES: dict[str, Any] = {
    "cases": Case | list[Case],
    "scenarios": Scenario | list[Scenario],
    "thresholds": Thresholds,
    "tools": Stubs,
}


def schemas() -> dict[str, dict[str, Any]]:
    return {f"{name}.schema.json": _schema(shape) for name, shape in _FILES.items()}


def _schema(shape: Any) -> dict[str, Any]:
    schema = TypeAdapter(shape).json_schema()
    for part in (schema, *schema.get("$defs", {}).values()):
        for member in part.get("properties", {}).values():
            member.pop("title", None)
        if part.get("title") in ("Case", "Scenario", "Thresholds"):
            part["properties"]["$schema"] = {"type": "string"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


if __name__ == "__main__":
    for file_name, contents in schemas().items():
        Path(sys.argv[1], file_name).write_text(json.dumps(contents, indent=2) + "\n", encoding="utf-8")
