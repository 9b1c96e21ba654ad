"""`[collector]`: sampling, limits, retention, masking, topics and the names that the collector answers to."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from tracegrade_scorers.config.fields import Keyword, listed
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
MaskRule = Annotated[Literal["pii", "email", "phone", "card", "iban", "dni"], Keyword()]


class Sampling(Section):
    services: dict[str, Rate] = Field(default_factory=dict)
    """The share of traces to score for each service, as in `{ checkout = 1, search = 0.05 }`. Other services use
    `--sample`."""
    runaway_spans: PositiveInt = 100
    """A trace with at least this many spans is always scored."""


class Limits(Section):
    request_bytes: Annotated[int, Field(gt=0, lt=2**31)] = 64 * MIB
    """The largest request, after decompression. A larger one gets 413 or `RESOURCE_EXHAUSTED`."""
    queued_bytes: PositiveInt = 192 * MIB
    """How much data may wait to be written. Beyond that, senders get 503 or `UNAVAILABLE`."""
    connections: PositiveInt = 1000
    """The most open connections on each port. Beyond that, HTTP answers 503 and gRPC closes the connection."""
    read_seconds: PositiveFloat = 30
    """How long a sender may take for a request's headers, and again for its body. A slower one gets 503 or
    `UNAVAILABLE`, or its connection is closed."""
    trace_spans: PositiveInt = 50_000
    """A trace with more spans than this is stored, but not scored."""
    trace_bytes: PositiveInt = 256 * MIB
    """A trace that is larger than this is stored, but not scored."""
    task_runs: PositiveInt = 200
    """The most runs in one task. A longer conversation continues as another task."""
    query_seconds: PositiveInt = 30
    """How long an SQL query may run. A query over any of the three query limits gets 400 with ClickHouse's message."""
    query_rows: PositiveInt = 1_000_000
    """The most rows that an SQL query may return."""
    query_bytes: PositiveInt = 512 * MIB
    """The most memory that an SQL query may use."""


class Retention(Section):
    """An omitted key keeps the store's value, so that starting without this file cannot shorten retention."""

    spans_days: Days | None = None
    """How many days spans and log records are kept. A new store keeps them for 30."""
    runs_days: Days | None = None
    """How many days runs, tasks, steps and scores are kept. It must be at least `spans_days`. A new store keeps them
    for 400."""
    details_days: Days = "forever"
    """After this many days, a run loses the previews of its request, answer and tool arguments, and its steps' span ids
    and start times. It keeps its figures, and takes far less disk. It must be at least `spans_days`. The store does not
    remember this key."""


class Masking(Section):
    rules: Annotated[tuple[MaskRule, ...], BeforeValidator(listed)] = ()
    """The kinds of personal data to mask as well. `pii` stands for all of them."""
    patterns: Annotated[tuple[re.Pattern[str], ...], BeforeValidator(listed)] = ()
    """Text that matches one of these patterns is masked as well."""


class TopicSettings(Section):
    model: Annotated[str, Field(min_length=1)] = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    """A name on the Hugging Face hub, or a folder. It must be a sentence-transformers model of the BERT kind."""
    similarity: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """How alike the requests of one topic must be, on average. A higher value gives more and narrower topics."""
    max_tasks: Annotated[int, Field(ge=10, le=20_000)] = 5000
    """If a period has more tasks, topics are found and measured on a sample of this size."""


class CollectorConfig(Section):
    sampling: Sampling = Sampling()
    """Which traces are scored. All traces are stored."""
    limits: Limits = Limits()
    """How much work the collector accepts."""
    retention: Retention = Retention()
    """How long data is kept, counted from its arrival. The store remembers these values, and a key that is left out
    changes nothing."""
    masking: Masking | None = None
    """Masking of spans before they are stored. The section alone masks secrets, such as keys, passwords and tokens."""
    topics: TopicSettings = TopicSettings()
    """How tasks are grouped into topics, which needs the `topics` extra."""
    allowed_hosts: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """More names that the `Host` header may have. On an address other than loopback, every name is accepted until this
    is set."""
