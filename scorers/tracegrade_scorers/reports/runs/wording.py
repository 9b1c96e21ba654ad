"""How an opened run is worded, on the terminal and in HTML."""

from tracegrade._shared.formatting import duration, money
from tracegrade_scorers.reports.runs.transcript import Step, Transcript
from tracegrade_scorers.reports.steps_table import count


def run_title(run: Transcript) -> str:
    title = {True: "Passed", False: "Failed", None: "Run"}[run["passed"]]
    title += " in the baseline" if run.get("from_baseline") else ""
    return f"{title}: {run['case']}, run {run['iteration']}" if run["case"] else title


def run_facts(run: Transcript) -> str:
    return f"cost {money(run['cost'])} · time {duration(run['duration_ms'])}"


def model_facts(step: Step) -> str:
    tokens = f"{count(step['input_tokens'])} → {count(step['output_tokens'])} tokens"
    return f"{step['name']} · {tokens} · {money(step['cost'])}"


def step_marks(step: Step) -> list[str]:
    return [*{True: [], False: ["failed"], None: ["pending"]}[step.get("ok", True)], *step.get("marks", ())]
