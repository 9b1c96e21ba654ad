"""The collector's HTTP address, and the OTLP signals that it takes."""

from typing import Literal
from urllib.parse import urlsplit

from tracegrade._shared.errors import TracegradeError

DEFAULT_URL = "http://127.0.0.1:4318"


def base_url(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1/traces")


def checked_url(url: str) -> str:
    url = url if "://" in url else f"http://{url}"
    try:
        address = urlsplit(url)
        if address.scheme in ("http", "https") and address.hostname and address.port != 0:
            return url
    except ValueError:
        pass
    raise TracegradeError(f"the collector's address must look like {DEFAULT_URL}, not {url.rpartition('@')[2]!r}")


Signal = Literal["traces", "logs", "metrics"]
