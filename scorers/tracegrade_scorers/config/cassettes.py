"""`[cassettes]`: what may differ between a request and its recording."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from tracegrade_scorers.config.fields import listed
from tracegrade_scorers.config.section import Section


class CassettesConfig(Section):
    ignore: Annotated[tuple[re.Pattern[str], ...], BeforeValidator(listed)] = ()
    """Text that matches one of these patterns is left out when a request is compared with a recording. Session ids,
    ids that a client makes and timestamps are always left out."""
