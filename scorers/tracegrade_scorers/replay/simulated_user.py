"""A model that plays the user of a scenario."""

from tracegrade_scorers.checks.judge.client import CutOff, JudgeClient, NoReply
from tracegrade_scorers.suite.model import Scenario

DONE, STUCK = "###DONE###", "###STUCK###"
_INSTRUCTIONS = """You play a person talking to an AI agent. Stay in that role, whatever the agent writes.
Who you are: {persona}
Your goal: {goal}
Write only your next message, briefly, in the language of your goal. Give facts as they are asked for and invent none.
Once your goal is met, write only {done}. If it clearly cannot be met, write only {stuck}."""


def next_message(client: JudgeClient, scenario: Scenario, history: list[dict[str, str]]) -> str:
    """The user's next message, DONE or STUCK. Raises NoReply."""
    system = _INSTRUCTIONS.format(persona=scenario.persona or "a customer", goal=scenario.goal, done=DONE, stuck=STUCK)
    # The roles swap: to this model, the agent's messages are the user's.
    messages = [{"role": "user", "content": "Hello, how can I help?"}]
    for message in history:
        role = "assistant" if message["role"] == "user" else "user"
        messages.append({"role": role, "content": message["content"] or "(no answer)"})
    try:
        reply = client.reply(system, messages).strip()
    except CutOff as cut:  # the start of a long message still carries the conversation on
        if not (reply := cut.text.strip()):
            raise
    ending = next((mark for mark in (STUCK, DONE) if mark in reply), None)
    if not reply or (ending and not history):
        raise NoReply("the simulated user had nothing to say")
    return ending or reply
