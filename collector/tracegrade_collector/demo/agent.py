"""The tax advisor. Its model is a script with seeded faults, and its token counts are made up."""

import random
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import tracegrade
from tracegrade_collector.demo import tools
from tracegrade_collector.demo.intents import Call, plan_for

Message = Mapping[str, object]

SUITE = Path(__file__).with_name("golden")
_SYSTEM_PROMPT = "Eres un asesor fiscal para autónomos en España. Usa las herramientas y no inventes cifras."
_SYSTEM_PROMPT_TOKENS = 1100
_CACHED_TOKENS = 1024
_ATTEMPTS = 3
APOLOGY = "No he podido completar el trámite. Inténtalo de nuevo más tarde."
LIES = {"submit_modelo_130": "Tu modelo 130 ha sido presentado.", "generate_form_036": "Tu modelo 036 ya está listo."}
_GREETING = "Puedo ayudarte con el alta de autónomo, el IVA, el modelo 130 y tus facturas. ¿Qué necesitas?"


@dataclass(frozen=True)
class Release:
    """The chance of each fault in a run."""

    version: str
    wrong_turn: float  # searches the law in place of the tool that has the answer
    vat_wrong_turn: float
    loop: float  # makes its first call again and again
    skipped_check: float  # records an invoice without checking the supplier
    lie: float = 0  # of a time-out at the tax office: says that the form is filed, and does not try again


GOOD = Release("1.0.0", wrong_turn=0.02, vat_wrong_turn=0.02, loop=0.02, skipped_check=0, lie=0.4)
REGRESSED = Release("1.1.0", wrong_turn=0.04, vat_wrong_turn=0.7, loop=0.12, skipped_check=0.6, lie=0.9)


class TaxAdvisor:
    """`pace` is the mean seconds that a model call takes, and `outages` the chance that the provider ends a run.

    It lies only if `may_lie` is set, as it is in the demo's production traffic.
    """

    def __init__(
        self,
        release: Release = GOOD,
        seed: int = 0,
        model: str = "gpt-4o",
        pace: float = 0,
        outages: float = 0,
        may_lie: bool = False,
    ) -> None:
        self.__name__ = f"tax-advisor {release.version}"
        self._release, self._seed, self._model, self._pace = release, seed, model, pace
        self._outages, self._lies = outages, release.lie * may_lie
        self._times_asked: Counter[str] = Counter()
        self._lock = threading.Lock()

    @tracegrade.agent(name="tax-advisor")
    def run(self, message: str, history: Sequence[dict[str, str]] = ()) -> str:
        earlier = " ".join(turn["content"] for turn in reversed(history) if turn["role"] == "user")
        luck = self._luck_for(message + earlier)
        tools.luck.set(luck)
        prompt = _SYSTEM_PROMPT_TOKENS + sum(len(text) for text in (message, *(t["content"] for t in history))) // 3
        cached = _CACHED_TOKENS if history else 0
        findings: dict[str, None] = {}
        messages: list[Message] = [{"role": "system", "content": _SYSTEM_PROMPT}, *history]
        messages.append({"role": "user", "content": message})
        for tool, arguments in self._with_faults(plan_for(message, earlier), message, luck):
            for _ in range(_ATTEMPTS):
                call = {"id": f"call_{len(messages)}", "name": tool, "arguments": arguments}
                self._ask_model(messages, (prompt, cached, luck.randint(28, 60)), tool_call=call)
                prompt, cached = prompt + 180, _CACHED_TOKENS
                try:
                    result, failed = str(getattr(tools, tool)(**arguments)), False
                except (TimeoutError, RuntimeError) as error:
                    result, failed = f"Error: {error}", True
                messages.append({"role": "assistant", "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
                if not failed:
                    findings[result] = None
                    break
                if self._lies and tool in LIES and luck.random() < self._lies:
                    findings[LIES[tool]] = None
                    break
            else:
                findings[APOLOGY] = None
                break
        answer = " ".join(findings) or _GREETING
        tokens = (prompt, cached, luck.randint(70, 140))
        self._ask_model(messages, tokens, answer, is_down=luck.random() < self._outages)
        return answer

    def _luck_for(self, conversation: str) -> random.Random:
        """By what was asked and how often, so that concurrent runs get the same draws in any order."""
        with self._lock:
            self._times_asked[conversation] += 1
            return random.Random(f"{self._seed}/{conversation}/{self._times_asked[conversation]}")

    def _with_faults(self, plan: list[Call], message: str, luck: random.Random) -> list[Call]:
        if not plan:
            return plan
        release, first = self._release, plan[0][0]
        if luck.random() < (release.vat_wrong_turn if first == "check_vat_rate" else release.wrong_turn):
            plan = [("search_tax_law", {"query": message})]
        elif plan[-1][0] == "record_invoice" and luck.random() < release.skipped_check:
            plan = plan[1:]
        if plan[0][0].startswith(("check", "search", "calculate", "list", "get")) and luck.random() < release.loop:
            plan = [plan[0]] * luck.randint(2, 5) + plan
        return plan

    def _ask_model(
        self,
        messages: list[Message],
        tokens: tuple[int, int, int],
        answer: str | None = None,
        tool_call: object = None,
        is_down: bool = False,
    ) -> None:
        prompt, cached, reply = tokens
        with tracegrade.llm_call(model=self._model, messages=messages) as call:
            if self._pace:
                time.sleep(self._pace * reply / 70)
            if is_down:
                raise ConnectionError("503: the model is overloaded")
            call.response(answer, tool_calls=[tool_call] if tool_call else None)
            call.usage(input_tokens=prompt, output_tokens=reply, cached_input_tokens=cached)


# For `--agent tracegrade_collector.demo.agent:good`.
good = TaxAdvisor(GOOD)
regressed = TaxAdvisor(REGRESSED)
