"""How the instrumentation learns which signs of failure the readers will ask about: from a config file or a replay.

Each reader uses only the signs in its own config, so knowing too many does no harm, and none is ever forgotten.
"""

import json
import logging
import os
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from opentelemetry import baggage

from tracegrade._shared.config_file import config_path, plain_table, read_tables
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.failure_signs import DEFAULT_SIGNS, Sign, signs_of
from tracegrade._shared.interception import STARTED_FOR_REPLAY

ENVIRONMENT_SIGNS = "TRACEGRADE_REPLAY_SIGNS"  # for a command
SIGNS_KEY = "tracegrade.replay.signs"  # in the baggage of a request to a service

_known = dict.fromkeys(DEFAULT_SIGNS)


def learn_signs(signs: Iterable[Sign]) -> None:
    _known.update(dict.fromkeys(signs))


def known_signs() -> list[Sign]:
    _learn_from_config()
    if STARTED_FOR_REPLAY:  # anyone can send baggage, so other processes take no pattern from it
        _learn_from_replay(str(os.environ.get(ENVIRONMENT_SIGNS) or baggage.get_baggage(SIGNS_KEY) or ""))
    return list(_known)


def signs_for_agent() -> str:
    """What a replay tells an agent in another process. Empty if there are only the defaults."""
    added = [(sign.kind, sign.text) for sign in list(_known) if sign not in DEFAULT_SIGNS]
    return json.dumps(added, separators=(",", ":")) if added else ""


@lru_cache(maxsize=16)
def _learn_from_replay(text: str) -> None:
    try:
        learn_signs([_usable(Sign(*pair)) for pair in json.loads(text or "[]")])
    except (ValueError, TypeError, re.error) as error:
        _warn(f"the replay's signs cannot be read ({error})")


@cache
def _learn_from_config() -> None:
    """Only once a result is hidden, so that most programs never open the file."""
    if (path := config_path()) is None:
        return
    try:
        config = read_tables(path)
        failure = plain_table(config.get("failure", {}))
        patterns = [
            text for facts in config.get("tools", {}).values() for text in _texts(plain_table(facts), "failurepattern")
        ]
        learn_signs(
            [_usable(sign) for sign in signs_of(_texts(failure, "prefixes"), _texts(failure, "keys"), tuple(patterns))]
        )
    except TracegradeError as error:
        _warn(str(error))
    except (ValueError, TypeError, AttributeError, RecursionError, re.error) as error:
        _warn(f"{path} cannot be read ({error})")


def _texts(table: dict[str, Any], key: str) -> tuple[str, ...]:
    value = table.get(key, [])
    return (value,) if isinstance(value, str) else tuple(value)


def _usable(sign: Sign) -> Sign:
    sign.cause_in("")  # raises for a bad pattern, or for what is no text
    return sign


def _warn(cause: str) -> None:
    logging.getLogger("tracegrade").warning("tracegrade: %s. Hidden results get only the default failure signs", cause)
