"""Runs for the pages to show."""

import json

from tests.support.collector import START
from tests.support.traces import Script

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>'


def recent(minutes_ago=5, service="shop"):
    return Script(int(START - 60 * minutes_ago) * 10**9, service)


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def plain(request, minutes_ago=5, model="gpt-4o", tokens=1000, extra=None, **root):
    """At gpt-4o's prices it costs 0.0026 with 1,000 tokens."""
    script = recent(minutes_ago)
    with script.agent(extra={"tracegrade.input": request, **(extra or {})}, **root):
        script.model(tokens, model=model, asks=[])
    return script


def retried(minutes_ago=1):
    """The documentation's run: it costs 0.01176 and wastes 0.00316."""
    form = {"region": "Madrid", "activity": "consultoria"}
    script = recent(minutes_ago)
    context = {"user.id": "ana", "tracegrade.metadata.plan": "gold"}
    with script.agent("advisor", {"tracegrade.input": "Alta de autónomo en Madrid", **context}):
        script.reply(("check_requirements", {"region": "Madrid"}, "DNI"), tokens=1000, output=50)
        script.reply(("generate_form", form, "!AEAT is down"), tokens=1200, output=60, cached=1024)
        script.reply(("generate_form", form, "036-0001"), tokens=1400, output=60, cached=1024)
        script.model(1600, 90, 1024, asks=[], extra={"gen_ai.input.messages": said("user", "Date prisa")})
    return script


def chat(session="chat-1"):
    """Two turns. The second retries the first one's failure, which neither shows alone."""
    turns = [recent(20), recent(19)]
    for script, request, result in zip(turns, ("Refund me", "Try again"), ("!bank is away", "refunded"), strict=True):
        with script.agent(extra={"tracegrade.input": request, "session.id": session}):
            script.reply(("refund", {"order": 7}, result))
            script.reply()
    return turns


TRACEBACK = (
    "Traceback (most recent call last):\n" + '  File "agent.py", line 7, in run\n' * 40 + "KeyError: the very end"
)


def troubled():
    """A rate limit inside its first model call, code in a tool's arguments, and long errors."""
    script = recent(3 * 24 * 60)
    with script.agent(
        extra={"tracegrade.input": "Run my code"}, status="Error", status_message=f"It broke\n{TRACEBACK}"
    ):
        newest = {"gen_ai.input.messages": said("user", "Run my code"), "tracegrade.request.stored_prompt": True}
        with script.below(script.model(asks=[], extra=newest)):
            for status in (429, 200):
                script.span("POST", {"http.request.method": "POST", "http.response.status_code": status})
        script.tool("python", {"code": 'def f():\n    return "a"\n'}, error=f"No key\n{TRACEBACK}")
    return script


def hostile():
    script = recent(30, service=MARKUP)
    script.resource["service.version"] = MARKUP
    names = ("tracegrade.input", "tracegrade.output", "user.id", "session.id", f"tracegrade.metadata.{MARKUP}", MARKUP)
    with script.agent(MARKUP, dict.fromkeys(names, MARKUP), status="Error", status_message=MARKUP):
        script.reply((MARKUP, {MARKUP: MARKUP}, f"!{MARKUP}"))
        messages = {"gen_ai.input.messages": said("user", MARKUP), "gen_ai.output.messages": said("assistant", MARKUP)}
        script.model(model=MARKUP, extra=messages)
    return script


def long_run(steps):
    script = recent(40)
    with script.agent(extra={"tracegrade.input": "Read everything"}):
        for number in range(steps // 2):
            script.reply(("read_page", {"page": number}, "!torn out" if number == 900 else f"text of page {number}"))
    return script


def score(collector, *scripts):
    collector.send([span for script in scripts for span in script.spans])
    collector.advance()
