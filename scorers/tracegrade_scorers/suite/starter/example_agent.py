"""An agent to try the suite on. Rules stand in for its model, with made-up token counts, so it needs no key."""

import re

import tracegrade


@tracegrade.tool
def find_order(order_id: str) -> dict[str, str]:
    return {"order_id": order_id, "status": "shipped"}


@tracegrade.tool(side_effects=True)
def refund_order(order_id: str) -> str:
    raise NotImplementedError("A real refund would go here. A replay never gets this far: the case's stub answers.")


@tracegrade.agent
def agent(message: str, history: list[dict[str, str]]) -> str:
    with tracegrade.llm_call(model="gpt-4o-mini") as call:
        call.usage(input_tokens=300, output_tokens=25)
    orders = re.findall(r"[A-Z]-\d+", " ".join([*(earlier["content"] for earlier in history), message]))
    if not orders:
        return "Which order is this about?"
    order = find_order(orders[-1])
    if "refund" not in message.lower():
        return f"Order {order['order_id']} has {order['status']}."
    return f"Order {order['order_id']} is refunded. Your reference is {refund_order(order['order_id'])}."
