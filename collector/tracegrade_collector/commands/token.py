"""`tracegrade token`."""

import sys
from typing import Annotated, Any, Literal

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.terminal import printable
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.screen import Screen, print_json
from tracegrade_collector.common.principals import Right

_DOING = {"read": "reading", "review": "reviewing", "ingest": "sending traces", "admin": "administration"}


def token(
    action: Annotated[Literal["create", "list", "revoke"], typer.Argument(case_sensitive=False, help="What to do.")],
    name: Annotated[str | None, typer.Argument(help="Whose token it is. Reviews and the audit log carry it.")] = None,
    role: Annotated[Right | None, typer.Option(case_sensitive=False, help="What the new token may do.")] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Narrow it to this tenant.")] = None,
    service: Annotated[str | None, typer.Option(metavar="NAME", help="Narrow it to this service.")] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="AGE", help="End it after an age such as 90d, or at an ISO time.")
    ] = None,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Create, list or revoke named tokens.

    A new token is printed once, and only its digest is stored. This takes the same tokens as 'delete'.
    """
    options = {"role": role, "tenant": tenant, "service": service, "expires": expires}
    given = {key: value for key, value in options.items() if value is not None}
    if action != "create" and given:
        raise TracegradeError(f"--{next(iter(given))} goes only with 'token create'")
    if (name is None) != (action == "list"):
        raise TracegradeError(f"'token {action}' {'takes no' if action == 'list' else 'needs a'} NAME")
    if action == "create" and role is None:
        raise TracegradeError("give --role: read, review, ingest or admin")
    for label, value in {"NAME": name, **{f"--{key}": value for key, value in given.items()}}.items():
        if value is not None and not (value.strip() and printable(value) == value):
            raise TracegradeError(f"{label} is empty, or is not text")
    with Client(url) as client:
        if action == "create":
            _show_new(client.request("POST", "/api/tokens", "ADMIN", json={"name": name, **given}).json(), as_json)
        elif action == "list":
            _show_all(client.request("GET", "/api/tokens", "ADMIN").json(), as_json)
        else:
            done = client.request("DELETE", "/api/tokens", "ADMIN", params={"name": name}).json()
            if as_json:
                return print_json(done)
            print(f"Revoked {name}." if done["revoked"] else f"{name} was revoked already.")


def _show_new(created: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json({"name": created["name"], "token": created["token"]})
    else:
        print(printable(created["token"]), flush=True)
        print("Keep it now: it cannot be shown again.", file=sys.stderr)
    if closed := [_DOING[right] for right in created["now_protected"]]:
        print(f"From now on the collector asks for a token for: {', '.join(closed)}.", file=sys.stderr)


def _show_all(found: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(found)
    if not found["tokens"]:
        return Screen().say("There is no named token. Make one with: tracegrade token create NAME --role read")
    rows = (
        (
            *(each["name"], each["role"], each["tenant"] or "all", each["service"] or "all", each["state"]),
            (each["expires_at"] or "never")[:16].replace("T", " "),
            each["created_by"],
        )
        for each in found["tokens"]
    )
    Screen().table(("Name", "Role", "Tenant", "Service", "State", "Expires (UTC)", "Made by"), rows, figures=False)
