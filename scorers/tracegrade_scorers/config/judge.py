"""`[judge]`: the model that judges answers and plays simulated users."""

from tracegrade_scorers.config.section import Section


class JudgeConfig(Section):
    model: str
