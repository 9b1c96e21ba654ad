"""How long an offline eval takes, through the installed command, and how large its cassettes are.

Run: python -m benchmarks.cassettes [CASES] [ITERATIONS]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.command import TRACEGRADE
from tests.support.model_server import ModelServer, Reply

AGENT = """
import datetime, json, openai, tracegrade

client = openai.OpenAI()
SCHEMA = {"type": "object", "properties": {"order": {"type": "string", "description": "The order's number."}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "It does one job well. " * 8, "parameters": SCHEMA}}
    for name in ("order_status", "refund", "cancel", "invoice", "hand_over")
]

@tracegrade.tool
def order_status(order):
    return f"{order} has shipped"

def agent(message):
    prompt = "You help the customers of a shop, and keep to its rules. " * 40 + f"It is {datetime.datetime.now()}."
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": message}]
    while True:
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return reply.content
        call = reply.tool_calls[0]
        result = order_status(**json.loads(call.function.arguments))
        messages += [reply.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": result}]
"""


def answer(request: dict[str, list[dict[str, str]]]) -> Reply:
    last = request["messages"][-1]
    if last["role"] == "tool":
        return Reply(f"Good news: {last['content']}. It should reach you within three working days.")
    return Reply(calls=[("order_status", {"order": last["content"].split()[-1]})])


def timed(folder: Path, variables: dict[str, str], *options: str) -> None:
    command = [
        TRACEGRADE,
        "eval",
        "golden",
        "--agent",
        "agent.py:agent",
        "--cassettes",
        "cassettes",
        "--json",
        *options,
    ]
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, check=True)
    after, seconds = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - started
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{' '.join(options)}: {seconds:.1f} s, {cpu:.1f} s of CPU, {json.loads(done.stdout)['spend']}")


def main(cases: int = 200, iterations: int = 15) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, repeat = Path(name), ("--iterations", str(iterations))
        (folder / "agent.py").write_text(AGENT)
        (folder / "golden/unit").mkdir(parents=True)
        suite = [
            {"id": f"order-{n}", "input": f"Where is A-{n}", "expectedActions": ["order_status"]} for n in range(cases)
        ]
        (folder / "golden/unit/cases.json").write_text(json.dumps(suite))
        with ModelServer(answer) as model:  # type: ignore[no-untyped-call]
            address = {"OPENAI_BASE_URL": f"{model.url}/v1"}
            timed(folder, address | {"OPENAI_API_KEY": "test"}, *repeat)
        timed(folder, address | {"OPENAI_API_KEY": ""}, *repeat, "--offline")
        print(f"cassettes: {sum(path.stat().st_size for path in folder.glob('cassettes/*')) / 2**20:.1f} MiB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
