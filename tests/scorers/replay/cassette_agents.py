"""One small agent for each SDK and framework. None is given a key: each SDK looks in the environment."""

import json
import os
import uuid
from datetime import datetime

import tracegrade
from tests.support.model_server import Reply

PROMPTS = {}  # by the user's message
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}


def system(message):
    prompt = f"{PROMPTS.get(message, 'Be brief.')} You answer questions about orders."
    return f"{prompt} It is {datetime.now().isoformat()}. Request {uuid.uuid4()}."


def order_status(order: str) -> str:
    """Look an order up."""
    return f"{order} has shipped"


def flaky_model():
    """It asks for the tool and then answers, but every third conversation gives up at once."""
    started = []

    def answer(request):
        if "has shipped" in json.dumps(request):
            return Reply("It has shipped, and will arrive soon.")
        started.append(request)
        return Reply("No idea.") if len(started) % 3 == 0 else Reply(calls=[("order_status", {"order": "A-1001"})])

    return answer


def chat(message, stream=False):
    import openai

    client = openai.OpenAI(max_retries=0).chat.completions
    tools = [{"type": "function", "function": {"name": "order_status", "parameters": SCHEMA}}]
    messages = [{"role": "system", "content": system(message)}, {"role": "user", "content": message}]
    while True:
        if stream:
            with client.stream(model="gpt-4o", messages=messages, tools=tools) as events:
                reply = events.get_final_completion().choices[0].message
        else:
            reply = client.create(model="gpt-4o", messages=messages, tools=tools).choices[0].message
        if not reply.tool_calls:
            return reply.content
        call = reply.tool_calls[0]
        result = tracegrade.tool(order_status)(**json.loads(call.function.arguments))
        messages += [reply.model_dump(), {"role": "tool", "tool_call_id": call.id, "content": result}]


def chat_streamed(message):
    return chat(message, stream=True)


def anthropic_streamed(message):
    import anthropic

    messages = [{"role": "user", "content": message}]
    ask = {"model": "claude-sonnet-4-5", "max_tokens": 99, "tools": [{"name": "order_status", "input_schema": SCHEMA}]}
    while True:
        with anthropic.Anthropic().messages.stream(messages=messages, system=system(message), **ask) as events:
            block = events.get_final_message().content[-1]
        if block.type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": order_status(**block.input)}
        messages += [{"role": "assistant", "content": [block.to_dict()]}, {"role": "user", "content": [result]}]


def gemini(message):
    from google import genai

    with genai.Client(http_options={"base_url": os.environ["ANTHROPIC_BASE_URL"]}) as client:
        config = {"tools": [order_status], "system_instruction": system(message)}
        return client.models.generate_content(model="gemini-2.5-flash", contents=message, config=config).text


def langgraph(message):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent = create_agent(ChatOpenAI(model="gpt-4o"), [order_status], system_prompt=system(message))
    return agent.invoke({"messages": [("user", message)]})["messages"][-1].content


async def openai_agents_streamed(message):
    import agents
    import openai

    model = agents.OpenAIResponsesModel("gpt-4o", openai.AsyncOpenAI())
    agent = agents.Agent(
        "orders", instructions=system(message), tools=[agents.function_tool(order_status)], model=model
    )
    result = agents.Runner.run_streamed(agent, message, run_config=agents.RunConfig(tracing_disabled=True))
    async for _ in result.stream_events():
        pass
    return result.final_output
