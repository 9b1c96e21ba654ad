"""The ClickHouse settings that our queries run with, and how they give way to the user's settings profile."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tracegrade_collector.store.engine.database import StoreError

OWN_SETTINGS = {
    "async_insert": 0,
    "date_time_input_format": "best_effort",
    "date_time_output_format": "iso",
    "input_format_json_named_tuples_as_objects": 0,
    "input_format_parallel_parsing": 0,
    "max_memory_usage": 900 * 2**20,
    "max_query_size": 64 * 2**20,
    "output_format_json_escape_forward_slashes": 0,
    "output_format_json_quote_64bit_integers": 0,
    "output_format_parallel_formatting": 0,
}
# A profile with `compatibility` below 24.3 turns the analyzer off, and the older one cannot read our views.
_ANALYZER = {"allow_experimental_analyzer": 1}
# Reads go to the replica that the writes went to, so that the scoring loop cannot pass rows that it has not seen.
CLUSTER_SETTINGS = {
    **_ANALYZER,
    "distributed_foreground_insert": 1,
    "distributed_product_mode": "global",
    "distributed_ddl_output_mode": "none",
    "load_balancing": "in_order",
    "prefer_localhost_replica": 0,
    "max_replica_delay_for_distributed_queries": 3,
}
SERVER_SETTINGS = {**_ANALYZER, "select_sequential_consistency": 1}  # the same on ClickHouse Cloud

# For these, 0 means no limit, and a lower limit in the profile wins over ours.
_LIMITS = {"max_memory_usage", "max_execution_time", "max_result_rows", "max_result_bytes"}
# We can work with any value of these. Every other setting is needed as it is.
_ADJUSTABLE = {*_LIMITS, "max_query_size"}


class ProfileSetting(NamedTuple):
    """A row of `system.settings`."""

    name: str
    value: str
    min: str | None
    max: str | None
    readonly: int


class Profile:
    """What the server lets this user set. Without any rows, everything is allowed."""

    def __init__(self, settings: Iterable[ProfileSetting] = ()) -> None:
        self._settings = {setting.name: setting for setting in settings}

    def fit(self, wanted: Mapping[str, object]) -> dict[str, object]:
        """The settings to send. Raises StoreError if the profile fixes one that we need at another value."""
        fitted: dict[str, object] = {}
        for name, value in wanted.items():
            theirs = self._settings.get(name)
            if theirs is None:
                fitted[name] = value
            elif not theirs.readonly:
                fitted[name] = _within(theirs, float(str(value))) if name in _ADJUSTABLE else value
            elif name not in _ADJUSTABLE and theirs.value != str(value):
                raise StoreError(f"the user's settings profile does not allow {name} = {value}, which Tracegrade needs")
        return fitted


def _within(theirs: ProfileSetting, ours: float) -> int | float:
    ceilings = [theirs.max, theirs.value] if theirs.name in _LIMITS else [theirs.max]
    lowest = min([ours, *filter(None, (float(ceiling or 0) for ceiling in ceilings))])
    chosen = max(lowest, float(theirs.min or 0))
    return int(chosen) if chosen.is_integer() else chosen
