"""`tracegrade eval`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.gate.report_fields import DEFAULT_FOLDER
from tracegrade_scorers.gc_tuning import importing


def _option(help: str, panel: str | None = None, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, metavar=metavar)


_GATE, _TOOLS, _REMOTE, _OUTPUT = "Gate", "Tools", "Agents in another process", "Output"
_CASSETTES = "Cassettes"


def evaluate(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="SUITE_DIR", help="The suite, or one file of it. With --recorded, the result files."),
    ],
    agent: Annotated[
        str | None, _option("The agent: module:name, file.py:name, http://... or cmd:COMMAND.", metavar="SPEC")
    ] = None,
    recorded: Annotated[
        bool, _option("Grade labelled runs from files, instead of replaying an agent.", None, "--recorded")
    ] = False,
    iterations: Annotated[int, _option("How often to run each case and scenario.", metavar="N")] = 15,
    case: Annotated[list[str] | None, _option("Run only this case or scenario. Repeatable.", metavar="ID")] = None,
    tag: Annotated[
        list[str] | None, _option("Run only the cases and scenarios with this tag. Repeatable.", metavar="TAG")
    ] = None,
    concurrency: Annotated[int, _option("How many runs go on at the same time.", metavar="N")] = 8,
    timeout: Annotated[float, _option("How long the agent may take for each answer.", metavar="SECONDS")] = 120,
    model: Annotated[
        str | None, _option("Ask this model in place of the agent's own. The judge keeps its model.", metavar="NAME")
    ] = None,
    variant: Annotated[str | None, typer.Option(hidden=True)] = None,  # how --matrix names each of its processes
    matrix: Annotated[
        list[str] | None,
        _option(
            "Run once for each value of this environment variable, or for each model with model=a,b, and compare "
            "them. Repeat it to try every combination.",
            metavar="NAME=A,B",
        ),
    ] = None,
    config: Annotated[Path | None, _option("The config file, in place of ./tracegrade.toml.", metavar="FILE")] = None,
    thresholds: Annotated[
        Path | None, _option("Use these thresholds in place of the suite's own.", _GATE, metavar="FILE")
    ] = None,
    baseline: Annotated[
        Path | None,
        _option("Fail if success has fallen significantly since this report.json.", _GATE, metavar="REPORT"),
    ] = None,
    scorer: Annotated[
        list[str] | None,
        _option("Also apply this scorer: module:name or file.py:name. Repeatable.", _GATE, metavar="SPEC"),
    ] = None,
    budget: Annotated[
        float | None,
        _option("Stop before the agent and the judge together spend more than this.", _GATE, metavar="USD"),
    ] = None,
    adaptive: Annotated[bool, _option("Stop repeating cases once the verdict is clear.", _GATE, "--adaptive")] = False,
    estimate: Annotated[
        bool, _option("Only say what the eval would cost, and how long it would take.", None, "--estimate")
    ] = False,
    cassettes: Annotated[
        Path | None,
        _option("Answer model calls from the recordings here, and record the others.", _CASSETTES, metavar="DIR"),
    ] = None,
    offline: Annotated[
        bool, _option("Never call a provider. A call with no recording gives exit code 3.", _CASSETTES, "--offline")
    ] = False,
    refresh: Annotated[bool, _option("Record every call anew.", _CASSETTES, "--refresh")] = False,
    prune: Annotated[bool, _option("Delete the recordings that this eval did not use.", _CASSETTES, "--prune")] = False,
    strict_tools: Annotated[
        bool, _option("Refuse every tool call that has no stub.", _TOOLS, "--strict-tools")
    ] = False,
    allow_side_effects: Annotated[
        bool, _option("Let tools with side effects really run.", _TOOLS, "--allow-side-effects")
    ] = False,
    fault_rate: Annotated[float, _option("Make this share of tool calls fail.", _TOOLS, metavar="RATE")] = 0,
    seed: Annotated[int, _option("The random seed that picks the calls for --fault-rate.", _TOOLS, metavar="N")] = 0,
    header: Annotated[
        list[str] | None, _option("Send this header to the agent's service. Repeatable.", _REMOTE, metavar="NAME:VALUE")
    ] = None,
    body: Annotated[
        str | None, _option('A template for the request, as in {"q": "{{input}}"}.', _REMOTE, metavar="JSON")
    ] = None,
    answer_path: Annotated[
        str | None, _option("Where the answer is in the reply, as in data.0.text.", _REMOTE, metavar="PATH")
    ] = None,
    listen: Annotated[
        str | None,
        _option(
            "Where to receive the agent's spans. For a service, the default is port 4318.", _REMOTE, metavar="HOST:PORT"
        ),
    ] = None,
    spans_from: Annotated[
        str | None,
        _option(
            "Fetch the agent's spans from this collector instead. TRACEGRADE_URL is tried if no span comes.",
            _REMOTE,
            metavar="URL",
        ),
    ] = None,
    span_wait: Annotated[float, _option("How long to wait for a run's spans.", _REMOTE, metavar="SECONDS")] = 15,
    out: Annotated[Path, _option("The folder for the report files and the runs.", _OUTPUT, metavar="DIR")] = Path(
        DEFAULT_FOLDER
    ),
    as_json: Annotated[bool, _option("Print the report as JSON, and nothing else.", _OUTPUT, "--json")] = False,
    url: Annotated[
        str | None,
        _option(
            "Also store the report and its runs in this collector. Default: TRACEGRADE_URL.", _OUTPUT, metavar="URL"
        ),
    ] = None,
) -> None:
    """Replay a golden suite against an agent, and gate the deploy.

    Exit codes: 0 passed, 1 a gate failed, 2 bad input or set-up, 3 inconclusive.
    """
    with importing():
        from tracegrade._shared.collector_address import checked_url, url_from_environment
        from tracegrade_scorers.commands.eval_output import EvalOutput
        from tracegrade_scorers.commands.matrix import estimate_matrix, run_matrix, variants_of
        from tracegrade_scorers.config.loading import load_config
        from tracegrade_scorers.replay.agents.http_service import RemoteOptions
        from tracegrade_scorers.replay.cassettes.folder import CassetteOptions
        from tracegrade_scorers.replay.estimate import estimate as estimate_eval
        from tracegrade_scorers.replay.recorded import grade_recorded
        from tracegrade_scorers.replay.session import AGENT_FORMS, Options, replay
        from tracegrade_scorers.reports.files import prepare_folder
        from tracegrade_scorers.suite.loading import load_suite, load_thresholds

    settings = load_config(config)
    # A bad address in the variable only warns, after the verdict. An empty --url stores nothing.
    url = url_from_environment() if url is None else url and checked_url(url)
    remote = RemoteOptions(dict(map(_header, header or ())), body, answer_path, listen, spans_from, span_wait)
    options = Options(
        iterations=iterations,
        concurrency=concurrency,
        timeout=timeout,
        budget=budget,
        adaptive=adaptive,
        baseline=baseline,
        scorers=scorer or (),
        allow_side_effects=allow_side_effects,
        strict_tools=strict_tools,
        fault_rate=fault_rate,
        seed=seed,
        progress=True,
        remote=remote,
        model=model,
        variant=variant,
        cassettes=CassetteOptions(cassettes, offline, refresh, prune),
    )
    output = EvalOutput(out, as_json, url)
    if recorded:
        if agent or case or tag or matrix or estimate or options != Options(baseline=baseline, progress=True):
            raise TracegradeError("--recorded replays nothing. It takes --thresholds, --baseline and output options.")
        prepare_folder(out)
        limits = load_thresholds(thresholds) if thresholds else None
        output.end_with_report(grade_recorded(paths, settings, limits, baseline, True, out))
    if len(paths) > 1:
        raise TracegradeError("give one suite. To grade several files of finished runs, add --recorded.")
    suite = load_suite(paths[0], thresholds).select(case or [], tag or [])
    if agent is None:
        raise TracegradeError(f"name the agent: --agent {AGENT_FORMS}")
    prepare_folder(out)
    if matrix:
        if model and any(axis.partition("=")[0].strip() == "model" for axis in matrix):
            raise TracegradeError("give either --model or --matrix model=a,b")
        if estimate:
            output.end_with_estimate(estimate_matrix(variants_of(matrix, agent), out, budget))
        output.end_with_report(run_matrix(variants_of(matrix, agent), out, budget))
    with output.supervised():
        if estimate:
            output.end_with_estimate(estimate_eval(agent, suite, settings, options, out))
        report = replay(agent, suite, settings, replace(options, out=out))
    output.end_with_report(report)


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not (colon and name.strip() and text.isascii() and text.isprintable()):
        raise TracegradeError("--header is written 'Name: value', in ASCII")
    return name.strip(), value.strip()
