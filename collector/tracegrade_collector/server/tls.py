"""The certificate that both ports present."""

import ssl
from pathlib import Path
from typing import NamedTuple, NoReturn

from tracegrade._shared.errors import TracegradeError


class Certificate(NamedTuple):
    context: ssl.SSLContext
    chain: bytes
    key: bytes


def load_identity(cert: Path, key: Path | None) -> Certificate:
    """Without `key`, the certificate's file holds the key too."""
    key = key or cert

    def encrypted() -> NoReturn:
        raise TracegradeError(f"{key}: the key is encrypted. Decrypt it with: openssl pkey -in FILE")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        identity = Certificate(context, cert.read_bytes(), key.read_bytes())
        context.load_cert_chain(cert, key, encrypted)
    except ssl.SSLError as error:
        if error.reason == "KEY_VALUES_MISMATCH":
            raise TracegradeError(f"{key} is not the key of the certificate in {cert}") from error
        cause = f" ({error.reason})" if error.reason else ""
        raise TracegradeError(f"expected a PEM certificate in {cert} and its PEM key in {key}{cause}") from error
    except OSError as error:
        raise TracegradeError(f"cannot read {error.filename}: {error.strerror}") from error
    return identity
