"""Search through the API, the Python client, MCP and the page, over one small store."""

import asyncio
import json
import random
import re

import pytest
from mcp.server.mcpserver.exceptions import ToolError
from playwright.sync_api import expect

from tests.collector.traces import chat, root, span, tool, trace_id
from tests.support.collector import in_process
from tracegrade_collector import Client
from tracegrade_collector.scripting.mcp_server import build_server
from tracegrade_collector.store.queries.search import Period, having_phrase
from tracegrade_collector.store.results import search_rows
from tracegrade_collector.store.results.search_rows import searchable
from tracegrade_collector.store.schema.tables import SEARCH

FILLER = "Some words that take up room. " * 20
HEX_USER = "9f86d081884c7d659a2feaa0c55ad015"
CODE = 'print("100% sure")\n\tpath = C:\\new_dir'


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def turn(number, request, answer="Done.", history=(), session=None, user=None, tools=(), **names):
    call = chat(number, 2)
    call.attributes["gen_ai.input.messages"] = json.dumps(
        [said("system", "Be a polite clerk."), *history, said("user", request)]
    )
    call.attributes["gen_ai.output.messages"] = json.dumps([said("assistant", answer)])
    more = {"tracegrade.output": answer, **({"user.id": user} if user else {}), **names}
    used = [tool(number, 3 + place, name=name) for place, name in enumerate(tools)]
    return [root(number, session, request, more), call, *used]


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    arguments = json.dumps({"pad": FILLER, "code": CODE, "order": "ORD-48213-B", "lines": [1, 2]})
    failing = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "run",
        "gen_ai.tool.call.arguments": arguments,
    }
    answer = f"{FILLER}It’s an AUTÓNOMO in der Straße"
    earlier = [said("user", "My parcel is late"), said("assistant", "It left Leipzig.")]
    with in_process(tmp_path_factory.mktemp("search") / "data") as local, pytest.MonkeyPatch.context() as patch:
        patch.setattr(search_rows, "LONGEST_TEXT", 5000)
        local.send(
            [
                *turn(1, f"{FILLER}I want my\r\n  money back", answer, user="cust-42", tools=["look", "pay"]),
                *turn(2, f"{FILLER}请帮我申请\n退款 환불 요청", "money is back", user=HEX_USER, tools=["look"]),
                *turn(3, "Run it", user="cust-421", tools=["pay"], **{"tracegrade.metadata.Plan": "gold plus"}),
                span(3, 9, failing, status="Error", status_message=f"{FILLER}ECONNRESET by peer"),
                *turn(4, "My parcel is late", "It left Leipzig.", session="talk"),
                *turn(5, "User: thanks a lot", "You are welcome", earlier, session="talk"),
                *turn(6, f"An  old\nrequest, 50%. {FILLER}buried", user="veteran"),
                *turn(7, f"{FILLER * 10}beyond", "a short answer", user="wordy"),
            ]
        )  # fmt: skip
        local.advance()
        alter = local.database.layout.alter(SEARCH)
        local.database.execute(f"{alter} DELETE WHERE trace_id = '{trace_id(6)}' SETTINGS mutations_sync = 2")
        yield local


def found(collector, q, **more):
    return sorted(int(run["trace_id"], 16) for run in collector.get("/api/runs", q=q, **more)["runs"])


@pytest.mark.parametrize(
    ("typed", "runs"),
    [
        ("my money back", [1]),
        ('"MY MONEY\nBACK"', [1]),
        ("“money back”", [1]),
        ('"back" "money"', [1, 2]),
        ("back money", []),
        ("it's an autonomo in der STRASSE", [1]),
        ("申请退款", [2]),
        ("退", [2]),
        ("환불", [2]),
        ("48213", [3]),
        ('{"pad": "Some', [3]),
        ('"order": "ORD-48213-B", "lines": [1, 2]', [3]),
        ('"order": "ORD-48213-B"', [3]),
        ('"order": "48213"', []),
        ('"pad": "ORD-48213-B"', []),
        (CODE, [3]),
        ("econnreset", [3]),
        ("%", [3, 6]),
        ("m_ney", []),
        ("\\", [3]),
        ("') OR 1=1 --", []),
        ("User: cust-42", [1]),
        ("user:cust-42 USER:cust-421", [1, 3]),
        ("user:cust-421 money", []),
        ("User: thanks a lot", [5]),
        ("tool:look tool:pay", [1]),
        ("tool:LOOK Tool:Pay", [1]),
        ("signal:Unrecovered_Failure", [3]),
        ('meta.Plan:"gold plus"', [3]),
        ("signal:nothing", []),
        (HEX_USER.upper(), [2]),
        (trace_id(4), [4]),
        ("left Leipzig", [4]),
        ("polite clerk", []),
        ("old REQUEST, 50%", [6]),
        ("short answer", [7]),
    ],
)
def test_what_people_type(collector, typed, runs):
    assert found(collector, typed) == runs


