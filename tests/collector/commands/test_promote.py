"""Production runs as golden cases."""

import json
import re

import pytest

from tests.support.command import tracegrade
from tests.support.production import play, task
from tracegrade._shared.masking import Masker
from tracegrade_scorers.suite.anonymize import Anonymizer

AGENT = """
import re, tracegrade

def real(**_):
    raise SystemExit("a real tool ran")

find, refund, apologise = (tracegrade.tool(name=name)(real) for name in ("find", "refund", "apologise"))

def talk(message, history, mended):
    with tracegrade.llm_call(model="gpt-4o") as call:
        call.usage(input_tokens=10, output_tokens=1)
    customer = find(email=re.search(r"\\S+@\\S+", " ".join([turn["content"] for turn in history] + [message]))[0])
    if "refund" in message:
        try:
            refund(user_id=customer["user_id"])
        except Exception:
            apologise() if mended else refund(user_id=customer["user_id"])
    return "Done."

faulty = lambda message, history: talk(message, history, False)
mended = lambda message, history: talk(message, history, True)
"""


def incident(local):
    customer = {"user_id": "mia_li_3668", "name": {"first_name": "Mia", "last_name": "Li"}, "email": "Mia@corp.com"}
    find = ("find", {"email": "mia@corp.com"}, json.dumps(customer, separators=(",", ":")))
    refund = ("refund", {"user_id": "mia_li_3668"})
    said = ("I am Mia Li, mia@corp.com", "Now refund it", "Thanks, Zanzibar")
    calls = ([find], [find, (*refund, "!timeout for Mia"), (*refund, "paid")], [])
    scripts = [
        task(local, *calls[turn], session="s", ago=9 - turn, more={"tracegrade.input": said[turn]}) for turn in range(3)
    ]
    play(local, *scripts)
    return [script.trace_id for script in scripts]


@pytest.mark.slow
def test_an_incident_is_reproduced_without_its_personal_data_or_its_side_effects(local, tmp_path):
    ids = incident(local)
    (tmp_path / "clerk.py").write_text(AGENT)

    def promote(*arguments, code=0):
        done = tracegrade("promote", *arguments, "--suite", "golden", "--url", local.url, "--json", cwd=tmp_path)
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout)["cases"][0] if code == 0 else done.stderr

    whole = (tmp_path / promote(ids[1], "--replace", "zanzibar")["file"]).read_text()
    assert not re.search(r"(?i)mia|\bli\b|corp|3668|zanzibar", whole)
    assert [turn["expectedActions"] for turn in json.loads(whole)["turns"]] == [["find"], ["find", "refund"], []]
    assert "is there already" in promote(ids[0], code=2)
    single = (tmp_path / promote(ids[1], "--single")["file"]).read_text()
    assert single == local.http.get(f"/api/runs/{ids[1]}/case").text and len(json.loads(single)["history"]) == 2

    cut = (ids[1], "--until-turn", 2, "--force", "--iterations", 2)
    assert promote(*cut, "--agent", "clerk.py:faulty")["replay"]["successes"] == 2
    assert 'Add "tools": {"apologise"' in promote(*cut, "--agent", "clerk.py:mended")["replay"]["reasons"][0]
    assert promote(*cut, "--expect", "find,apologise", "--agent", "clerk.py:faulty")["replay"]["successes"] == 0
    assert promote(*cut, "--expect", "find,apologise", "--agent", "clerk.py:mended")["replay"]["successes"] == 2
    assert "there is no turn 4" in promote(ids[1], "--until-turn", 4, code=2)
    assert "names a file" in promote(ids[1], "--id", "../out", code=2)


def test_the_largest_uncovered_paths_are_promoted_until_none_is_left(local, tmp_path):
    mute = task(local, "mute", more={"tracegrade.input": None})
    play(local, task(local, "a", "b", "c"), task(local, "a", "b"), task(local, "d"), mute)
    done = tracegrade("promote", "--uncovered", 9, "--suite", tmp_path / "golden", "--url", local.url, "--json")
    result = json.loads(done.stdout)
    paths = [json.loads((tmp_path / case["file"]).read_text())["expectedActions"] for case in result["cases"]]
    assert paths == [["a", "b", "c"], ["d"]]
    assert "message was not recorded" in result["skipped"][0]


def test_recorded_values_do_not_act_as_matchers(local):
    script = task(local, ("look", {"q": {"$regex": "("}, "card": "x[masked:email]", "n": 1}, '{"error": "no"}'))
    play(local, script)
    assert local.get(f"/api/runs/{script.trace_id}/case")["tools"] == {
        "look": [{"arguments": {"q": {}, "card": {"$ignore": True}, "n": 1}, "result": '{"error": "no"}'}]
    }


def test_stand_ins_keep_their_shape_and_agree_across_spellings():
    text = (
        "Me llamo Ana Ruiz, DNI 12345678Z, +34 612 345 678, ES91 2100 0418 4502 0005 1332, 4111 1111 1111 1111. 1450 €"
    )
    arguments = {"who": "ana ruiz", "dni": "12345678z", "phone": 612345678, "iban": "ES9121000418450200051332"}
    arguments |= {"card": "4111111111111111", "product": {"name": "Lamp"}, "amount": 1450, "password": "hunter2"}
    said, given = Anonymizer([text, arguments]).apply([text, arguments])
    plain = said.replace(" ", "").lower()
    for key in ("who", "dni", "phone", "iban", "card"):
        assert str(given[key]).lower() != str(arguments[key]).lower()
        assert str(given[key]).replace(" ", "").lower() in plain
    assert Masker(["pii"]).mask(said).count("[masked:") == 4 and said.endswith("1450 €")
    assert given["dni"][-1] == "TRWAGMYFPDXBNJZSQVHLCKE"[int(given["dni"][:8]) % 23]
    assert int(f"{given['iban'][4:]}1428{given['iban'][2:4]}") % 97 == 1
    assert (given["product"], given["amount"], given["password"]) == ({"name": "Lamp"}, 1450, "[masked:secret]")
