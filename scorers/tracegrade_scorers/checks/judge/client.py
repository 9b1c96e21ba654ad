"""Talks to the judge's model, with retries and a spending cap."""

import json
import os
import threading
import time
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Protocol

import httpx

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import money
from tracegrade._shared.interception import ToolRefused
from tracegrade._shared.messages import messages_from
from tracegrade._shared.model_requests import (
    ModelRequest,
    ModelResponse,
    Purpose,
    ReplayedModels,
    own_traffic,
    refusal_of,
    refuses_credentials,
)
from tracegrade._shared.semconv_messages import as_semconv, text_of
from tracegrade._shared.usage import Usage, usage_from
from tracegrade._shared.values import as_dict, dig
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import cost_of_run
from tracegrade_scorers.model.run import ModelCall, Run

_DEFAULT_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_RETRYABLE = {408, 409, 429}
_LONGEST_WAIT_SECONDS = 30
_FAILURES_BEFORE_PAUSE = 5
_PAUSE_SECONDS = 30
_OPTION_BY_COMPLAINT = {
    "max_completion_tokens": "max_tokens",
    "temperature": "temperature",
    "response_format": "response_format",
    "json_schema": "response_format",
}


class NoReply(Exception):
    """The model could not be asked, or gave nothing usable."""


class SpendingCapReached(NoReply):
    pass


class CutOff(NoReply):
    """The reply ended at `max_tokens`. `text` is what came before that."""

    def __init__(self, text: str, max_tokens: int, usage: Usage) -> None:
        thinking = f", of which {usage.reasoning} went on reasoning" if usage.reasoning else ""
        super().__init__(
            f"the judge's reply was cut off at {max_tokens} tokens{thinking}. Raise max_tokens under [judge]"
        )
        self.text = text


class JudgedRun(ReplayedModels, Protocol):
    """The replayed run that the judge's model is asked about."""

    @property
    def has_cassettes(self) -> bool: ...

    def charge_judge(self, usd: float | None, is_replayed: bool) -> None: ...


judged_run: ContextVar[JudgedRun | None] = ContextVar("tracegrade.judged_run", default=None)


