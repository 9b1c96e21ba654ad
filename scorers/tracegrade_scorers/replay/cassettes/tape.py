"""One run's place in its recordings: it finds those that fit, and collects new ones."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from tracegrade._shared.masking import MaskRules
from tracegrade._shared.model_requests import ModelRequest, ModelResponse, Purpose
from tracegrade_scorers.replay.cassettes import replies, requests
from tracegrade_scorers.replay.cassettes.files import Iteration, Recording
from tracegrade_scorers.replay.cassettes.marks import Marker, Values
from tracegrade_scorers.replay.cassettes.requests import Difference, Sent

_AGENTS_OWN = ("chat", "service")


@dataclass(slots=True)
class _LiveCall:
    """It is masked when its run ends, since a simulated user speaks before the agent has named its masking rules."""

    purpose: Purpose
    request: ModelRequest
    response: ModelResponse
    recorded_at: datetime
    turn_ms: float | None = None


class Tape:
    """A request that is sent twice gets its two replies in order. A tape that `repeats` then stays at the last."""

    def __init__(self, sources: Sequence[Iteration], marker_for: Callable[[MaskRules], Marker], repeats: bool) -> None:
        self.lost_text = 0  # new replies with masked text that a replay cannot put back
        self._sources = [list(source.calls) for source in sources]
        self._marker_for, self._repeats = marker_for, repeats
        self._masks = set(sources[0].masks if sources else ())
        self._played: list[Recording | _LiveCall] = []
        self._turn_start = 0
        self._sent: Counter[tuple[Purpose, str]] = Counter()
        self._lock = threading.Lock()

    @property
    def replayed(self) -> list[Recording]:
        return [call for call in self._played if isinstance(call, Recording)]

    @property
    def masks(self) -> MaskRules:
        return tuple(sorted(self._masks, key=str))

    def answer(self, request: ModelRequest, purpose: Purpose, masks: MaskRules) -> ModelResponse | None:
        with self._lock:
            self._masks.update(masks)
            if not self._sources:
                return None
            sent = requests.as_recorded(request, marker := self._marker_for(self.masks))
            earlier = self._sent[purpose, sent.request.key]
            for source in self._sources:
                fitting = list(self._fitting(source, purpose, sent, marker))
                if len(fitting) > earlier or (fitting and self._repeats):
                    call, values = fitting[min(earlier, len(fitting) - 1)]
                    self._sent[purpose, sent.request.key] += 1
                    self._played.append(call)
                    return replies.response_of(call.reply, values, call.duration_ms)
            return None

    def record(self, request: ModelRequest, purpose: Purpose, response: ModelResponse) -> None:
        with self._lock:
            self._played.append(
                _LiveCall(purpose, request, response, datetime.now().astimezone().replace(microsecond=0))
            )

    def nearest(self, request: ModelRequest, purpose: Purpose) -> Difference | str:
        """Where the request differs from the recording that is most like it, or why there is none to compare."""
        with self._lock:
            sent = requests.as_recorded(request, marker := self._marker_for(self.masks)).request
            alike = [call for source in self._sources for call in source if call.purpose == purpose]
            played = set(self.replayed)
        if not alike:
            return "no such call was recorded"
        if not (left := [call for call in alike if self._repeats or call not in played]):
            return "the run makes more calls than were recorded"
        call = max(left, key=lambda call: requests.likeness(call.request, sent))
        difference = requests.first_difference(call.request, call.recorded_at, sent, marker)
        return difference or "the request is sent more often than it was recorded"

    def end_turn(self, measured_ms: float) -> float:
        """How long the turn counts as having taken, given its time with the recorded waits added."""
        with self._lock:
            calls = [call for call in self._played[self._turn_start :] if call.purpose in _AGENTS_OWN]
            self._turn_start = len(self._played)
        if live := [call for call in calls if isinstance(call, _LiveCall)]:
            live[-1].turn_ms = round(measured_ms, 1)
            return live[-1].turn_ms
        timed = [(call.recorded_at, call.turn_ms) for call in calls if call.turn_ms is not None]
        return max(timed)[1] if timed else measured_ms

    def recordings(self) -> Iteration:
        """All that it has answered with or recorded."""
        with self._lock:
            marker = self._marker_for(masks := self.masks)
            calls = [one if isinstance(one, Recording) else self._masked(one, marker) for one in self._played]
        if self._repeats:  # runs share it, so its order and its repeats are chance
            first = {call.request.key: call for call in reversed(calls) if call.purpose == "embeddings"}
            others = dict.fromkeys(call for call in calls if call.purpose != "embeddings")
            calls = sorted([*first.values(), *others], key=lambda call: call.request.key)
        # A pattern may spell out what it hides, so it is kept only where the next run needs it before the agent asks.
        needs_patterns = any(call.purpose == "simulated_user" for call in calls)
        return Iteration(calls, masks=tuple(rule for rule in masks if needs_patterns or isinstance(rule, str)))

    def _fitting(
        self, calls: Sequence[Recording], purpose: Purpose, sent: Sent, marker: Marker
    ) -> Iterator[tuple[Recording, Values]]:
        alike = [call for call in calls if call.purpose == purpose]
        exact = [call for call in alike if call.request.key == sent.request.key]
        for call in exact or alike:
            if (values := requests.values_if_fits(call.request, call.recorded_at, sent, marker)) is not None:
                yield call, values

    def _masked(self, call: _LiveCall, marker: Marker) -> Recording:
        sent = requests.as_recorded(call.request, marker)
        reply_marker = marker.for_reply(sent.request.text, sent.values)
        reply = replies.stored(call.response, reply_marker, call.purpose == "service")
        self.lost_text += reply_marker.has_lost_text
        duration_ms = round(call.response.duration_ms, 1)
        return Recording(call.purpose, sent.request, reply, call.recorded_at, duration_ms, call.turn_ms)
