"""How far each scoring shard has come, for its next start and for the other collectors."""

from collections import defaultdict
from typing import Any

from tracegrade_collector.common.scoring_progress import Progress
from tracegrade_collector.common.settings import Shard
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.state.shard_transfers import handovers_after
from tracegrade_collector.store.state.values import load_states, save_state

_CHECKPOINT, _PROGRESS = "scoring.checkpoint.", "scoring.progress."


def save_checkpoint(database: Database, shard: Shard, stamp: int) -> None:
    save_state(database, f"{_CHECKPOINT}{shard}", stamp)


def load_checkpoint(database: Database, shard: Shard | None = None) -> int:
    """The stamp up to which that shard's share, or everything, is scored, by however many shards."""
    saved = _by_shard(database, _CHECKPOINT)
    divisions: dict[int, list[int]] = defaultdict(list)
    for each, stamp in saved.items():
        divisions[each.of].append(stamp)
    reached = [min(stamps) for count, stamps in divisions.items() if len(stamps) == count]
    return max([saved.get(shard, 0) if shard else 0, *reached])


def save_progress(database: Database, shard: Shard, progress: Progress, now: float) -> None:
    figures = {name: getattr(progress, name) for name in ("cursor", "settling", "waiting_for_root", "lag_seconds")}
    save_state(database, f"{_PROGRESS}{shard}", {**figures, "at": now})


def load_progress(database: Database) -> Progress:
    """Of all shards together, as they were last divided."""
    saved = _by_shard(database, _PROGRESS)
    if not saved:
        return Progress()
    count = max(saved, key=lambda shard: saved[shard]["at"]).of
    shards = [figures for shard, figures in saved.items() if shard.of == count]
    cursor = min(figures["cursor"] for figures in shards) if len(shards) == count else load_checkpoint(database)
    return Progress(
        cursor=cursor,
        settling=sum(figures["settling"] for figures in shards) + handovers_after(database, cursor),
        waiting_for_root=sum(figures["waiting_for_root"] for figures in shards),
        lag_seconds=max(figures["lag_seconds"] for figures in shards),
    )


def first_shard_seen(database: Database) -> float:
    """When the scorer that runs the jobs last reported, in Unix seconds; 0 if it never has."""
    saved = _by_shard(database, _PROGRESS)
    return float(max((figures["at"] for shard, figures in saved.items() if shard.number == 0), default=0))


def _by_shard(database: Database, prefix: str) -> dict[Shard, Any]:
    return {Shard.parse(key.removeprefix(prefix)): value for key, value in load_states(database, prefix).items()}
