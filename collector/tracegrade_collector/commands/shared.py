"""The options that the analysis commands have in common."""

import functools
import inspect
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer

from tracegrade._shared.collector_client import Client
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted
from tracegrade_collector.common.time_parsing import ALL_TIME, parse_moment

Command = Callable[..., None]


def _checked_moment(parameter: typer.CallbackParam, text: str | None) -> str | None:
    try:
        if text is not None and (parameter.name, text.lower()) != ("since", ALL_TIME):
            parse_moment(text, time.time())
    except ValueError as error:
        raise TracegradeError(f"--{parameter.name}: {error}") from error
    return text


def _narrowing(help: str, metavar: str = "NAME", **more: Any) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Which runs", **more)


Since = Annotated[
    str,
    _narrowing("The start of the period: an age such as 7d, an ISO time, or all.", "WHEN", callback=_checked_moment),
]
Until = Annotated[
    str | None,
    _narrowing(
        "The end of the period, as an age or a time. After an age in --since, the default is now.",
        "WHEN",
        callback=_checked_moment,
    ),
]
Service = Annotated[str | None, _narrowing("Only runs of this service.")]
AgentName = Annotated[str | None, _narrowing("Only runs of this agent.")]
Version = Annotated[str | None, _narrowing("Only runs with this service.version.")]
Environment = Annotated[str | None, _narrowing("Only runs in this environment.")]
Tenant = Annotated[str | None, _narrowing("Only runs for this tenant.")]
User = Annotated[str | None, _narrowing("Only runs for this user.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]


@dataclass(frozen=True, kw_only=True)
class CommandFilter:
    """Which runs a command looks at."""

    since: Since
    until: Until = None
    service: Service = None
    agent: AgentName = None
    version: Version = None
    environment: Environment = None
    tenant: Tenant = None
    user: User = None

    @property
    def query(self) -> dict[str, str]:
        return {key: value for key, value in asdict(self).items() if value}

    @property
    def period(self) -> str:
        if self.until:
            return f"from {self.since} to {self.until}"
        if self.since.lower() == ALL_TIME:
            return "at any time"
        return f"in the last {self.since}" if self.since[-1:].lower() in "smhdw" else f"since {self.since}"

    def why_empty(self, client: Client) -> str:
        """Completes "There are", and says where to look instead."""
        facets, none = client.get("/api/facets", **self.query), f"no runs {self.period}"
        if not facets["any_runs"]:
            return f"{none}: the collector has scored none yet"
        if found := facets["elsewhere"]:
            first, last = found["first"][:10], found["last"][:10]
            return f"{none}, but {counted(found['runs'], 'run')} from {first} to {last}. Try --since {first}"
        for key, known in client.get("/api/facets")["values"].items():
            if key in self.query and self.query[key] not in known:
                return f"{none} with --{key} {self.query[key]}. The latest have: {', '.join(known[:10]) or 'none'}"
        return f"{none} that have all these names"


def scoped(since: str) -> Callable[[Command], Command]:
    """Makes options of the fields of CommandFilter, and passes them as the command's first parameter."""

    def decorate(command: Command) -> Command:
        _, *own = inspect.signature(command).parameters.values()
        fields = dict(inspect.signature(CommandFilter).parameters)
        fields["since"] = fields["since"].replace(default=since)
        parameters = [*own, *fields.values()]

        @functools.wraps(command)
        def with_scope(**given: Any) -> None:
            command(CommandFilter(**{name: given.pop(name) for name in fields}), **given)

        with_scope.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_scope.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_scope

    return decorate
