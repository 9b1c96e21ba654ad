from itertools import combinations, permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracegrade_scorers.checks.matching import fits, match_path
from tracegrade_scorers.checks.matching_values import arguments_fit, has_words
from tracegrade_scorers.model.graded import Cost
from tracegrade_scorers.model.run import Action, ModelCall
from tracegrade_scorers.replay.expectations import check_expectations
from tracegrade_scorers.suite.model import Expectations, ExpectedAction
from tracegrade_scorers.text import fold

MODES = ("in_order", "exact", "any_order", "only")


def wanted(*tools):
    return [ExpectedAction(tool=tool) for tool in tools]


def called(*tools):
    """A tool that ends in "!" failed."""
    return [Action(tool.rstrip("!"), {}, not tool.endswith("!")) for tool in tools]


def misses(actions, answer="", **expected):
    return check_expectations(Expectations.model_validate(expected), actions, answer, Cost())[0]


@pytest.mark.parametrize("mode", MODES)
def test_an_empty_list_means_that_no_tool_may_be_called(mode):
    assert match_path([], [], mode).score == 1.0
    assert not match_path([], called("refund"), mode).passed
    assert not match_path([], called("refund!"), mode).passed


def test_no_reference_is_not_an_empty_one():
    assert misses(called("refund")) == []


def test_a_repeated_tool_out_of_order():
    actual = called("search", "search", "query")
    assert match_path(wanted("search", "query", "search"), actual, "any_order").passed
    assert match_path(wanted("search", "query", "search"), actual).score == pytest.approx(2 / 3)
    (miss,) = misses(actual, expectedActions=["search", "query", "search"])
    assert miss.message == "search (expected step 3) came out of order"


def test_matching_is_maximum_and_not_first_fit():
    expected = [ExpectedAction(tool="a"), ExpectedAction(tool="a", arguments={"x": 1})]
    assert match_path(expected, [Action("a", {"x": 1}, True), Action("a", {"x": 2}, True)], "any_order").passed


def test_failed_attempts_meet_nothing_but_count_against_prohibitions():
    assert not match_path(wanted("a"), called("a!")).passed
    assert match_path(wanted("a"), called("a!", "a"), "exact").passed
    assert not match_path(wanted("a"), called("a", "b!"), "only").passed
    assert [miss.step for miss in misses(called("a", "b!"), forbiddenActions=["b"])] == [2]
    assert misses(called("a!", "a"), maxCalls={"a": 1}) == []
    assert [miss.step for miss in misses(called("a", "a"), maxCalls={"a": 1})] == [2]


@pytest.mark.parametrize(
    ("mode", "actual", "step"), [("in_order", "axc", 2), ("in_order", "ab", 3), ("exact", "abxc", 3), ("only", "ax", 2)]
)
def test_the_first_wrong_step(mode, actual, step):
    assert min(miss.step for miss in misses(called(*actual), expectedActions=list("abc"), match=mode)) == step


def test_a_wrong_argument_is_named():
    actual = [Action("book", {"legs": [{"to": "SEA"}], "seats": 1}, True)]
    (miss,) = misses(actual, expectedActions=[{"tool": "book", "arguments": {"legs": [{"to": "SFO"}], "seats": 1}}])
    assert miss.message == 'book had legs[0].to "SEA", not "SFO"'


@pytest.mark.parametrize(
    ("expected", "actual", "fit"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 1.0, "c": 2}, "d": 3}, True),
        ({"b": 1}, {"request": {"b": 1}}, True),
        ({"id": 1}, {"id": 2, "parent": {"id": 1}}, False),
        ({"a": 1}, {"a": True}, False),
        ({"a": None}, {}, False),
        ({"a": 1}, None, False),
        ({"a": [1, 2]}, {"a": [2, 1]}, False),
        ({"a": "Málaga"}, {"a": "ma\u0301laga"}, True),
        ({"a": {"$regex": "^B\\d+$"}}, {"a": "B12"}, True),
        ({"a": {"$regex": "^B"}}, {"a": "b12"}, False),
        ({"a": {"$approx": 10, "tolerance": 0.1}}, {"a": 10.1}, True),
        ({"a": {"$approx": 10, "tolerance": 0.1}}, {"a": 10.2}, False),
        ({"a": {"$ignore": True}}, {}, True),
    ],
)
def test_arguments(expected, actual, fit):
    assert arguments_fit(expected, actual) is fit


@pytest.mark.parametrize(
    ("text", "words", "found"),
    [
        ("Factura de CONSULTORI\u0301A.", "consultoria", True),
        ("una empresa privada", "IVA", False),
        ("tipo_iva", "IVA", True),
        ("el 21%", "21", True),
        ("son 21.00 €", "21", True),
        ("son 1,21 € o 21.5", "21", False),
        ("東京都の天気", "東京", True),
    ],
)
def test_entities_are_whole_words(text, words, found):
    assert has_words(fold(text), words) is found


def test_entities_are_sought_in_values_and_not_in_keys():
    actions = [Action("a", {"iva": ["ropa"]}, True)]
    assert len(misses(actions, "el IVA", expectedEntities=["ropa", "IVA"], entitiesIn="arguments")) == 1
    assert misses(actions, "el IVA", expectedEntities=["ropa", "IVA"]) == []


@st.composite
def runs(draw):
    actions, reply = [], None
    for tool, x, ok, parallel in draw(
        st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 1), st.integers(0, 5), st.booleans()), max_size=6)
    ):
        reply = reply if parallel and reply else ModelCall("", None, 0, 0)
        actions.append(Action(tool, {"x": x}, ok > 0, asked_by=reply))
    return actions


def most_matched(expected, actions, ordered):
    replies = list(dict.fromkeys(action.asked_by for action in actions))
    for size in range(len(expected), 0, -1):
        for chosen in combinations(expected, size):
            for calls in permutations([action for action in actions if action.ok], size):
                order = [replies.index(call.asked_by) for call in calls]
                if all(map(fits, chosen, calls)) and (not ordered or order == sorted(order)):
                    return size
    return 0


expectation = st.builds(
    ExpectedAction, tool=st.sampled_from("ab"), arguments=st.sampled_from([None, {"x": 0}, {"x": 1}])
)


@settings(max_examples=500)
@given(st.lists(expectation, min_size=1, max_size=5), runs(), st.sampled_from(MODES[:3]))
def test_the_matcher_agrees_with_brute_force(expected, actions, mode):
    best = most_matched(expected, actions, ordered=mode != "any_order")
    match = match_path(expected, actions, mode)
    assert len(expected) - len(match.missing) == best
    assert match.passed == (best == len(expected) and (mode != "exact" or best == sum(a.ok for a in actions)))
