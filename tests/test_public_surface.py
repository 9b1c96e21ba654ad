"""Whatever is public has to keep working, so nothing joins it by accident, and nothing that was released leaves it.

After adding to it on purpose: python -m tests.test_public_surface

JSON fields are those that the product gives for the project in tests/compatibility. Each line names one object.
"""

import ast
import dataclasses
import inspect
import json
import re
import tempfile
import typing
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import Mock

import pytest
import typer

import tracegrade
import tracegrade_collector
import tracegrade_scorers
from tests.compatibility.contents import fill, post_report, questions, trace_of
from tests.compatibility.product import EVAL, FIRST_RELEASE, LATER_VIEWS, RELEASES, VIEWS, json_lines, project
from tracegrade_scorers.config.model import Config

RECORDED = Path(__file__).with_name("public_surface.txt")
REPOSITORY = Path(__file__).parents[1]
# In these objects the keys are the user's own names or numbers, and no fields.
KEYED_BY_DATA = re.compile(
    r"\.(metadata|\w*scores|scorer_versions|by_(tag|model|expected_steps)|pass_(hat|at)_k\w*|tools|attributes)$"
    r"|^\.(resource|in_task|reviewed)$"
)
USER_DATA = {"arguments", "result"}
VARIABLE = re.compile(r"(TRACEGRADE|OTEL|GITHUB|CI|OPENAI|ANTHROPIC)(_[A-Z0-9]+)+")
PRIVATE_VARIABLES = "TRACEGRADE_RUN_"  # from `tracegrade run` to the process that it starts


def line(owner, members):
    return f"{owner}: {' '.join(sorted(set(members)))}".rstrip()


def signature_line(name, function):
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return f"def {name}{inspect.Signature(bare)}"


def class_lines(name, cls):
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    members = sorted(member for member in vars(cls) if not member.startswith("_"))
    yield line(f"class {name}", [*fields, *members])
    for member in members:
        if inspect.isfunction(getattr(cls, member)):
            yield signature_line(f"{name}.{member}", getattr(cls, member))


def python_names():
    for package in (tracegrade, tracegrade_scorers, tracegrade_collector):
        for name in package.__all__:
            value, name = getattr(package, name), f"{package.__name__}.{name}"
            yield from class_lines(name, value) if inspect.isclass(value) else [signature_line(name, value)]
    # Users get these without importing their classes, whose names are therefore free to change.
    handed_out = {
        "tracegrade.llm_call.call": typing.get_type_hints(tracegrade.llm_call)["return"],
        "tracegrade_scorers.RunView.actions": typing.get_type_hints(tracegrade_scorers.RunView)["actions"],
    }
    for name, container in handed_out.items():
        yield from class_lines(name, typing.get_args(container)[0])


def command_parameters():
    for entry in entry_points(group="tracegrade.commands"):
        app = typer.Typer(add_completion=False)
        app.command()(entry.load())
        yield entry.name, [each for each in typer.main.get_command(app).params if not each.hidden]


def command_flags():
    return {
        command: sorted(name for parameter in parameters for name in parameter.opts if name.startswith("-"))
        for command, parameters in command_parameters()
    }


def pytest_options():
    [plugin] = entry_points(group="pytest11", name="tracegrade")
    parser = Mock()
    plugin.load().pytest_addoption(parser)
    for owner, method in (("pytest options", "addoption"), ("pytest ini", "addini")):
        yield line(owner, (arguments[0] for name, arguments, _ in parser.mock_calls if name.endswith(method)))


def schema_keys(schema, definitions, place=""):
    """Each key of a JSON Schema, with the place of its object."""
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        yield from schema_keys(definitions[schema["$ref"].rpartition("/")[2]], definitions, place)
    for part in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")):
        yield from schema_keys(part, definitions, place)
    yield from schema_keys(schema.get("additionalProperties"), definitions, f"{place}.*")
    for key, part in schema.get("properties", {}).items():
        yield place, key
        yield from schema_keys(part, definitions, f"{place}.{key}")


def json_keys(value, place=""):
    if isinstance(value, list):
        for item in value:
            yield from json_keys(item, f"{place}[]" if place else "")
    elif isinstance(value, dict):
        for key, item in value.items():
            if KEYED_BY_DATA.search(place):
                yield from json_keys(item, f"{place}.*")
            else:
                yield place, key
                yield from () if key in USER_DATA else json_keys(item, f"{place}.{key}")


