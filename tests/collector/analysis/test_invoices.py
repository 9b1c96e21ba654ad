"""`cost --invoice`. The files have the columns of the providers' real exports, and made-up figures."""

import json
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.support.command import tracegrade
from tests.support.production import play, reconfigure
from tests.support.traces import Script
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.analysis.invoices.exports import read_export
from tracegrade_collector.analysis.invoices.reconciliation import model_key
from tracegrade_collector.store.state.ledger import JudgeBill, save_paid
from tracegrade_scorers.tables.cells import read_amounts, read_counts, read_days

FILES = Path(__file__).parent / "invoices"
PRICES = "".join(
    f'[prices."{model}"]\ninput = 10\noutput = 0\n'
    for model in ("gpt-4o", "gpt-4.1", "gpt-4o-mini", "claude-sonnet-4-5", "claude-3-5-haiku-20241022")
)


def call(day, model, tokens=100_000, provider=None):
    """100,000 tokens cost a dollar."""
    script = Script(int(datetime(2026, 12, day, 12, tzinfo=UTC).timestamp() * 1e9))
    with script.agent():
        script.model(tokens, 0, asks=[], model=model, extra={"gen_ai.provider.name": provider})
    return script


def checked(local, *names, flags=("--json",)):
    files = [part for name in names for part in ("--invoice", FILES / name)]
    done = tracegrade("cost", *files, *flags, "--url", local.url)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) if "--json" in flags else done.stdout


def outline(result):
    return [(row["day"][-2:], row["model"], row["billed"], row["seen"], row["cause"]) for row in result["rows"]]


def test_openais_exports_show_each_cause(local):
    reconfigure(local, PRICES)
    play(local, call(1, "gpt-4o"), call(2, "gpt-4o"), call(2, "gpt-4.1"), call(2, "gpt-private"), call(4, "gpt-4.1"))
    play(local, call(1, "gpt-4o", provider="azure.ai.openai"), call(1, "claude-sonnet-4-5"), call(9, "gpt-4o"))
    save_paid(local.database, "2026-12-01T09", "one", JudgeBill("2026-12-01", "polite", "gpt-4o-mini", 3, 0.25))
    both = checked(local, "openai-cost.csv", "openai-usage.csv")
    assert outline(both) == [
        ("01", "gpt-4o-2024-08-06", 1, 1, None),
        ("01", "gpt-4o-mini-2024-07-18", 0.25, 0, "judges"),
        ("02", "gpt-4.1-2025-04-14", 2, 1, "another_price"),
        ("02", "gpt-4o-2024-08-06", 1250.5, 1, "untraced_traffic"),
        ("02", "gpt-private", 0.5, None, "unpriced_model"),
        ("02", "web search tool calls", 0.03, 0, "other_charge"),
        ("04", "gpt-4.1", 0, 1, "not_billed"),
    ]
    assert both["total"] == approx({"billed": 1254.28, "seen": 4, "difference": 1250.28, "judges": 0.25})
    shown = checked(local, "openai-cost.csv", flags=())
    assert "from 2026-12-01 to 2026-12-04" in shown and "$1,254.28" in shown and "add the export of tokens" in shown
    tokens = checked(local, "openai-usage.csv")
    assert tokens["total"]["billed"] is None
    assert [(row["billed_tokens"], row["seen_tokens"], row["cause"]) for row in tokens["rows"][2:4]] == [
        (100_000, 100_000, None),
        (125_050_000, 100_000, "untraced_traffic"),
    ]


def test_anthropics_display_names_match_and_a_steady_ratio_is_a_price(local):
    reconfigure(local, PRICES)
    play(local, call(1, "claude-sonnet-4-5"), call(2, "claude-sonnet-4-5", 200_000))
    play(local, call(2, "claude-3-5-haiku-20241022", 1400))
    expected = [
        ("01", "Claude Sonnet 4.5", 1.1, 1, "another_price"),
        ("02", "Claude Haiku 3.5", 0.01, approx(0.014), None),  # rounded to the cent
        ("02", "Claude Sonnet 4.5", 2.2, 2, "another_price"),
        ("03", "Claude Opus 4.5", 3, 0, "untraced_traffic"),
        ("03", "web_search", 0.05, 0, "other_charge"),
    ]
    assert outline(checked(local, "anthropic-cost.csv")) == expected
    assert outline(checked(local, "anthropic-cost.csv", "anthropic-usage.csv")) == expected
    twice = tracegrade("cost", *["--invoice", FILES / "anthropic-cost.csv"] * 2, "--url", local.url)
    assert twice.returncode == 2 and "would count twice" in twice.stderr


def test_an_export_that_is_not_grouped_is_compared_day_by_day(local, tmp_path):
    reconfigure(local, PRICES)
    play(local, call(1, "gpt-4o"), call(1, "gpt-4.1"), call(1, "claude-sonnet-4-5"))
    (path := tmp_path / "cost.csv").write_text(
        "start_time,amount_value,line_item\n1796083200,2.0,\n1796169600,0E-6176,\n"
    )
    assert outline(checked(local, path)) == [("01", None, 2, 2, None)]


