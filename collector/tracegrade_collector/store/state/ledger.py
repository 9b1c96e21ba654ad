"""What judges have booked and paid. Each process keeps its amounts in `state`, under keys of its own."""

from dataclasses import dataclass
from datetime import UTC, datetime

from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.state.values import load_states, save_state

_BOOKED = "judge.spent/"  # then DAY/NAME/PROCESS
_PAID = "judge.paid/"  # then HOUR/NAME/PROCESS


@dataclass(slots=True)
class JudgeBill:
    day: str
    name: str
    model: str | None = None
    calls: int | None = 0
    cost: float = 0.0


def hour_of(seconds: float) -> str:
    """Such as `2026-12-01T09`, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H")


def booked_on(database: Database, day: str, name: str) -> float:
    """By all processes."""
    prefix = f"{_BOOKED}{day}/{name}/"
    return float(sum(value for key, value in load_states(database, prefix).items() if "/" not in key[len(prefix) :]))


def save_booked(database: Database, day: str, name: str, process: str, amount: float) -> None:
    save_state(database, f"{_BOOKED}{day}/{name}/{process}", amount)


def save_paid(database: Database, hour: str, process: str, bill: JudgeBill) -> None:
    """All that the process has paid in that hour so far."""
    paid = {"model": bill.model, "calls": bill.calls, "cost": bill.cost}
    save_state(database, f"{_PAID}{hour}/{bill.name}/{process}", paid)


def paid_to_judges(database: Database, since_ms: int | None, until_ms: int | None) -> list[JudgeBill]:
    """By day, judge and model, over the hours that the period touches.

    Earlier releases kept only what a judge had booked in a day. That stands in, and is over by at most 1% of its cap.
    """
    first, last = hour_of((since_ms or 0) / 1000), "9" if until_ms is None else hour_of(max(0, until_ms - 1) / 1000)
    bills: dict[tuple[str, str, str | None], JudgeBill] = {}
    recorded = set()
    for key, paid in load_states(database, _PAID).items():
        hour, name, process = _parts(key)
        recorded.add(process)
        if first <= hour <= last and paid["calls"]:
            bill = bills.setdefault((hour[:10], name, paid["model"]), JudgeBill(hour[:10], name, paid["model"]))
            bill.calls, bill.cost = (bill.calls or 0) + paid["calls"], bill.cost + paid["cost"]
    for key, booked in load_states(database, _BOOKED).items():
        day, name, process = _parts(key)
        if process not in recorded and first[:10] <= day <= last[:10]:
            bills.setdefault((day, name, None), JudgeBill(day, name, calls=None)).cost += booked
    return sorted(bills.values(), key=lambda bill: (bill.day, bill.name))


def _parts(key: str) -> tuple[str, str, str]:
    _, when, *name, process = key.split("/")
    return when, "/".join(name), process
