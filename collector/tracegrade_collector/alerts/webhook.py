"""Posts alerts to a webhook. Its address is a secret, and appears in no message."""

import logging
import os
import re
from typing import Any

import httpx

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.terminal import one_line
from tracegrade_scorers.config.alerts import Alerts

DEFAULT_VARIABLE = "TRACEGRADE_WEBHOOK_URL"
_INVISIBLE = "\u200b"
_INERT = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "'", "@": f"@{_INVISIBLE}", "](": f"]{_INVISIBLE}("}


def webhook_url(alerts: Alerts) -> httpx.URL | None:
    """The environment wins over the file."""
    variable = alerts.webhook_env or DEFAULT_VARIABLE
    text, source = os.environ.get(variable, "").strip(), variable
    if not text and alerts.webhook_url:
        text, source = alerts.webhook_url.get_secret_value().strip(), "alerts.webhook_url"
    elif not text and alerts.webhook_env:
        name = variable if re.fullmatch(r"\w+", variable) else "that it names"
        raise TracegradeError(f"alerts.webhook_env: the environment variable {name} is not set")
    elif not text:
        return None
    try:
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise TracegradeError(f"{source}: the webhook should be an http(s) address")


def inert(text: str) -> str:
    """Span text must not mention anyone, link anywhere or format anything in a chat."""
    escaped = re.sub("|".join(map(re.escape, _INERT)), lambda match: _INERT[match[0]], one_line(text, 1500))
    return re.sub(r"(?<=:)(?=//)|(?<=\w)(?=\.[^\W\d]{2})", _INVISIBLE, escaped)


def post(url: httpx.URL, event: dict[str, Any]) -> str | None:
    """Returns the cause if it fails. Slack reads `text` and ignores `alert`, which is for other receivers."""
    logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each address at INFO
    text = inert(f"{'Firing' if event['state'] == 'firing' else 'Resolved'}: {event['name']}. {event['detail']}")
    body = {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False, "alert": event}
    try:
        with httpx.stream("POST", url, json=body, timeout=10) as response:
            return None if response.is_success else f"HTTP {response.status_code}"
    except Exception as error:  # its message may hold the address
        return type(error).__name__
