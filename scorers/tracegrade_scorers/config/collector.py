"""`[collector]`: sampling, limits and the names that the collector answers to."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from tracegrade_scorers.config.section import Section

Rate = Annotated[float, Field(ge=0, le=1)]
MIB = 2**20


class Sampling(Section):
    """Which traces are scored. All are stored."""

    services: dict[str, Rate] = Field(default_factory=dict)  # in place of `--sample`
    runaway_spans: PositiveInt = 100  # a trace with this many spans is always kept


class Limits(Section):
    request_bytes: Annotated[int, Field(gt=0, lt=2**31)] = 64 * MIB  # after decompression
    queued_bytes: PositiveInt = 192 * MIB
    connections: PositiveInt = 1000
    read_seconds: PositiveFloat = 30
    trace_spans: PositiveInt = 50_000
    trace_bytes: PositiveInt = 256 * MIB
    task_runs: PositiveInt = 200
    query_seconds: PositiveInt = 30
    query_rows: PositiveInt = 1_000_000
    query_bytes: PositiveInt = 512 * MIB  # of memory


class CollectorConfig(Section):
    sampling: Sampling = Sampling()
    limits: Limits = Limits()
    allowed_hosts: tuple[str, ...] = ()
