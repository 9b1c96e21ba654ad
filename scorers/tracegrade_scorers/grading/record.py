"""The run record of a graded run or conversation."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

from tracegrade_scorers.grading.grade import token_totals
from tracegrade_scorers.model.graded import Graded, GradedStep, SideCharge
from tracegrade_scorers.model.record import ActionRecord, AgentShare, RunRecord, ScoreRecord
from tracegrade_scorers.model.run import ModelCall, UserMessage, status_of
from tracegrade_scorers.model.score import Score, is_broken

SCHEMA_VERSION = 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def run_record(graded: Graded) -> RunRecord:
    """For a conversation: the first run's identity and input, the last one's output, and the sum of their times."""
    runs = graded.runs
    first = runs[0]
    actions = graded.actions
    outcomes = [run.ok for run in runs]
    record: RunRecord = {
        "schema_version": SCHEMA_VERSION,
        "trace_id": first.trace_id,
        "service": first.service,
        "version": first.version,
        "environment": first.environment,
        "agent": first.agent,
        "session_id": first.session_id,
        "user": first.user,
        "tenant": graded.tenant,
        "metadata": first.metadata,
        "complete": all(run.complete for run in runs),
        "ok": False if False in outcomes else None if None in outcomes else True,
        "error": next((run.error for run in runs if run.error), None),
        "input": first.input,
        "output": runs[-1].output,
        "started_at": iso_time(first.start_ns),
        "duration_ms": graded.duration_ms,
        "llm_calls": graded.llm_calls,
        "input_tokens": graded.input_tokens,
        "cached_input_tokens": graded.cached_input_tokens,
        "output_tokens": graded.output_tokens,
        "actions": [action_record(a.tool, a.arguments, a.ok, a.agent, a.hosted) for a in actions],
        "path": [action.tool for action in actions],
        "retries": graded.retries,
        "identical_retries": graded.identical_retries,
        "repeated_calls": graded.repeated_calls,
        "loops": graded.loops,
        "human_interventions": graded.human_interventions,
        "flags": graded.flags,
        "signals": graded.signals,
        "unchecked_signals": graded.unchecked_signals,
        "cost": graded.cost,
        "agents": _by_agent(graded.steps, graded.side_charges),
        "scores": {name: score_record(score) for name, score in graded.scores.items()},
    }
    if len(runs) > 1:
        record["trace_ids"] = [run.trace_id for run in runs]
    return record


def action_record(tool: str, arguments: object, ok: bool | None, agent: str | None, hosted: bool) -> ActionRecord:
    return {"tool": tool, "arguments": arguments, "ok": ok, "agent": agent, "status": status_of(ok), "hosted": hosted}


def score_record(score: Score) -> ScoreRecord:
    if score.status == "pending":
        return {"value": None, "passed": None, "reason": None, "status": "pending"}
    record: ScoreRecord = {"value": score.value, "passed": score.passed, "reason": score.reason or score.label}
    if score.label:
        record["label"] = score.label
    if is_broken(score):
        record["scorer_failed"] = True
    return record


def iso_time(time_ns: int) -> str | None:
    if not time_ns:
        return None
    return (_EPOCH + timedelta(microseconds=time_ns // 1000)).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _by_agent(steps: list[GradedStep], side_charges: list[SideCharge]) -> list[AgentShare]:
    """Each agent's own share, without that of its sub-agents."""
    owned: dict[str | None, list[GradedStep]] = defaultdict(list)
    for graded in steps:
        if not isinstance(graded.step, UserMessage):
            owned[graded.step.agent].append(graded)
    side_costs: dict[str | None, list[float | None]] = defaultdict(list)
    for charge in side_charges:
        side_costs[charge.call.agent].append(charge.cost)
    shares: list[AgentShare] = []
    for agent, own in owned.items():
        calls = {graded.step: graded for graded in own if type(graded.step) is ModelCall}
        input_tokens, cached, output_tokens = token_totals(calls)
        costs = [graded.cost for graded in calls.values()] + side_costs[agent]
        priced = bool(calls) and None not in costs
        shares.append(
            {
                "agent": agent,
                "llm_calls": len(calls),
                "actions": len(own) - len(calls),
                "retries": sum([graded.retry for graded in own]) + sum([call.http_retries for call in calls]),
                "input_tokens": input_tokens,
                "cached_input_tokens": cached,
                "output_tokens": output_tokens,
                "cost": sum(filter(None, costs), 0.0) if priced else None,
                "waste": sum([graded.waste or 0.0 for graded in calls.values()]) if priced else None,
            }
        )
    return shares
