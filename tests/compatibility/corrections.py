"""What the first release's answers become, now that sums go by runs and a tool has one finding.

Every expected figure is worked out from what that release answered, so a change of any other kind still fails.
"""

import re
from itertools import groupby

from tracegrade_scorers.metrics import SHOWN_UNLESS_GATED


def corrected(path, reply, runs):
    """`runs` are the rows that the release had in that view."""
    if path.startswith("/api/cost?"):
        return reply | {"total": reply["total"] | _unpriced_share(runs)}
    if path.startswith("/api/findings?"):
        return reply | _unpriced_share(runs) | {"findings": _findings(reply, sum(run["weight"] for run in runs))}
    return reply


def without_additions(path, reply):
    """A comparison now also shows latency and signals, which decide nothing unless they are named."""
    if path.startswith("/api/compare?"):
        added = {metric.name for metric in SHOWN_UNLESS_GATED.values()}
        return reply | {"metrics": [each for each in reply["metrics"] if each["gated"] or each["name"] not in added]}
    return reply


def _unpriced_share(runs):
    """Each run without a model call counts as one unpriced call. It used to be each such task."""
    unpriced = sum(run["weight"] * (run["cost_unpriced_calls"] if run["llm_calls"] else 1) for run in runs)
    return {"unpriced_share": unpriced / sum(run["weight"] * max(1, run["llm_calls"]) for run in runs)}


def _findings(reply, runs):
    of_tools = sorted((each for each in reply["findings"] if each["tool"]), key=lambda each: each["tool"])
    merged = [_of_tool(list(errors)) for _, errors in groupby(of_tools, lambda each: each["tool"])]
    others = [
        each | {"title": _with_tenths(each), "impact": each["runs"] / runs}
        for each in reply["findings"]
        if not each["tool"]
    ]
    return sorted(merged + others, key=lambda each: -each["impact"])


def _of_tool(errors):
    sums = ("runs", "calls", "loops", "share", "impact", "waste", "waste_per_day")
    return {
        **{key: errors[0][key] for key in ("kind", "tool", "model", "score", "error")},
        **{key: sum(each[key] for each in errors) for key in sums},
        "errors": [{key: each[key] for key in ("error", "calls", "waste", "examples")} for each in errors],
    }


def _with_tenths(finding):
    return re.sub(r"\d+%", f"{round(100 * finding['share'], 1):g}%", finding["title"], count=1)
