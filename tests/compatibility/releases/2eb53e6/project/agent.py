"""A library's help desk, written against the release. It needs no model."""

import tracegrade


@tracegrade.tool
def find_book(title):
    return "Error: no such title" if title == "Atlantis" else {"title": title, "shelf": "B4"}


@tracegrade.tool(side_effects=True)
def lend_book(title):
    return "loan L-1"


@tracegrade.tool(handover=True)
def call_librarian():
    return "on the way"


def think(prompt, text=None, tool=None, **arguments):
    with tracegrade.llm_call("desk-1.5", provider="openai", messages=prompt) as call:
        call.usage(input_tokens=1000, output_tokens=50, cached_input_tokens=200, cache_write_tokens=100)
        call.response(text, tool_calls=[{"name": tool.__name__, "arguments": arguments}] if tool else None)
    return tool(**arguments) if tool else text


@tracegrade.agent(name="desk")
def agent(message, history=(), context=None):
    verb, _, title = message.partition(" ")
    if verb == "Find":
        for _ in range(3 if title == "Atlantis" else 1):
            think(message, tool=find_book, title=title)
    elif verb == "Lend":
        think(message, tool=lend_book, title=title)
    elif verb == "Help":
        think(message, tool=call_librarian)
    greeting = f" Hello again, {context['reader']}." if context and history else ""
    return think(message, f"Done: {message}.{greeting}")
