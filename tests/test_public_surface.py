"""Whatever is public has to keep working, so nothing joins or leaves it by accident.

After adding to it on purpose: python -m tests.test_public_surface
"""

import dataclasses
import inspect
import tempfile
from importlib.metadata import entry_points
from pathlib import Path

import typer

import tracegrade
import tracegrade_scorers
from tests.support.collector import serve

RECORDED = Path(__file__).with_name("public_surface.txt")
VIEWS = ("runs", "tasks", "steps", "task_steps", "scores", "evals", "skipped_traces", "otel_traces", "otel_logs")


def python_names():
    for package in (tracegrade, tracegrade_scorers):
        for name in package.__all__:
            value = getattr(package, name)
            if inspect.isclass(value):
                fields = (
                    {field.name for field in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else set()
                )
                members = sorted(fields | {member for member in vars(value) if not member.startswith("_")})
                yield f"class {package.__name__}.{name}: {' '.join(members)}".rstrip()
            else:
                bare = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
                yield f"def {package.__name__}.{name}{inspect.Signature(bare)}"


def command_flags():
    flags = {}
    for entry in entry_points(group="tracegrade.commands"):
        app = typer.Typer(add_completion=False)
        app.command()(entry.load())
        names = (name for parameter in typer.main.get_command(app).params for name in parameter.opts)
        flags[entry.name] = sorted(name for name in names if name.startswith("-"))
    return flags


def served_names(folder):
    with serve(folder) as collector:
        for path, methods in sorted(collector.get("/api/openapi.json")["paths"].items()):
            for method, operation in methods.items():
                query = sorted(each["name"] for each in operation.get("parameters", ()) if each["in"] == "query")
                yield f"{method.upper()} {path} {' '.join(query)}".rstrip()
        for view in VIEWS:
            yield f"view {view}: {' '.join(row[0] for row in collector.sql(f'DESCRIBE {view}'))}"


def surface(folder):
    commands = [f"tracegrade {name} {' '.join(flags)}".rstrip() for name, flags in sorted(command_flags().items())]
    return [*python_names(), *commands, *served_names(folder)]


def test_the_public_surface_is_the_recorded_one(tmp_path):
    assert surface(tmp_path) == RECORDED.read_text().splitlines()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        RECORDED.write_text("\n".join(surface(Path(scratch))) + "\n")
