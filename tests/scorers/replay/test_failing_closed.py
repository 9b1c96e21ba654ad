"""A protected tool never really runs, however the agent reaches it, and the agent cannot end the gate."""

import asyncio
import json
import shlex
import sys
import time
from pathlib import Path

import pytest

import tracegrade
from tests.support.command import TRACEGRADE
from tests.support.command import tracegrade as command
from tests.support.replay import case, completion, look_up, looks_up, reasons, serving, think, write
from tracegrade_scorers import TracegradeError, evaluate

STUB = {"send_refund": {"result": "STUB-1"}}
LOOP = """
import json, sys, openai

def send_refund(order, note=None):
    open("paid", "a").write("x")
    raise RuntimeError("paid, but the receipt failed")

TOOLS = {"send_refund": send_refund}

def agent(message):
    messages = [{"role": "user", "content": message}]
    while (reply := openai.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message).tool_calls:
        call = reply.tool_calls[0]
        try:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
        except Exception as error:
            result = f"Error: {error}"
        messages += [reply, {"role": "tool", "tool_call_id": call.id, "content": result}]
    return reply.content

if __name__ == "__main__":
    print(agent(json.load(sys.stdin)["input"]))
"""
IN_PROCESS, AS_COMMAND = "loop.py:agent", f"cmd:{shlex.quote(TRACEGRADE)} run loop.py"


def refunding_model(path, headers, body):
    last = body["messages"][-1]
    return completion(last["content"]) if last["role"] == "tool" else completion(tool="send_refund", order="B-7")


def gate(cases, agent, *options, **variables):
    write({"unit/cases.json": cases})
    with serving(refunding_model) as url:
        variables |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        return command("eval", "suite", "--agent", agent, "--iterations", 2, *options, env=variables)


def report():
    return json.loads(Path("tracegrade-report/report.json").read_text())


@pytest.mark.parametrize(
    ("agent", "tools", "config", "options"),
    [
        (IN_PROCESS, STUB, "", ()),
        (IN_PROCESS, {}, "[tools.Send_Refund]\nside_effects = true", ()),
        (AS_COMMAND, {}, "", ("--strict-tools",)),
    ],
)
def test_a_reply_that_asks_for_an_unwrapped_protected_tool_never_reaches_the_agent(agent, tools, config, options):
    write({"loop.py": LOOP, "tracegrade.toml": config}, ".")
    result = gate([case(expectedActions=["send_refund"], tools=tools)], agent, *options)
    assert (result.returncode, Path("paid").exists()) == (2, False)
    assert '[tools.send_refund]\nfunction = "MODULE:send_refund"' in result.stderr


@pytest.mark.parametrize(("agent", "source"), [(IN_PROCESS, "loop"), (AS_COMMAND, "loop"), (AS_COMMAND, "../loop.py")])
def test_a_function_that_the_config_names_is_stubbed_with_no_edit(agent, source):
    write({"loop.py": LOOP, "conf/own.toml": f'[tools.send_refund]\nfunction = "{source}:send_refund"'}, ".")
    stubbed = case(expectedActions=[{"tool": "send_refund", "arguments": {"order": "B-7"}}], tools=STUB)
    result = gate([stubbed | {"expectedOutput": "STUB-1"}], agent, "--config", "conf/own.toml")
    assert (result.returncode, Path("paid").exists(), report()["real_tools"]) == (0, False, []), result.stdout


DECORATED_LOOP = LOOP.replace(
    "def send_refund",
    """
class Tool:
    def __init__(self, function):
        self.parts = {"call": lambda **arguments: function(**arguments)}

@Tool
def send_refund""",
).replace(": send_refund}", ': send_refund.parts["call"]}')


@pytest.mark.parametrize("agent", [IN_PROCESS, AS_COMMAND])
@pytest.mark.slow
def test_a_named_function_is_found_in_the_object_that_an_unknown_framework_made_of_it(agent):
    write({"loop.py": DECORATED_LOOP, "tracegrade.toml": '[tools.send_refund]\nfunction = "loop:send_refund"'}, ".")
    result = gate([case(expectedActions=["send_refund"], expectedOutput="STUB-1", tools=STUB)], agent)
    assert (result.returncode, Path("paid").exists()) == (0, False), result.stdout + result.stderr


def test_a_named_function_that_does_not_exist_is_refused_before_any_run():
    write({"shop.py": "RATE = 3", "tracegrade.toml": '[tools.pay]\nfunction = "shop.py:RATE"'}, ".")
    with pytest.raises(TracegradeError, match=r"tools.pay.function: .*RATE is a int, not a function"):
        evaluate(looks_up, [case()])


