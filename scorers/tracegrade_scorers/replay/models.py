"""Answers the model door for a replay: which model is asked, and whether a recording answers in its place."""

from collections.abc import Mapping
from typing import Any

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.interception import ENVIRONMENT_SWITCH
from tracegrade._shared.masking import MaskRules
from tracegrade._shared.model_requests import ModelPlan, ModelRequest, ModelResponse, Purpose
from tracegrade_scorers.model.run import Run


class Models:
    """What all the runs of one replay share."""

    def __init__(self, model: str | None = None) -> None:
        self.plan = ModelPlan(model)
        self.has_been_asked = False

    def check_reached(self, run: Run) -> None:
        """Model calls that never pass the door would be reported under a model that did not make them."""
        if run.model_calls and not self.has_been_asked and self.plan.model:
            raise TracegradeError(
                f"the model cannot be changed to {self.plan.model}: the agent's model calls do not pass Tracegrade. "
                f"That takes a Python agent that calls a provider by HTTP, and for a service {ENVIRONMENT_SWITCH}=1."
            )


class RunModels:
    def __init__(self, models: Models) -> None:
        self._models = models

    def plan(self) -> ModelPlan:
        self._models.has_been_asked = True
        return self._models.plan

    @property
    def needs_asking(self) -> bool:
        return self._models.plan != ModelPlan()

    def answer(self, request: ModelRequest, purpose: Purpose, masks: MaskRules) -> ModelResponse | None:
        return None

    def record(self, request: ModelRequest, purpose: Purpose, masks: MaskRules, response: ModelResponse) -> None:
        pass

    def charge(self, model_call: Mapping[str, Any]) -> None:
        pass
