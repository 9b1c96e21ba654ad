"""Pydantic AI, whose own tracing follows the conventions and only needs switching on."""

from types import ModuleType

from tracegrade._tracing.tracer import adopted_scopes


def install(module: ModuleType) -> None:
    if not getattr(module.Agent, "_instrument_default", False):
        module.Agent.instrument_all(module.InstrumentationSettings(include_binary_content=False))
        adopted_scopes.add("pydantic-ai")
