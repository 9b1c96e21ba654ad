"""Keeps secrets out of the collector's logs and errors."""

import logging
from dataclasses import astuple
from urllib.parse import unquote

from tracegrade._shared.masking import Masker
from tracegrade_collector.common.settings import Settings

_SHORTEST = 4  # masking a shorter one would reveal it, and garble the message


class Redactor(logging.Formatter):
    """Hides our own secrets, and anything that looks like one: an error can quote a span or a webhook's address."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("tracegrade: %(message)s")
        password = (settings.clickhouse or "").partition("://")[2].rpartition("@")[0].partition(":")[2]
        known = {*astuple(settings.secrets), password, unquote(password)}
        self._known = sorted((secret for secret in known if len(secret) >= _SHORTEST), key=len, reverse=True)
        self._masker = Masker()

    def redact(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, "[masked:secret]")
        return text

    def format(self, record: logging.LogRecord) -> str:
        return self._masker.mask(self.redact(super().format(record)))

    def install(self) -> None:
        handler = logging.StreamHandler()
        handler.setFormatter(self)
        logging.basicConfig(handlers=[handler], force=True)
