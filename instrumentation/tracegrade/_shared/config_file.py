"""Where `tracegrade.toml` is and how its keys may be spelled. The instrumentation reads a few of them too."""

import os
import re
from pathlib import Path

_DEFAULT_PATH = Path("tracegrade.toml")


def config_path() -> Path | None:
    """`TRACEGRADE_CONFIG`, else `./tracegrade.toml` if it exists."""
    if named := os.environ.get("TRACEGRADE_CONFIG"):
        return Path(named)
    return _DEFAULT_PATH if _DEFAULT_PATH.exists() else None


def plain_key(key: object) -> str:
    """Keys of the config and of a suite are read in any letter case and with any separator."""
    return re.sub(r"[\s_-]", "", str(key)).lower()
