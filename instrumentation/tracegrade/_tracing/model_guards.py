"""What may stop a model call or hold back its reply: the user's limits, and a replay."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NoReturn

from opentelemetry.context import Context
from opentelemetry.trace import Span

from tracegrade._shared.attribute_names import LIMIT_EVENT
from tracegrade._shared.caseless import caseless
from tracegrade._shared.errors import LimitExceeded
from tracegrade._shared.interception import Replay, ToolRefused, current_replay, is_replaying
from tracegrade._shared.tool_functions import named_functions, wrap_named_functions
from tracegrade._tracing import agent_runs, implicit_runs, limits
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.tool_coverage import is_covered, unwrapped_namesake


def before_model_call(hosted_tools: Collection[str] = (), counts: bool = True) -> None:
    """Raises in place of a call that must not be sent. `hosted_tools` are those that the provider would run itself.

    A call that does not count, such as one for embeddings, is held to limits on money only.
    """
    with suppress_internal_errors:
        wrap_named_functions()
    replay = current_replay()
    if replay and hosted_tools and (protected := replay.protected(hosted_tools)):
        _stop(
            replay,
            f"a request offers the model {protected[0]}, which is protected in this replay. The provider runs that "
            "tool itself, so it cannot be stubbed or withheld, and the request was not sent. Leave the tool out when "
            "the agent is replayed, or let it run: give it no stub and no side_effects, and leave out strict tools.",
        )
    run_span = implicit_runs.current_span()
    try:
        limits.allow_model_call(run_span, counts)
        if replay:
            replay.allow_model_call()
    except LimitExceeded as error:
        with suppress_internal_errors:
            run_span.add_event(LIMIT_EVENT, {"reason": str(error)})
            agent_runs.note_limit(error)
            implicit_runs.fail_own(type(error).__name__, str(error))
        raise


def after_model_call(span: Span, context: Context, model_call: Mapping[str, Any]) -> None:
    """Charge a call to the limits and the replay of the context in which it began. `model_call` is its attributes."""
    if limits.watches_cost(span, context):
        limits.charge(span, context, model_call)
    if replay := current_replay(context):
        replay.charge(model_call)


def checks_replies() -> bool:
    return is_replaying()


def check_reply(tool_names: Iterable[str], context: Context | None = None) -> None:
    """Raises if a reply asks the agent for a protected tool whose call nothing would hold back."""
    names = sorted(set(tool_names))
    replay = current_replay(context)
    for name in replay.protected(names) if replay and names else ():
        if replay and not is_covered(name):
            table = f"[tools.{name if name.isascii() and name.isidentifier() else json.dumps(name)}]"
            _stop(
                replay,
                f"the model asked for {name}, which must not really run in this replay, and nothing wraps that tool. "
                f"The reply was kept from the agent. Name the tool's function in the agent's tracegrade.toml:\n\n"
                f'{table}\nfunction = "MODULE:{name}"\n\n'
                "If the model only gives its answer through it and nothing runs, write structured_output = true there.",
            )
        if replay and (spec := _named_otherwise(name)) and (namesake := unwrapped_namesake(name)):
            _stop(
                replay,
                f"the config gives {spec} as the function of {name}, but {namesake.__module__}:{name} exists too, and "
                "would really run. The reply was kept from the agent. Name that function in tracegrade.toml. If it is "
                f'not the tool, take the line out and put @tracegrade.tool(name="{name}") on the one that is.',
            )


def _named_otherwise(tool: str) -> str | None:
    """The function that the config gives for the tool, if it has another name, and so may be a slip."""
    spec = next((spec for name, spec in named_functions().items() if caseless(name) == caseless(tool)), None)
    return spec if spec and caseless(re.split("[:.]", spec)[-1]) != caseless(tool) else None


def _stop(replay: Replay, reason: str) -> NoReturn:
    replay.stop(reason)
    raise ToolRefused(reason)
