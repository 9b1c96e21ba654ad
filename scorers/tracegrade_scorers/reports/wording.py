"""How figures are worded, in every format."""

import json
from itertools import groupby
from typing import Any

Entry = dict[str, Any]
UNKNOWN = "unknown"
WASTE_PARTS = {
    "retry": "retries",
    "failed_tool": "failed tools",
    "redundant": "redundant calls",
    "carried": "carried context (estimated)",
}
HEADLINES = {"passed": "Passed", "failed": "Blocked", "inconclusive": "Inconclusive"}


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return f"{share:.0%}" if share == 0 or share >= 1 else f"{min(max(share, 0.001), 0.999):.1%}"


def money(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    if usd == 0:
        return "$0"
    if usd >= 1 or round(usd, 2) == round(usd, 8):
        return f"${usd:,.2f}"
    return f"${usd:.4f}" if usd >= 0.001 else f"${usd:.6f}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    if ms < 1000:
        return f"{ms:.1f} ms" if ms < 10 else f"{ms:.0f} ms"
    return f"{ms / 1000:.1f} s" if ms < 120_000 else f"{ms / 60_000:.1f} min"


def number(value: float | None, unit: str = "") -> str:
    return UNKNOWN if value is None else f"{value:,.{2 if abs(value) < 100 else 0}f}{unit}"


def interval(bounds: list[float] | None) -> str:
    return f"{bounds[0]:.0%}–{bounds[1]:.0%}" if bounds else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} " + (noun if count == 1 else noun[:-1] + "ies" if noun.endswith("ry") else noun + "s")


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def path(tools: list[str]) -> str:
    runs = ((tool, len(list(calls))) for tool, calls in groupby(tools))
    return " → ".join(tool if count == 1 else f"{tool} ×{count}" for tool, count in runs) or "(no tool)"


def call(action: Entry) -> str:
    arguments = action.get("arguments")
    return (
        f"{action['tool']}({json.dumps(arguments, ensure_ascii=False, default=str)})" if arguments else action["tool"]
    )


def _briefly(action: Entry) -> str:
    return whole if len(whole := call(action)) <= 80 else f"{action['tool']}(…)"


def headline(report: Entry) -> str:
    if not report["gates"] and report["passed"]:
        return "Graded"
    return "Failed" if report["verdict"] == "failed" and not report["exit_code"] else HEADLINES[report["verdict"]]


def scope(report: Entry) -> str:
    kinds = ((len(report["cases"]), "case"), (len(report["scenarios"]), "scenario"), (report["runs"], "run"))
    return ", ".join(counted(count, noun) for count, noun in kinds if count) or "no runs"


def gate_figures(gate: Entry) -> tuple[str, str]:
    """The value, and what it had to be."""
    name, value, limit = gate["name"], gate["value"], gate["threshold"]
    if name == "baseline":
        return p_value(value), f"p > {limit:g}"
    sign = "≤" if name.startswith("max") else "≥"
    word = percent if sign == "≥" else {"maxCostPerTask": money, "maxP95DurationMs": duration}.get(name, number)
    if not gate["passed"] and value is not None and word(value) == word(limit):
        return f"{value:.8g}", f"{sign} {limit:.8g}"
    return word(value), f"{sign} {word(limit)}"


def gate_sentence(gate: Entry) -> str:
    value, needed = gate_figures(gate)
    return f"{gate['name']} is {value}, and must be {needed}" + (f" ({gate['detail']})" if gate["detail"] else "")


def failure_place(failure: Entry) -> str:
    places = (("turn", failure["turn"]), ("first wrong step", failure["first_wrong_step"]))
    return ", ".join([counted(failure["runs"], "run"), *(f"{name} {at}" for name, at in places if at)])


def failure_lines(failure: Entry) -> list[tuple[str, str]]:
    """Labelled lines: why it failed, and expected against actual."""
    lines = [("" if position else "why", reason) for position, reason in enumerate(failure["reasons"][:4])]
    if failure["expected"] is not None:
        lines.append(("expected", path([_briefly(action) for action in failure["expected"]])))
    lines.append(("actual", path([action["tool"] + " (failed)" * (not action["ok"]) for action in failure["actual"]])))
    if failure["output"] and {"entity", "output", "checklist", "scorer"} & set(failure["kinds"]):
        lines.append(("answer", failure["output"]))
    return lines


def worst_first(tasks: list[Entry]) -> list[Entry]:
    return sorted(tasks, key=lambda task: (task["success_rate"], task["reliability"]))


def failing(report: Entry) -> list[Entry]:
    return worst_first([task for task in report["cases"] + report["scenarios"] if task["failures"]])