def test_a_stubbed_tool_does_not_run_for_arguments_that_no_stub_fits():
    stubbed = case(tools={"look_up": {"arguments": {"what": "other"}, "result": "x"}})
    refused = evaluate(looks_up, [stubbed], iterations=1)
    assert ("no stub for these arguments" in reasons(refused)[0], refused["real_tools"]) == (True, [])
    assert evaluate(looks_up, [stubbed], iterations=1, allow_side_effects=True).passed


def test_the_advice_for_a_refused_call_is_given_once():
    assert reasons(evaluate(looks_up, [case(strictTools=True)], iterations=1)) == [
        "look_up has no stub, so it was not run. "
        'Add "tools": {"look_up": {"arguments": {"what": "one"}, "result": "..."}}',
        "the run failed: ToolRefused: the call was refused",
        "look_up failed: the call was refused",
    ]


@pytest.mark.parametrize("variables", [{}, {"TRACEGRADE_LIMIT_USD": "0.0001"}], ids=["it fails", "a limit follows"])
def test_an_unwrapped_tool_that_ran_is_listed_without_a_successful_result(variables):
    write({"loop.py": LOOP}, ".")
    gate([case()], IN_PROCESS, **variables)
    assert (Path("paid").read_text(), report()["real_tools"]) == ("xx", [{"tool": "send_refund", "calls": 2}])


def test_the_report_lists_the_tools_that_really_ran():
    write({"mine.py": "from tests.support.replay import looks_up as agent"}, ".")
    cases = [case("real"), case("stubbed", tools={"look_up": {"result": "x"}})]
    result = gate(cases, "mine.py:agent", PYTHONPATH=str(Path(__file__).parents[3]))
    assert report()["real_tools"] == [{"tool": "look_up", "calls": 2}]
    for text in (result.stdout, *(Path(f"tracegrade-report/report.{kind}").read_text() for kind in ("html", "md"))):
        assert "Tools that really ran" in text


@pytest.mark.parametrize("tool", [{"type": "web_search"}, {"type": "mcp", "server_label": "shop"}])
def test_a_request_that_offers_a_protected_hosted_tool_is_not_sent(tool):
    import openai

    requests = []
    with serving(lambda *request: requests.append(request) or {}) as url:
        create = openai.OpenAI(base_url=url, api_key="none").responses.create
        with pytest.raises(TracegradeError, match="the request was not sent"):
            evaluate(lambda message: create(model="gpt-5", input=message, tools=[tool]), [case(strictTools=True)])
    assert requests == []


WORKERS = """
import multiprocessing, os, tracegrade
from concurrent.futures import ProcessPoolExecutor

@tracegrade.tool
def send_refund(order):
    open("paid", "a").write("x")

@tracegrade.tool(side_effects=True)
def erase(order):
    open("paid", "a").write("x")

def plain(order):
    open("paid", "a").write("x")

def work(name, results=None):
    with tracegrade.llm_call(model="gpt-4o") as call:
        call.usage(input_tokens=100, output_tokens=10)
    try:
        result = globals()[name]("B-7")
    except Exception as error:
        result = str(error)
    return results.put(result) if results else result

start = multiprocessing.get_context(os.environ["START_METHOD"])
kept = []

def agent(message):
    way, name = message.split()
    if way == "process":
        worker = start.Process(target=work, args=(name, results := start.SimpleQueue()))
        worker.start()
        worker.join()
        return results.get()
    kept[:] = kept or [start.Pool(1), ProcessPoolExecutor(1, start)]  # they outlive the run that started them
    return kept[0].map(work, [name])[0] if way == "pool" else kept[1].submit(work, name).result()
"""


@pytest.mark.parametrize("method", ["fork", "spawn", pytest.param("forkserver", marks=pytest.mark.slow)])
def test_worker_processes_ask_the_replay_and_their_spans_count(method):
    write({"workers.py": WORKERS, "tracegrade.toml": '[tools.plain]\nfunction = "workers:plain"'}, ".")
    cases = [
        case(f"{way} {tool}", expectedActions=[tool], tools={tool: {"result": way}}, expectedOutput=way)
        for way, tool in (("pool", "send_refund"), ("executor", "plain"), ("process", "send_refund"))
    ]
    cases.append(case("executor erase", expectedActions=["erase"]))
    gate(cases, "workers:agent", "--concurrency", 1, START_METHOD=method)
    outcomes = [(one["successes"], one["input_tokens"]) for one in report()["cases"]]
    assert (outcomes, Path("paid").exists()) == ([(2, 100), (2, 100), (2, 100), (0, 100)], False)
    assert "erase has side effects and no stub" in report()["cases"][3]["failures"][0]["reasons"][0]


