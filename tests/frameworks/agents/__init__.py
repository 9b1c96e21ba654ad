"""The same agent in each framework, written as that framework's documentation would. None of them knows of Tracegrade.

Each module has:

- `build(tools, name)`: an agent with these functions as its tools, which shows the model a tool's error;
- `WAYS`: the ways to ask an agent, each a function from the agent and the question to the answer;
- `DELEGATIONS`: the ways to pass work to an agent called "forms", each a function that builds the leading agent
  from the tools of "forms", and the call with which the model passes the work on.

It may have:

- `class_based(function)`: the tool as a subclass;
- `with_approval(function)`: an agent whose tool waits for a person;
- `ask_over_mcp(command, question)`: the answer of an agent whose tools are on an MCP server;
- `BUILDS`: other kinds of agent, each in place of `build`;
- `instrument()`: switches on another instrumentor.

They find the model through the providers' usual environment variables.
"""

import asyncio
import inspect


def blocking(ask):
    return lambda *given: asyncio.run(ask(*given))


async def last(stream):
    return [item async for item in stream][-1]


def fields_of(function):
    """A function's parameters, as `pydantic.create_model` takes them."""
    return {name: (each.annotation, ...) for name, each in inspect.signature(function).parameters.items()}