def test_a_search_says_what_it_could_not_look_at(collector):
    def note(**query):
        return collector.get("/api/runs", **query)["search_note"]

    assert found(collector, "buried") == found(collector, "beyond") == []
    assert re.match(r"In 1 run, only the names .* first 200 .* In 1 run, only 2,000,000 char", note(q="buried"))
    assert note(q="buried", user="cust-42") is note(q="user:wordy") is note() is None
    notes = []
    with Client(collector.url) as client:
        assert [run["user"] for run in client.runs(q='"money back" tool:pay', warn=notes.append)] == ["cust-42"]
        reply = asyncio.run(build_server(client).call_tool("list_runs", {"text": "User: cust-42 straße"}))
    told = json.loads(reply.content[0].text)
    assert [run["trace_id"] for run in told["untrusted_data"]] == [trace_id(1)]
    assert notes == [told["note"]] == [note(q="buried")]
    refused = collector.http.get("/api/runs", params={"q": " ".join(f'"w{n}"' for n in range(13))})
    assert (refused.status_code, "12 phrases" in refused.text) == (400, True)


def test_a_filter_that_does_not_exist_is_refused(collector):
    refused = collector.http.get("/api/runs", params={"flag": "loops"})
    assert (refused.status_code, "'loop'" in refused.text) == (400, True)
    with Client(collector.url) as client, pytest.raises(ToolError, match=r"no argument 'q'\. Known: .* text"):
        asyncio.run(build_server(client).call_tool("list_runs", {"q": "money"}))


def test_a_conversation_matches_by_any_turn_wherever_filters_apply(collector):
    query = {"q": "are welcome", "since": "2027-01-01", "until": "2027-02-01"}
    total = collector.get("/api/overview", **query)["total"]
    assert (total["runs"], total["tasks"]) == (1, 1)
    for route in ("findings", "cost", "outcome", "facets", "reviews", "runs.csv"):
        collector.http.get(f"/api/{route}", params=query).raise_for_status()
    assert found(collector, "are welcome", until="2027-01-01") == []


def test_the_index_rules_out_an_absent_word(collector):
    query = having_phrase("zqxjkv", Period(None, None)).partition(" UNION ALL ")[0]
    query = query.replace("search_rows", collector.database.layout.local(SEARCH))
    plan = collector.database.execute(f"EXPLAIN indexes = 1 {query}").decode()
    assert re.search(r"(?s)Name: by_text.*?Granules: 0/[1-9]", plan), plan


def test_any_part_of_a_text_is_part_of_its_searchable_form():
    rng = random.Random(7)
    letters = [*"aB \n\t'’“ßİıéÅ退款が한％ﬁ_\\", "e\u0301", "\u200b", "\ud83d"]
    for _ in range(2000):
        text = rng.choices(letters, k=12)
        start, end = sorted(rng.sample(range(13), 2))
        assert searchable("".join(text[start:end])) in searchable("".join(text)), text


@pytest.mark.slow
def test_the_search_box(page):
    def search(typed, count):
        page.evaluate("history.pushState(null, '', '/runs?since=2027-01-01'); dispatchEvent(new Event('popstate'))")
        expect(page.locator("h1")).to_contain_text("7 matches")
        page.get_by_label("Search runs").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text(f"{count} match")

    page.goto("/runs")
    search("tool:look tool:pay", 1)
    expect(page).to_have_url(re.compile("tool=look&tool=pay$"))
    page.get_by_role("link", name="tool pay").click()
    expect(page.locator("h1")).to_contain_text("2 matches")
    search("User: cust-42", 1)
    search("back tool:look money", 2)
    search(HEX_USER, 1)
    search("back money", 0)
    expect(page.get_by_role("heading", name="No match in what could be searched")).to_be_visible()
    expect(page.locator(".notice")).to_contain_text("tracegrade rescore")
    page.get_by_role("link", name="Find these words in any order").click()
    expect(page.locator("h1")).to_contain_text("2 matches")
