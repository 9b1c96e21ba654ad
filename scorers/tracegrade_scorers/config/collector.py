"""`[collector]`: retention, limits and masking before storage."""

from tracegrade_scorers.config.section import Section


class CollectorConfig(Section):
    pass
