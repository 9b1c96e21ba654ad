"""tau-bench and tau2-bench results: transcripts with a label."""

from collections.abc import Iterator
from typing import Any

from tracegrade._shared.values import as_amount, as_count, as_text, dig
from tracegrade_scorers.model.run import Label
from tracegrade_scorers.reading.files.conversion import Record
from tracegrade_scorers.reading.files.transcripts import transcript_records
from tracegrade_scorers.reading.labels import label_attributes

_NORMAL_ENDINGS = (None, "user_stop", "agent_stop")


def tau_spans(run: dict[str, Any], ordinal: int) -> list[Record]:
    expected = [
        {"tool": action["name"], "arguments": action.get("kwargs") or {}}
        for action in dig(run, "info", "task", "actions") or ()
    ]
    transcript = {"messages": run["traj"], "service": "tau-bench", "error": dig(run, "info", "error")}
    return transcript_records(transcript, ordinal, _label(run, run.get("reward"), expected))


def tau2_spans(results: dict[str, Any], ordinal: int) -> Iterator[Record]:
    tasks = {task["id"]: task for task in results.get("tasks") or ()}
    agent = dig(results, "info", "agent_info") or {}
    # With no customer, the agent does the customer's actions too.
    solo = "solo" in str(agent.get("implementation"))
    for simulation in results["simulations"]:
        expected = [
            {"tool": action["name"], "arguments": _compared_arguments(action)}
            for action in dig(tasks.get(simulation["task_id"]), "evaluation_criteria", "actions") or ()
            if solo or action.get("requestor", "assistant") == "assistant"
        ]
        ending = simulation.get("termination_reason")
        transcript = {
            "id": simulation.get("id"),
            "messages": [message for message in simulation["messages"] if not _is_customer_tool_use(message)],
            "model": agent.get("llm"),
            "service": "tau2-bench",
            "agent": dig(results, "info", "environment_info", "domain_name"),
            "start_time": simulation.get("start_time"),
            "end_time": simulation.get("end_time"),
            "error": None if ending in _NORMAL_ENDINGS else ending,
        }
        label = _label(simulation, dig(simulation, "reward_info", "reward"), expected)
        yield from transcript_records(transcript, 0 if simulation.get("id") else ordinal, label)


def _is_customer_tool_use(message: dict[str, Any]) -> bool:
    return message.get("requestor") == "user" or (message.get("role") == "user" and not message.get("content"))


def _compared_arguments(action: dict[str, Any]) -> dict[str, Any]:
    compared = action.get("compare_args")
    return {key: value for key, value in (action.get("arguments") or {}).items() if compared is None or key in compared}


def _label(run: dict[str, Any], reward: object, expected: list[dict[str, Any]]) -> dict[str, str]:
    amount = as_amount(reward)
    success = None if amount is None else amount >= 1 - 1e-6
    return label_attributes(Label(as_text(run["task_id"]), as_count(run.get("trial")), success, expected))
