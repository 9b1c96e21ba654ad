"""A support agent on the OpenAI SDK. OPENAI_BASE_URL and MODEL point it at any compatible endpoint."""

import json
import os
from typing import Any

from openai import OpenAI

import tracegrade

tracegrade.init(service="support")
client = OpenAI()

INSTRUCTIONS = (
    "You help customers of a shop. Look an order up before you refund it, and give the refund's reference. "
    "If no order is named, call no tool and ask which order it is about."
)
MAX_STEPS = 8


@tracegrade.tool
def find_order(order_id: str) -> dict[str, str]:
    """Look up an order."""
    return {"order_id": order_id, "status": "shipped"}


@tracegrade.tool(side_effects=True)
def refund_order(order_id: str) -> str:
    """Refund an order, and return the refund's reference."""
    return f"R-{abs(hash(order_id)) % 10_000}"


TOOLS = {tool.__name__: tool for tool in (find_order, refund_order)}
ORDER_ID = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
SCHEMAS: Any = [
    {"type": "function", "function": {"name": name, "description": tool.__doc__, "parameters": ORDER_ID}}
    for name, tool in TOOLS.items()
]


@tracegrade.agent
def agent(message: str, history: list[dict[str, str]]) -> str:
    messages: list[Any] = [{"role": "system", "content": INSTRUCTIONS}, *history, {"role": "user", "content": message}]
    for _ in range(MAX_STEPS):
        model = os.environ.get("MODEL", "gpt-4o-mini")
        reply = client.chat.completions.create(model=model, messages=messages, tools=SCHEMAS).choices[0].message
        if not reply.tool_calls:
            return reply.content or ""
        messages.append(reply)
        messages += ({"role": "tool", "tool_call_id": call.id, "content": run_tool(call)} for call in reply.tool_calls)
    return "Sorry, I could not finish that."


def run_tool(call: Any) -> str:
    try:
        return json.dumps(TOOLS[call.function.name](**json.loads(call.function.arguments)))
    except Exception as error:  # the model gets to see it, and may try again
        return f"Error: {error}"


if __name__ == "__main__":
    print(agent("Where is my order A-1042?", []))