def test_a_file_that_a_spreadsheet_saved_again_reads_the_same(tmp_path):
    saved = """Costes de diciembre;;;;;

Usage Date (UTC);Model;Token type;Cost (USD);List price (USD);Cost type
01/12/2026;Claude Sonnet 4.5;input_no_cache;$1,10;1,1;token
;;;;;
02/12/2026 0:00;Claude Sonnet 4.5;output;1.202,20 $;;token
Total;;;1.203,30;;
"""
    (path := tmp_path / "cost.csv").write_text(saved, encoding="utf-16", newline="\r\n")
    lines = [(line.day, line.name, line.cost) for line in read_export(path).lines]
    assert lines == [(date(2026, 12, 1), "Claude Sonnet 4.5", 1.1), (date(2026, 12, 2), "Claude Sonnet 4.5", 1202.2)]


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("", "no row below the header"),
        ("2026-12-01,a,1\n2026-12-02,a,lots", "line 3: cost_usd 'lots' is not a number"),
        ("2026-12-01,a,1e999", "is not a number"),
        ("2026-12-41,a,1", "line 2: usage_date_utc '2026-12-41' is not a date"),
        (",a,1", "line 2: it has no usage_date_utc"),
        ("2026-12-01,a,1,50", "line 2: it has more cells than the header"),
        ("01/12/2026,a,1", "Say which month it is with --month"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, complaint):
    (path := tmp_path / "cost.csv").write_text(f"usage_date_utc,model,cost_usd\n{rows}")
    with pytest.raises(TracegradeError, match=complaint):
        read_export(path)


def test_another_file_or_currency_is_refused(tmp_path):
    for text, complaint in (
        ("a,b\n1,2", "not a CSV export"),
        ("start_time,amount_value,amount_currency\n1796083200,1,eur", "'eur'"),
    ):
        (path := tmp_path / "cost.csv").write_text(text)
        with pytest.raises(TracegradeError, match=complaint):
            read_export(path)


@pytest.mark.parametrize(
    "cell",
    ["2026-12-01 23:00", "2026-11-30T20:00-05:00", "1796083200", "46357", "1-Dec-26", "12/1/26 12:00 AM", "1.12.2026"],
)
def test_dates_as_they_are_written(cell):
    assert read_days([cell], "2026-12") == {cell: date(2026, 12, 1)}


@given(st.integers(-(10**10), 10**10), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_with_any_marks(cents, marks):
    spelling = str.maketrans(",.", marks)
    amount, count = f"{cents / 100:,.2f}".translate(spelling), f"{abs(cents):,}".translate(spelling)
    assert (read_amounts([amount], ".")[amount], read_counts([count])[count]) == (cents / 100, abs(cents))


def test_a_model_has_one_key_under_all_its_names():
    groups = [
        ("Claude Sonnet 4", "claude-sonnet-4-0", "anthropic/claude-sonnet-4-20250514"),
        ("Claude Sonnet 4.5", "claude-sonnet-4-5-20250929"),
        ("Claude Haiku 3.5", "claude-3-5-haiku-latest"),
        ("gpt-4o-2024-08-06", "openai:GPT-4o"),
        ("gpt-4o-mini",),
    ]
    keys = [set(map(model_key, names)) for names in groups]
    assert all(len(each) == 1 for each in keys) and len(set().union(*keys)) == len(groups)


def test_embeddings_and_hosted_tools_have_lines_of_their_own_everywhere(local):
    reconfigure(local, PRICES)
    scripts = [call(2, "gpt-4o", provider="openai") for _ in range(2)]
    scripts[0].spans[1].attributes["tracegrade.usage.hosted_calls"] = '{"web_search": 3}'
    for script, model in zip(scripts, ("text-embedding-3-large", "my-embedder"), strict=True):
        with script.below(script.spans[0]):
            script.model(1_000_000, None, model=model, extra={"gen_ai.operation.name": "embeddings"})
    play(local, *scripts)
    report = local.get("/api/cost", by="model", since="2026-12-01")
    rows = {row["name"]: (row["calls"], row["cost"], row["unpriced_share"]) for row in report["rows"]}
    assert rows == {
        "gpt-4o": approx((2, 2, 0)),
        "text-embedding-3-large": approx((1, 0.13, 0)),
        "hosted:web_search": approx((3, 0.03, 0)),
        "my-embedder": (1, None, 1),
    }
    assert (report["total"]["cost"], report["total"]["unpriced_share"]) == approx((2.16, 1 / 7))
    assert local.sql("SELECT sum(cost), countIf(kind = 'other') FROM charges") == [approx([2.16, 0])]
    for view in ("runs", "tasks"):
        stored = local.sql(f"SELECT cost_embeddings, cost_hosted_tools, llm_calls FROM {view} ORDER BY cost_total")
        assert stored == [approx([0.13, 0.03, 1]), [None, None, 1]]
    cost = local.get(f"/api/runs/{scripts[0].trace_id}")["cost"]
    assert (cost["embeddings"], cost["hosted_tools"], cost["total"]) == approx((0.13, 0.03, 1.16))
    lines = outline(checked(local, "openai-cost.csv", "openai-usage.csv"))
    assert ("02", "web search tool calls", 0.03, approx(0.03), None) in lines
    assert ("02", "text-embedding-3-large", 0, approx(0.13), "not_billed") in lines