def key_lines(owner, keys):
    by_place = defaultdict(list)
    for place, key in keys:
        by_place[place].append(key)
    return [line(f"{owner} {place}".rstrip(), by_place[place]) for place in sorted(by_place)]


def file_keys(checkout):
    config = Config.model_json_schema()
    yield from key_lines("toml tracegrade.toml", schema_keys(config, config["$defs"]))
    for path in sorted(checkout.glob("docs/**/*.schema.json")):  # another test holds them to the code
        schema = json.loads(path.read_bytes())
        yield from key_lines(f"suite {path.name.partition('.')[0]}", schema_keys(schema, schema.get("$defs")))


def variables(checkout, read_while_running):
    """Some names are put together at run time, so the source alone does not show them all."""
    names = set(read_while_running)
    names |= {parameter.envvar or "" for _, parameters in command_parameters() for parameter in parameters}
    for path in checkout.glob("*/tracegrade*/**/*.py"):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        names |= {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    public = sorted(name for name in names if VARIABLE.fullmatch(name) and not name.startswith(PRIVATE_VARIABLES))
    return [f"variable {name}" for name in public]


def routes_and_views(collector):
    description = collector.json("/api/openapi.json")
    for path, methods in sorted(description["paths"].items()):
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            yield line(route, (each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"))
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")
            yield from key_lines(f"body {route}", schema_keys(body, description["components"]["schemas"]))
    present = {row["name"] for row in collector.rows("SHOW TABLES")}
    for view in (*VIEWS, *(view for view in LATER_VIEWS if view in present)):
        yield f"view {view}: {' '.join(row['name'] for row in collector.rows(f'DESCRIBE {view}'))}"


def json_outputs(workspace, collector):
    """Examples of all the JSON that the product gives, by where they come from."""
    outputs = defaultdict(list)
    outputs["POST /api/scores"].append(fill(workspace, collector))
    outputs["webhook"] += workspace.webhook_posts
    url, trace_id = ("--json", "--url", collector.url), trace_of(collector, "Find Atlantis")
    promote = ("promote", trace_id, "--suite", "promoted", "--agent", "agent.py:agent", "--iterations", 1)
    replay, traces = (*EVAL, "--baseline", FIRST_RELEASE / "report.json"), FIRST_RELEASE / "traces.jsonl.gz"
    commands = {
        "report.json": replay,
        "report.json with faults": (*replay, "--fault-rate", 1, "--out", "faults"),
        "tracegrade score": ("score", traces, "--json"),
        "tracegrade score --tasks": ("score", traces, "--json", "--tasks"),
        "tracegrade cost": ("cost", *url),
        "tracegrade findings": ("findings", *url),
        "tracegrade compare": ("compare", "1.0", "1.1", "--min-sample", 2, *url),
        "tracegrade coverage": ("coverage", "golden", *url),
        "tracegrade promote": (*promote, *url),
    }
    with ThreadPoolExecutor(3) as pool:
        printed = pool.map(lambda arguments: workspace.run(*arguments, exit_codes=(0, 1, 3)), commands.values())
        for name, text in zip(commands, printed, strict=True):
            outputs[name].append(json_lines(text) if name.startswith("tracegrade score") else json.loads(text))
    outputs["report.json"] += outputs.pop("report.json with faults")
    outputs["POST /api/evals"].append(post_report(collector, {"passed": True, "metrics": {}}))
    asked = questions(collector, workspace.now()) | {path: path for path in ("/api/status", "/api/suite")}
    asked[f"/api/runs/{trace_id}/case"] = "/api/runs/{trace_id}/case"
    for row in collector.json(f"/api/traces/{trace_id}/waterfall")["rows"]:
        asked[f"/api/traces/{trace_id}/waterfall/{row['id']}"] = "/api/traces/{trace_id}/waterfall/{row_id}"
    for path, route in asked.items():
        outputs[f"GET {route}"].append(collector.json(path))
    outputs["GET /api/runs.jsonl"] += json_lines(collector.get("/api/runs.jsonl").text)
    outputs["tracegrade rescore"].append(json.loads(workspace.run("rescore", "--since", "1h", *url)))
    outputs["GET /api/rescore"].append(collector.json("/api/rescore"))
    outputs["POST /api/rescore"].append(collector.json("/api/rescore", {"since": "1h"}))
    if collector.get("/api/outcome").is_success:  # an earlier release may lack it
        outputs |= review_outputs(collector)
    return outputs


def review_outputs(collector):
    queue = collector.json("/api/review-queues", {"size": 50})
    reviews = [
        {"trace_id": item["trace_id"], "reviewer": name, "passed": passed, "queue": queue["id"]}
        for item in queue["items"]
        for name, passed in (("ana", True), ("ben", False))
    ]
    outputs = {"POST /api/review-queues": [queue], "POST /api/reviews": [collector.json("/api/reviews", reviews)]}
    routes = ("/api/outcome", "/api/outcome/tasks", "/api/reviews", "/api/review-queues")
    return outputs | {f"GET {route}": [collector.json(route)] for route in routes}


def surface(folder, checkout=REPOSITORY):
    with project(FIRST_RELEASE, folder) as workspace:
        workspace.env["TEST_VARIABLES_LOG"] = str(log := folder / "variables.log")
        with workspace.serve("--suite", "golden") as collector:
            served = list(routes_and_views(collector))
            outputs = json_outputs(workspace, collector)
            for route in ("/api/runs.csv", "/api/cost.csv"):
                if (reply := collector.get(route)).is_success:  # an earlier release may lack it
                    served.append(line(f"csv GET {route}", re.findall(r"\w+", reply.text.splitlines()[0])))
    return [
        *python_names(),
        *(line(f"tracegrade {name}", flags) for name, flags in sorted(command_flags().items())),
        *pytest_options(),
        *variables(checkout, log.read_text().split()),
        *file_keys(checkout),
        *served,
        *(each for name in sorted(outputs) for each in key_lines(f"json {name}", json_keys(outputs[name]))),
    ]


def promises(lines):
    """What a program may rely on, in pieces that an addition leaves as they are."""
    for text in lines:
        if not text.startswith("def "):
            owner, _, members = text.partition(":")
            yield from (f"{owner}: {member}" for member in ("", *members.split()))
            continue
        name, _, rest = text.partition("(")
        given = ast.parse(f"def f({rest}: ...").body[0].args
        positional = [*given.posonlyargs, *given.args]
        defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults, *given.kw_defaults]
        parameters = list(zip([*positional, *given.kwonlyargs], defaults, strict=True))
        yield f"{name} requires {[each.arg for each, default in parameters if default is None]}"
        yield from (f"{name} takes {each.arg} at {index}" for index, each in enumerate(positional))
        yield from (f"{name} takes {each.arg} by name" for each in (*given.args, *given.kwonlyargs))
        yield from (f"{name} has {each.arg}={ast.unparse(default)}" for each, default in parameters if default)
        yield from (f"{name} takes {stars}" for stars, each in (("*", given.vararg), ("**", given.kwarg)) if each)


def broken_promises(released, today):
    return sorted(set(promises(released)) - set(promises(today)))


@pytest.mark.long
def test_the_public_surface_is_the_recorded_one(tmp_path):
    assert surface(tmp_path) == RECORDED.read_text().splitlines()


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_nothing_that_was_released_has_left(release):
    released = (release / "public_surface.txt").read_text().splitlines()
    assert broken_promises(released, RECORDED.read_text().splitlines()) == []


@pytest.mark.parametrize(
    ("released", "today", "breaks"),
    [
        ("json x: a b", "json x: a b c", False),
        ("json x: a b", "json x: a c", True),
        ("variable A", "variable B", True),
        ("def f(a, *, b=1)", "def f(a, c=2, *, b=1, d=3)", False),
        ("def f(a, b=1)", "def f(a, c=2, b=1)", True),
        ("def f(a, b=1)", "def f(a, b=2)", True),
        ("def f(a)", "def f(a, *, b)", True),
        ("def f(a, **more)", "def f(a)", True),
    ],
)
def test_an_addition_is_no_break_and_a_loss_is(released, today, breaks):
    assert bool(broken_promises([released], [today])) == breaks


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        RECORDED.write_text("\n".join(surface(Path(scratch))) + "\n")
