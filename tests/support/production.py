import time
import tomllib

from tests.support.traces import Script
from tracegrade_scorers.checks.base import Check
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.config.scoring import Selection
from tracegrade_scorers.model.score import Score


class Probe(Check):
    """A check whose score is whatever `look` returns for the graded run."""

    def __init__(self, name, look, level="run", version=""):
        super().__init__(name, version, level, Selection())
        self._look = look

    def _score(self, graded):
        return self._look(graded) or Score()


def config_of(text):
    return Config.model_validate(tomllib.loads(text))


def reconfigure(local, text, **settings):
    local.extensions.resources.close()
    local.restart_scoring(config_of(text), **settings)


def task(local, *tools, version="1", service="shop", session=None, ago=5, tokens=1000, error=None, more=None):
    """A run that calls each tool in a reply of its own. A tool is a name, or (name, arguments, result)."""
    script = Script(int((local.clock.now - ago) * 1e9), service)
    script.resource["service.version"] = version
    attributes = {"tracegrade.input": "Hello", "gen_ai.conversation.id": session, **(more or {})}
    with script.agent("clerk", attributes, **({"status": "Error", "status_message": error} if error else {})):
        for tool in tools:
            script.reply((tool, {}, "ok") if isinstance(tool, str) else tool, tokens=tokens)
        script.reply(tokens=tokens)
    return script


def play(local, *scripts):
    local.send([span for script in scripts for span in script.spans])
    local.advance()


def eventually(look, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.1)
    return found