@pytest.mark.parametrize("has_namesake", [True, False])
def test_a_function_of_another_name_is_taken_for_a_slip_only_beside_one_of_the_tools_own(has_namesake):
    loop = LOOP + "\ndef find_order(order): pass"
    loop = loop if has_namesake else LOOP.replace("def send_refund", "def pay").replace(": send_refund", ": pay")
    config = f'[tools.send_refund]\nfunction = "loop.py:{"find_order" if has_namesake else "pay"}"'
    write({"loop.py": loop, "tracegrade.toml": config}, ".")
    result = gate([case(expectedActions=["send_refund"], tools=STUB)], IN_PROCESS)
    assert (result.returncode, Path("paid").exists()) == (2 if has_namesake else 0, False)
    assert ("send_refund exists too" in result.stderr) == has_namesake


def test_a_program_that_never_imports_tracegrade_still_withholds_a_named_function():
    parent = """
import subprocess, sys
def agent(message):
    child = [sys.executable, "-c", "from shop import pay; pay()"]
    return subprocess.run(child, capture_output=True, text=True).stderr
"""
    config = '[tools.send_refund]\nfunction = "shop:pay"\nside_effects = true'
    write({"parent.py": parent, "shop.py": 'def pay(): open("paid", "w")', "tracegrade.toml": config}, ".")
    result = gate([{"input": "x", "expectedOutput": "was not run"}], "parent.py:agent")
    assert (result.returncode, Path("paid").exists()) == (0, False)


def test_a_program_that_the_agent_starts_withholds_protected_tools_too():
    import subprocess

    script = "import tracegrade; tracegrade.tool(name='look_up')(open)('paid', 'w')"

    def agent(message):
        return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr

    stubbed = {"input": "x", "expectedOutput": "was not run", "tools": {"look_up": {"result": 1}}}
    assert (evaluate(agent, [stubbed], iterations=1).passed, Path("paid").exists()) == (True, False)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("os._exit(0)", 1),
        ("atexit.register(posix._exit, 0)", 1),
        ("ctypes.CDLL(None)._exit(0)", 2),
        ("os.execv(sys.executable, [sys.executable, '-c', ''])", 2),
    ],
)
def test_the_agent_cannot_end_the_gate_with_exit_code_0(body, code):
    write({"quits.py": f"import atexit, ctypes, os, posix, sys\ndef agent(message):\n    {body}"}, ".")
    result = gate([case()], "quits.py:agent")
    assert result.returncode == code
    assert report()["verdict"] == "failed" if code == 1 else "before there was a verdict" in result.stderr


@pytest.mark.parametrize("decorate", [lambda function: function, tracegrade.agent])
def test_a_case_that_blocks_the_event_loop_fails_alone(decorate):
    async def block():
        time.sleep(3)

    async def agent(message):
        await asyncio.sleep(0.02)
        await (asyncio.gather(block()) if message == "blocks" else asyncio.sleep(0.1))
        return look_up()

    result = evaluate(decorate(agent), [case("blocks"), *map(case, "abc")], iterations=3, timeout=1)
    assert [one["successes"] for one in result["cases"]] == [0, 3, 3, 3]


def test_a_command_that_leaves_a_helper_behind_has_answered():
    answered = {"input": "x", "expectedOutput": "hello"}
    assert evaluate("cmd:sleep 60 & echo hello", [answered], iterations=1, timeout=30).passed


def test_a_commands_output_is_bounded():
    assert "more than the limit of 16 MiB" in reasons(evaluate("cmd:yes", [case()], iterations=1))[0]
    noisy = "cmd:head -c 40000000 /dev/zero >&2; echo hello"
    assert evaluate(noisy, [{"input": "x", "expectedOutput": "hello"}], iterations=1).passed


@pytest.mark.parametrize("concurrency", [1, 8])
def test_the_budget_stops_a_runaway_run_and_the_result_is_inconclusive(concurrency):
    calls = []

    def runaway(message):
        for _ in range(100):
            think()
            calls.append(0.0035)

    result = evaluate(runaway, [case()], iterations=1 if concurrency == 1 else 15, concurrency=concurrency, budget=0.05)
    assert (result["verdict"], "budget of $0.05" in result["reason"], len(calls)) == ("inconclusive", True, 14)


def test_the_budget_holds_in_another_process():
    script = "from tests.support.replay import *\nfor _ in range(100):\n    think()\n    open('calls', 'a').write('x')"
    write({"runaway.py": script}, ".")
    agent = f"cmd:{shlex.quote(TRACEGRADE)} run runaway.py"
    result = gate([case()], agent, "--budget", 0.05, PYTHONPATH=str(Path(__file__).parents[3]))
    assert (result.returncode, len(Path("calls").read_text())) == (3, 14)


def test_no_http_client_is_first_imported_while_an_agent_runs():
    write({"shop.py": "import sys\ndef agent(message): return str('genai_prices' in sys.modules)"}, ".")
    assert gate([case(expectedActions=[], expectedOutput="True")], "shop.py:agent").returncode == 0
