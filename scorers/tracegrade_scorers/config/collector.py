"""`[collector]`: sampling, limits, retention, masking and the names that the collector answers to."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from tracegrade_scorers.config.scoring import keyword, listed
from tracegrade_scorers.config.section import Section

Rate = Annotated[float, Field(ge=0, le=1)]
MIB = 2**20


def _days(value: object) -> int | str:
    text = str(value).strip().lower()
    if text == "forever":
        return text
    if re.fullmatch("[0-9]{1,5}", text) and 1 <= int(text) <= 10_000:
        return int(text)
    raise ValueError('expected a whole number of days from 1 to 10000, or "forever"')


Days = Annotated[int | Literal["forever"], BeforeValidator(_days)]
MaskRule = Annotated[Literal["pii", "email", "phone", "card", "iban", "dni"], BeforeValidator(keyword)]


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


class Retention(Section):
    """What is left out stays as the store has it, so that a start without this file cannot shorten it."""

    spans_days: Days | None = None
    runs_days: Days | None = None


class Masking(Section):
    """Secrets are masked as soon as this section is there."""

    rules: Annotated[tuple[MaskRule, ...], BeforeValidator(listed)] = ()
    patterns: Annotated[tuple[re.Pattern[str], ...], BeforeValidator(listed)] = ()


class CollectorConfig(Section):
    sampling: Sampling = Sampling()
    limits: Limits = Limits()
    retention: Retention = Retention()
    masking: Masking | None = None
    allowed_hosts: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
