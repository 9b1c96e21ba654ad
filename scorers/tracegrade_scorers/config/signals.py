"""`[signals]`: more phrases for the signals that read prose."""

from typing import Annotated

from pydantic import BeforeValidator

from tracegrade_scorers.config.fields import listed
from tracegrade_scorers.config.scoring import Name
from tracegrade_scorers.config.section import Section

Phrases = Annotated[tuple[Name, ...], BeforeValidator(listed)]


class SignalPhrases(Section):
    trouble: Phrases = ()
    """An answer that has one of these tells the user that something went wrong."""
    giving_up: Phrases = ()
    """A sentence that has one of these says that the agent cannot do what was asked."""
    examples: Phrases = ()
    """An identifier that follows one of these is an example of a format."""
    common_words: Phrases = ()
    """A dozen or so of the commonest words of another language, such as `und` and `nicht`. Answers in that language
    are then read too, with the phrases above."""