class JudgeClient:
    """Safe to share between threads. `spent` is None once a call could not be priced. `paid` leaves out recordings."""

    def __init__(self, config: Config, max_cost: float | None = None) -> None:
        if config.judge is None:
            raise TracegradeError('no judge is configured. Add to tracegrade.toml: [judge] model = "..."')
        self.settings = settings = config.judge
        self.max_cost = settings.max_cost if max_cost is None else max_cost
        self.calls = 0
        self.spent: float | None = 0.0
        self.paid: float | None = 0.0
        self.refusal: str | None = None  # of its key
        self._config = config
        self._lock = threading.Lock()
        self._reserved = 0.0
        self._failures = 0
        self._paused_until = 0.0
        self._refused: frozenset[str] = frozenset()
        prefix = settings.provider.upper()
        base = str(settings.base_url or os.environ.get(f"{prefix}_BASE_URL") or _DEFAULT_URLS[settings.provider])
        key_name = settings.api_key_env or f"{prefix}_API_KEY"
        key = os.environ.get(key_name, "").strip()
        if not key and (settings.api_key_env or base in _DEFAULT_URLS.values()):
            raise TracegradeError(f"the judge needs a key in the environment variable {key_name}")
        if self.max_cost is not None and self._price(Usage(1, 1)) is None:
            raise TracegradeError(f'the judge has a spending cap but no price. Add [prices."{settings.model}"]')
        if settings.provider == "anthropic":
            self.url = base.rstrip("/").removesuffix("/v1") + "/v1/messages"
            headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
        else:
            self.url = base.rstrip("/") + "/chat/completions"
            headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._http = httpx.Client(headers=headers, timeout=settings.timeout)

    def close(self) -> None:
        self._http.close()

    def reply(self, system: str, messages: Sequence[dict[str, str]], schema: dict[str, Any] | None = None) -> str:
        """With a `schema` the reply should be repeatable JSON; without one, it is ordinary conversation."""
        body, run = self._body(system, messages, schema), judged_run.get()
        request = ModelRequest("POST", self.url, json.dumps(body).encode())
        purpose: Purpose = "judge" if schema else "simulated_user"
        try:
            recorded = run.answer(request, purpose, ()) if run else None
        except ToolRefused as miss:
            raise NoReply(str(miss)) from None
        if recorded:
            return self._read(recorded, None)
        # Reserving the most that a call can cost keeps concurrent calls under the cap. A token is at least one byte.
        size = len(system.encode()) + sum(len(message["content"].encode(errors="replace")) + 8 for message in messages)
        most = self._price(Usage(size + 8, self.settings.max_tokens)) or 0.0
        with self._lock:
            if self.max_cost is not None and (self.paid or 0.0) + self._reserved + most > self.max_cost:
                raise SpendingCapReached(f"the judge's spending cap of {money(self.max_cost)} is reached")
            self._reserved += most
        try:
            sent = self._post(body)
            response = ModelResponse(
                200, "application/json", [sent.text.encode()], (), sent.elapsed.total_seconds() * 1000
            )
            if run:
                run.record(request, purpose, (), response)
            return self._read(response, most)
        finally:
            with self._lock:
                self._reserved -= most

    def _read(self, response: ModelResponse, reserved: float | None) -> str:
        """Nothing is reserved for a recording."""
        reply = as_dict(b"".join(response.chunks).decode())
        text = text_of(as_semconv(messages_from(reply, "assistant")[:1]))
        usage = usage_from(reply.get("usage"))
        cost = self._price(usage)
        if run := judged_run.get():
            run.charge_judge(cost, is_replayed=reserved is None)
        with self._lock:
            self.calls += 1
            cost = reserved if cost is None and self.max_cost is not None else cost
            self.spent = None if cost is None or self.spent is None else self.spent + cost
            if reserved is not None:
                self.paid = None if cost is None or self.paid is None else self.paid + cost
        if dig(reply, "choices", 0, "finish_reason") == "length" or reply.get("stop_reason") == "max_tokens":
            raise CutOff(text, self.settings.max_tokens, usage)
        return text

    def _body(self, system: str, messages: Sequence[dict[str, str]], schema: dict[str, Any] | None) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self.settings.model, "max_tokens": self.settings.max_tokens}
        if self.settings.provider == "anthropic":  # its current models refuse a temperature
            return body | {"system": system, "messages": list(messages)}
        if schema:
            body["temperature"] = 0
            shape = {"name": "verdict", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        return body | {"messages": [{"role": "system", "content": system}, *messages]}

    def _post(self, body: dict[str, Any]) -> httpx.Response:
        if time.monotonic() < self._paused_until:
            raise NoReply(f"the judge failed {_FAILURES_BEFORE_PAUSE} times in a row")
        retries, refused = 0, self._refused
        while True:
            wait = 0.5 * 2**retries
            body = _without(refused, body)
            try:
                with own_traffic():
                    response = self._http.post(self.url, json=body)
            except httpx.HTTPError as error:
                cause = f"{type(error).__name__}: {error}"
            else:
                if response.is_success:
                    # Only now is it sure that the options were the fault, and not this one request.
                    with self._lock:
                        self._failures, self._refused = 0, self._refused | refused
                    return response
                if refuses_credentials(response.status_code, response.content):
                    self.refusal = refusal_of(response.url.host, f"HTTP {response.status_code}", "judge")
                if response.status_code in (400, 422) and (option := _refused_option(body, response.text)):
                    refused |= {option}
                    continue
                cause = f"HTTP {response.status_code}: {response.text[:200]}"
                if response.status_code < 500 and response.status_code not in _RETRYABLE:
                    break
                asked = response.headers.get("retry-after", "")
                wait = int(asked) if asked.isdecimal() else wait
            if retries == self.settings.retries:
                break
            retries += 1
            time.sleep(min(wait, _LONGEST_WAIT_SECONDS))
        self._failures += 1
        if self._failures >= _FAILURES_BEFORE_PAUSE:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
        raise NoReply(f"the judge did not answer ({cause})")

    def _price(self, usage: Usage) -> float | None:
        now = time.time_ns()
        call = ModelCall("", None, now, now, self.settings.model, usage=usage)
        return cost_of_run(Run("", [call], start_ns=now), self._config).total


def _refused_option(body: dict[str, Any], complaint: str) -> str | None:
    """Compatible servers and reasoning models each refuse some option, and name it."""
    return next((option for word, option in _OPTION_BY_COMPLAINT.items() if word in complaint and option in body), None)


def _without(refused: frozenset[str], body: dict[str, Any]) -> dict[str, Any]:
    kept = {option: value for option, value in body.items() if option not in refused}
    if "max_tokens" in refused and "max_tokens" in body:
        kept["max_completion_tokens"] = body["max_tokens"]
    return kept
