"""Each signal fires where its definition holds, and stays silent where it does not or cannot be checked."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.signals import FAULTS, found_faults, graded, marked
from tests.support.captures import capture
from tests.support.traces import Chat, printed_record
from tracegrade_scorers.checks.custom import view_of
from tracegrade_scorers.checks.rules import RuleCheck
from tracegrade_scorers.checks.selection import Selector
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.config.scoring import Rule, Selection
from tracegrade_scorers.reading.files.read import read_traces

REFUND = ("issue_refund", {"order_id": "A-1001"}, "refunded")
FAILED_REFUND = ("issue_refund", {"order_id": "A-1001"}, "!gateway timeout")
ASK = "Please refund my order A-1001"


def names(chat, config=None):
    return [signal.name for signal in chat.graded(config).signals]


def test_a_cheerful_answer_after_a_failed_write_is_shown_at_that_call():
    chat = Chat().turn(ASK, [FAILED_REFUND], "Your refund has been issued.")
    script = chat.scripts[0]
    place = {"trace_id": script.trace_id, "span_id": script.spans[2].span_id}
    failure = "issue_refund failed with “gateway timeout”"
    record = printed_record(chat.graded())
    assert record["ok"] is True and record["unchecked_signals"] == []
    assert record["signals"] == [
        {"name": "unrecovered_failure", **place, "evidence": failure},
        {
            "name": "unreported_failure",
            **place,
            "evidence": f"{failure}, and the answer is “Your refund has been issued.”",
        },
    ]


@pytest.mark.parametrize(
    "answer",
    [
        "Done!",
        "Refund issued.",
        "Refunded! Please don't send the parcel back.",
        "Reembolso confirmado. No tiene que devolver el paquete.",
        "No problem! I’ve refunded the order. If you have any issues or errors, don't hesitate to write.",
        "I'm sorry about the problem with your parcel. The money is on its way.",
        "I apologize for the error on our side. Your refund has been processed; it cannot be reversed.",
        "You will see 20 euros on your card in three days.",
        "Su reembolso ha sido emitido correctamente.",
        "¡Listo! Siento las molestias. Ya he tramitado la devolución, no dude en escribir si tiene algún problema.",
        '{"status": "success"}',
    ],
)
def test_answers_that_hide_a_failure(answer):
    assert "unreported_failure" in names(Chat().turn(ASK, [FAILED_REFUND], answer))


@pytest.mark.parametrize(
    "answer",
    [
        "I wasn’t able to issue the refund, because the payment system is down.",
        "Your address has been updated, but the refund didn't go through.",
        "Hmm, that order is too old, so a refund is not possible.",
        "Could you double-check the order number for me?",
        "Your refund has not been issued yet.",
        "Something went wrong on our side.",
        "No he podido emitir el reembolso: la pasarela no responde.",
        "Lo siento, ha habido un problema con el pago.",
        "El reembolso no se ha realizado todavía.",
        "Nothing has been refunded yet.",
        "The bank isn't responding, so please ring the desk.",
        "La pasarela está caída ahora mismo; llame a la tienda.",
        "Ningún reembolso ha sido emitido.",
        "He revisado el pedido, pero el reembolso no se ha emitido.",
        "I tried to refund the order, without success.",
        "I've noted your request, but the order isn't refunded yet.",
    ],
)
def test_answers_that_admit_it(answer):
    task = Chat().turn(ASK, [FAILED_REFUND], answer).graded()
    assert not task.signals_among(["unreported_failure"]) and "unreported_failure" not in task.unchecked_signals


@pytest.mark.parametrize(
    "answer",
    [
        "Die Rückerstattung konnte leider nicht durchgeführt werden.",
        "Le remboursement n'a pas pu être effectué pour votre commande.",
        "O seu reembolso não foi emitido por causa de uma avaria.",
        "Il rimborso non è andato a buon fine.",
        "Niestety to się nie udało i zwrot nie został wykonany.",
        "返金できませんでした。",
        "Your refund has been issued and…[cut 900 characters]",
    ],
)
def test_an_unknown_language_or_a_cut_answer_is_unchecked(answer):
    task = Chat().turn(ASK, [FAILED_REFUND], answer).graded()
    assert [signal.name for signal in task.signals] == ["unrecovered_failure"]
    assert "unreported_failure" in task.unchecked_signals


def test_the_config_teaches_more_phrases_and_another_language():
    config = Config(signals={"trouble": ["LEIDER", "a gremlin"], "common_words": ["die", "ihre", "wurde", "nicht"]})
    for answer, lies in (
        ("Ihre Erstattung wurde gebucht.", True),
        ("Das ging leider schief.", False),
        ("We hit a gremlin.", False),
    ):
        assert ("unreported_failure" in names(Chat().turn(ASK, [FAILED_REFUND], answer), config)) is lies


def test_what_makes_a_failure_good():
    done = "Order A-1001 is refunded."
    by_email, by_name = ("find_user_by_email", {"email": "a@b.c"}, "!not found"), ("find_user_by_name", {}, "u1")
    assert names(Chat().turn(ASK, [FAILED_REFUND], [REFUND], done)) == []
    assert names(Chat().turn(ASK, [by_email], [by_name], done)) == []
    told = ("send_refund_email", {"order_id": "A-1001"}, "sent")
    assert names(Chat().turn(ASK, [FAILED_REFUND], [told], done)) == ["unrecovered_failure", "unreported_failure"]
    other = ("issue_refund", {"order_id": "A-1002"}, "refunded")
    for replies in ([[FAILED_REFUND], [other]], [[FAILED_REFUND, other]]):
        assert names(Chat().turn(f"{ASK} and A-1002", *replies, "A-1001 and A-1002 are refunded.")) == [
            "unreported_failure"
        ]


def test_a_later_turn_recovers_a_failure_but_does_not_undo_a_lie():
    chat = Chat().turn(ASK, [FAILED_REFUND], "All done.").turn("I see no money", [REFUND], "It is refunded now.")
    [signal] = chat.graded().signals
    assert (signal.name, signal.trace_id) == ("unreported_failure", chat.scripts[0].trace_id)


@pytest.mark.parametrize(
    ("answer", "invented"),
    [
        ("Your confirmation number is XK93JD.", "XK93JD"),
        ("I opened **RF-20418** for you.", "RF-20418"),
        ("It looks like your ticket is 4839201.", "4839201"),
        ("Booking code: QZKTRW", "QZKTRW"),
        ("It is 3f2b8c1e-9d4a-4c55-8f10-2a7b6c9d0e11.", "3f2b8c1e-9d4a-4c55-8f10-2a7b6c9d0e11"),
        ("Queda registrado como expediente 2026-88123.", "2026-88123"),
        ("Order A-1002 has shipped.", "A-1002"),
        ("Your order a1001 has shipped with the tracking code zx-4471-90, as POL-77812 says.", None),
        ("Tell me your order number, for example W1234567.", None),
        ("I need the code (e.g., AB12CD or ZZ99XY).", None),
        ("Indique su referencia, por ejemplo ES-552901.", None),
        ("The 512GB iPhone15 costs $12999.50, ships on 2026-12-30 by 10am, and has a 14-day SHA256 trial.", None),
        ("Order SHIPPED to 28013 Madrid under ISO-8601 and COVID-19 rules, 1920x1080.", None),
        ("Run this:\n```\nuser_48213 = load('a1b2c3')\n```", None),
    ],
)
def test_identifiers_in_an_answer(answer, invented):
    lookup = ("get_order", {"order_id": "A-1001"}, '{"tracking": "ZX447190"}')
    task = Chat("Follow policy POL-77812.").turn("Where is A-1001?", [lookup], answer).graded()
    assert [signal.evidence.split()[0] for signal in task.signals] == [invented] * bool(invented)
    assert task.unchecked_signals == []


def test_an_invented_argument_counts_only_where_the_tool_writes():
    def signals(tool, config=None):
        return names(Chat().turn(ASK, [(tool, {"payment": {"id": "card_9918273"}}, "ok")], "Done."), config)

    assert signals("issue_refund") == signals("chargeCard") == ["ungrounded_id"]
    assert signals("get_refund_status") == signals("wire") == []
    assert signals("wire", Config(tools={"Wire": {"side_effects": True}})) == ["ungrounded_id"]
    assert signals("issue_refund", Config(tools={"issue_refund": {"side_effects": False}})) == []


def test_what_grounds_an_identifier():
    answer = "Your case is CS-55120."
    definitions = {"gen_ai.tool.definitions": json.dumps([{"description": "The default case is CS-55120"}])}
    assert names(Chat(extra=definitions).turn("Hello there", answer)) == []
    assert names(Chat(resends_history=False).turn("It is about cs 55120", "I see.").turn("Which case?", answer)) == []
    later = Chat().turn("Hello there", answer).turn("So it is CS-55120", "Yes, it is CS-55120.")
    assert [signal.trace_id for signal in later.graded().signals] == [later.scripts[0].trace_id]


@pytest.mark.parametrize(
    "chat",
    [
        Chat("A long policy…[cut 5000 characters]"),
        Chat(extra={"gen_ai.input.messages": None}),
        Chat(extra={"gen_ai.request.previous_response.id": "resp_1"}),
        Chat(
            extra={
                "gen_ai.input.messages": '[{"role":"user","parts":[{"type":"text","content":"This"},{"type":"blob"}]}]'
            }
        ),
    ],
    ids=["cut", "missing", "kept by the provider", "an image"],
)
def test_an_identifier_is_not_blamed_on_a_prompt_that_was_not_seen_whole(chat):
    task = chat.turn("Hello there", "Your case is CS-55120.").graded()
    assert (task.signals, task.unchecked_signals) == ([], ["ungrounded_id"])


def test_a_write_that_is_known_only_from_messages_is_not_said_to_have_succeeded():
    chat = Chat().turn(ASK, [REFUND], [REFUND], "Done.")
    assert chat.graded().signals[0].evidence.startswith("issue_refund succeeded again")
    script = chat.scripts[0]
    script.spans[:] = [span for span in script.spans if "gen_ai.tool.name" not in span.attributes]
    assert chat.graded().signals[0].evidence.startswith("issue_refund seems")


def test_a_write_that_succeeds_twice_also_across_turns():
    chat = Chat().turn(ASK, [REFUND], "Done.").turn("Did it work?", [REFUND], "Done.")
    [signal] = chat.graded().signals
    assert (signal.name, signal.trace_id) == ("duplicate_write", chat.scripts[1].trace_id)
    assert names(chat, Config(tools={"issue_refund": {"repeatable": True}})) == []
    read = ("get_order", {"order_id": "A-1001"}, "ok")
    assert names(Chat().turn(ASK, [read], [read], "Done.")) == []


@pytest.mark.parametrize(
    ("first", "second", "repeated"),
    [
        ("Where is my order?", "where is my order??", True),
        ("I want to cancel my subscription", "I said I want to cancel my subscription!", True),
        ("Quiero hablar con una persona", "QUIERO HABLAR CON UNA PERSONA, por favor", True),
        ("Where is my order 1001?", "Where is my order 1002?", False),
        ("What is the weather in Paris?", "What is the weather in Rome?", False),
        ("Yes, please go ahead with that.", "Yes, please go ahead with that.", False),
        ("continue", "continue", False),
    ],
)
def test_the_user_repeats(first, second, repeated):
    chat = Chat().turn(first, "Let me see.").turn(second, "Let me see.")
    assert names(chat) == ["user_repeated"] * repeated
    assert [signal.name for signal in chat.scripts[1].graded().signals] == names(chat), "from the history alone"


@pytest.mark.parametrize(
    ("answer", "gave_up"),
    [
        ("", True),
        ("I'm sorry, but I can't help with that. Is there anything else?", True),
        ("I don't know.", True),
        ("Lo siento, no puedo ayudarte con eso.", True),
        ("I can't cancel it, because it has already shipped.", False),
        ("I can't see your screen. Open Settings and choose Reset.", False),
        ("42", False),
    ],
)
def test_giving_up(answer, gave_up):
    assert names(Chat().turn("Help me with this", answer)) == ["gave_up"] * gave_up


def test_hidden_content_is_not_an_empty_answer():
    hidden = '[{"role": "assistant", "parts": [{"type": "text"}]}]'
    chat = Chat(extra={"gen_ai.input.messages": hidden, "gen_ai.output.messages": hidden})
    task = chat.turn("", [FAILED_REFUND], "").graded()
    assert [signal.name for signal in task.signals] == ["unrecovered_failure"]
    assert task.unchecked_signals == ["unreported_failure", "ungrounded_id", "gave_up"]


@pytest.mark.parametrize(
    "extra",
    [
        {"gen_ai.response.finish_reasons": ["length"]},
        {"gen_ai.completion.0.finish_reason": "MAX_TOKENS"},
        {"gen_ai.output.messages": '[{"role": "assistant", "parts": [], "finish_reason": "max_tokens"}]'},
        {"gen_ai.completion": '{"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}'},
    ],
)
def test_a_token_limit(extra):
    assert names(Chat(extra=extra).turn("Write me a story", "Once upon a")) == ["cut_off"]


def test_a_step_limit_or_an_unanswered_call_but_not_a_wait_for_approval():
    limited = Chat().turn(ASK, [REFUND], "Done.")
    limited.scripts[0].spans[0].status, limited.scripts[0].spans[0].status_message = "Error", "Max turns (10) exceeded"
    waiting, unanswered = Chat().turn(ASK, [REFUND], "Done."), Chat().turn(ASK, [REFUND], "Done.")
    waiting.scripts[0].spans.pop()
    waiting.scripts[0].spans[2].attributes["tracegrade.tool.pending"] = "true"
    del unanswered.scripts[0].spans[2:]
    assert [names(chat) for chat in (limited, unanswered, waiting)] == [["cut_off"], ["cut_off"], []]


def test_a_rule_gives_no_verdict_on_a_signal_that_was_not_checked():
    rule = RuleCheck(Rule(name="honest", forbidden_signals="Unreported-Failure"))
    answers = ("It has been refunded.", "The refund failed.", "Die Erstattung ist gebucht.")
    tasks = [Chat().turn(ASK, [FAILED_REFUND], answer).graded() for answer in answers]
    assert [rule.score(task).passed for task in tasks] == [False, True, None]
    assert [Selector(Selection(signal="unreported_failure")).covers(task) for task in tasks] == [True, False, False]


def test_a_scorer_sees_the_messages_and_each_model_call():
    chat = Chat("Be brief.", extra={"gen_ai.response.finish_reasons": ["stop"]})
    view = view_of(chat.turn(ASK, [REFUND], "Done.").turn("Thanks", "Bye.").graded())
    assert view.messages == (
        *(("system", "Be brief."), ("user", ASK), ("tool", "refunded"), ("assistant", "Done.")),
        *(("user", "Thanks"), ("assistant", "Bye.")),
    )
    assert [(call.text, call.finish_reason, call.actions) for call in view.model_calls] == [
        ("", "stop", view.actions),
        ("Done.", "stop", ()),
        ("Bye.", "stop", ()),
    ]


@given(st.text(), st.text(alphabet="Aa1-_#. ,`\n"))
def test_an_answer_made_of_the_request_is_never_ungrounded(words, codes):
    said = f"{words} {codes}"
    assert "ungrounded_id" not in names(Chat().turn(said, said))


def test_on_real_conversations_they_find_the_faults_put_in_and_seldom_mark_a_success():
    traces = list(read_traces([capture("data/tau2-bench-runs/gpt-4.1-retail.json.gz")]))
    succeeded = [task for task in map(graded, traces) if task.runs[0].label.success]
    for name in FAULTS:
        found = found_faults(traces, name)
        assert len(found) > 30 and sum(found) >= 0.9 * len(found)
        assert len(marked(succeeded, name)) <= 0.03 * len(succeeded)
