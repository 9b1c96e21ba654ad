import pytest

from tracegrade._shared.server_sent_events import EventParser

LINES = ["\ufeffdata: añ\u2028o", "", ": ping", "", "event: error", "data:a", "data:  b", "id: 1", "", "data: last"]


@pytest.mark.parametrize("ends", [["\n"], ["\r\n"], ["\r"], ["\r\n", "\n"], ["\n", "\r\n"]])
@pytest.mark.parametrize("size", [1, 2, 3, 5, 7, 1000])
def test_events_do_not_depend_on_line_ends_or_on_where_the_bytes_are_split(ends, size):
    body = "".join(line + ends[index % len(ends)] for index, line in enumerate(LINES)).encode()
    parser = EventParser()
    events = [event for at in range(0, len(body), size) for event in parser.feed(body[at : at + size])]
    assert [event[:2] for event in events if event.data] == [("", "añ\u2028o"), ("error", "a\n b")]
    events += parser.finish()
    assert events[-1].data == "last"
    assert b"".join(event.raw for event in events) == body
