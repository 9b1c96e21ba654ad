"""Answers the model door for a replay: which model is asked, whether a recording answers, and what was paid."""

import re
import threading
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from tracegrade._shared.attribute_names import RECORDED_MS
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.interception import ENVIRONMENT_SWITCH, ToolRefused
from tracegrade._shared.masking import Masker, MaskRules, rules_from_environment
from tracegrade._shared.model_requests import ModelPlan, ModelRequest, ModelResponse, Purpose
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.gate.report_fields import CassetteMiss, CassetteUse, Spend
from tracegrade_scorers.gate.results import Attempt
from tracegrade_scorers.grading.single_call import cost_of_call
from tracegrade_scorers.model.graded import Cost
from tracegrade_scorers.model.run import Run
from tracegrade_scorers.replay.cassettes.folder import CassetteFolder
from tracegrade_scorers.replay.cassettes.marks import Marker
from tracegrade_scorers.replay.cassettes.replies import reports_error
from tracegrade_scorers.replay.cassettes.tape import Tape
from tracegrade_scorers.reports.cassette_wording import miss_sentence
from tracegrade_scorers.statistics.formulas import total
from tracegrade_scorers.suite.model import Task

_ANSWERED_ALIKE_AGAIN = (400, 404, 413, 422)  # other errors pass, and must not be replayed for ever
_SIGNING_IN = re.compile(r"(?i)/oauth|/token$|/auth/|secrets?$|/api_keys")
_TRACE_UPLOAD = re.compile(r"/traces(/|$)")


class Models:
    """What all the runs of one replay share. `written` is the text of the stubs that all tasks have."""

    def __init__(
        self, config: Config, model: str | None = None, folder: CassetteFolder | None = None, written: str = ""
    ) -> None:
        self.config, self.folder = config, folder
        self.plan = ModelPlan(model, folder is not None, bool(folder and folder.options.offline))
        self.spend: Spend = {"live_calls": 0, "replayed_calls": 0, "usd": 0.0}
        self.misses: dict[str | None, CassetteMiss] = {}  # the first of each case
        self.lost_text = 0
        self.has_been_asked = self.was_bypassed = False
        self._written = written
        self._masks = configured_masks(config) if folder else ()
        self._marker = cache(lambda masks, written: Marker(masks, config.cassettes.ignore, written))
        self._dates: set[datetime] = set()
        self._open: set[RunModels] = set()
        self._lock = threading.RLock()
        self.outside_runs = self.for_run(None, 0)

    def for_run(self, task: Task | None, iteration: int) -> "RunModels":
        """Here iterations count from 0, and in a cassette from 1."""
        case, tape = task.id if task else None, None
        if self.folder:
            written = self._written + task.model_dump_json() if task else ""
            sources = self.folder.sources(case, iteration + 1)
            tape = Tape(sources, lambda masks: self._marker((*self._masks, *masks), written), repeats=task is None)
        run = RunModels(self, case, iteration + 1, tape)
        with self._lock:
            self._open.add(run)
        return run

    def check_reached(self, run: Run) -> None:
        """Model calls that never pass the door can be neither given another model nor kept from the provider."""
        if not run.model_calls or self.has_been_asked:
            return
        self.was_bypassed = True
        if self.plan.model or self.plan.is_offline:
            lead = f"the model cannot be changed to {self.plan.model}" if self.plan.model else "the eval is not offline"
            raise TracegradeError(
                f"{lead}: the agent's model calls do not pass Tracegrade. That takes a Python agent that calls a "
                f"provider by HTTP, and for a service {ENVIRONMENT_SWITCH}=1."
            )

    def finish(self, run: "RunModels", attempt: Attempt | None, is_whole: bool = False) -> None:
        """Count what a run paid, and keep its recordings. It has no attempt if it was broken off."""
        with self._lock:
            if run not in self._open:
                return
            self._open.remove(run)
        calls, paid = run.paid(attempt)
        if attempt and self.folder and (run.replayed_calls or self.plan.is_offline):
            attempt.paid = Cost(paid, unknown_reason=None if paid is not None else "a model call has no price")
        played = run.tape.recordings() if run.tape else None
        with self._lock:
            self.spend["live_calls"] += calls + len(run.judge_paid)
            self.spend["replayed_calls"] += run.replayed_calls + len(run.judge_replayed)
            self.spend["usd"] = total([self.spend["usd"], paid, *run.judge_paid])
            if run.miss:
                first = self.misses.setdefault(run.case, run.miss | {"runs": 0})
                earliest = min(first, run.miss, key=lambda miss: miss["iteration"])
                self.misses[run.case] = earliest | {"runs": first["runs"] + 1}
            if run.tape:
                self._dates.update(call.recorded_at for call in run.tape.replayed)
                self.lost_text += run.tape.lost_text
        if self.folder and played:
            if attempt and not attempt.undecided:
                usd = total([attempt.cost.total, *run.judge_paid, *run.judge_replayed])
                played = replace(
                    played, usd=usd and round(usd, 9), duration_ms=attempt.duration_ms and round(attempt.duration_ms, 1)
                )
            self.folder.keep(run.case, run.iteration, played, is_whole and not run.miss)

    def close(self) -> None:
        """Whatever ended the replay, what it paid for is kept."""
        self.finish(self.outside_runs, None, is_whole=True)
        for run in list(self._open):
            self.finish(run, None)
        if self.folder:
            self.folder.save()

    def cassette_use(self, iterations: int, is_whole_suite: bool, may_prune: bool) -> CassetteUse | None:
        """Once it is closed. This is also where it prunes."""
        if not self.folder:
            return None
        options = self.folder.options
        if options.prune and may_prune:
            self.folder.prune(iterations, is_whole_suite)
            self.folder.save()
        dates = [date.astimezone(UTC).isoformat().replace("+00:00", "Z") for date in sorted(self._dates)]
        return {
            "folder": str(options.folder),
            "offline": options.offline,
            "oldest": dates[0] if dates else None,
            "newest": dates[-1] if dates else None,
            "unused": len(self.folder.unused(iterations, is_whole_suite)),
            "pruned": self.folder.pruned,
            "misses": sorted(self.misses.values(), key=lambda miss: miss["case"] or ""),
        }


class RunModels:
    """The model requests of one run, with those of its judges and its simulated user."""

    def __init__(self, models: Models, case: str | None, iteration: int, tape: Tape | None) -> None:
        self.case, self.iteration, self.tape = case, iteration, tape
        self.miss: CassetteMiss | None = None
        self.replayed_calls = 0
        self.judge_paid: list[float | None] = []
        self.judge_replayed: list[float | None] = []
        self._models = models
        self._live: list[Mapping[str, Any]] = []
        self._lock = threading.Lock()

    @property
    def needs_asking(self) -> bool:
        return self._models.plan != ModelPlan()

    @property
    def has_cassettes(self) -> bool:
        return self.tape is not None

    def plan(self) -> ModelPlan:
        self._models.has_been_asked = True
        return self._models.plan

    def answer(self, request: ModelRequest, purpose: Purpose, masks: MaskRules) -> ModelResponse | None:
        tape, is_offline = self._tape_for(purpose), self._models.plan.is_offline
        if purpose == "service" and _TRACE_UPLOAD.search(request.url):
            return ModelResponse(200, "application/json", [b"{}"]) if is_offline else None
        found = tape.answer(request, purpose, masks) if tape else None
        if found or not (tape and is_offline):
            return found
        nearest = tape.nearest(request, purpose)
        place, recorded, sent = (None, None, None) if isinstance(nearest, str) else nearest
        miss: CassetteMiss = {
            "case": self.case,
            "iteration": self.iteration,
            "runs": 1,
            "purpose": purpose,
            "cause": nearest if isinstance(nearest, str) else "the request differs from the nearest recording",
            "place": place,
            "recorded": recorded,
            "sent": sent,
        }
        self.miss = self.miss or miss
        raise ToolRefused(miss_sentence(miss))

    def record(self, request: ModelRequest, purpose: Purpose, masks: MaskRules, response: ModelResponse) -> None:
        path = urlsplit(request.url).path
        if purpose == "service" and (_SIGNING_IN.search(path) or _TRACE_UPLOAD.search(path)):
            return
        lasts = not reports_error(response) if response.status < 300 else response.status in _ANSWERED_ALIKE_AGAIN
        if lasts and (tape := self._tape_for(purpose)):
            tape.record(request, purpose, response)

    def charge(self, model_call: Mapping[str, Any]) -> None:
        with self._lock:
            if RECORDED_MS in model_call:
                self.replayed_calls += 1
            elif not (self._models.plan.is_offline and "error.type" in model_call):
                self._live.append(model_call)

    def charge_judge(self, usd: float | None, is_replayed: bool) -> None:
        (self.judge_replayed if is_replayed else self.judge_paid).append(usd)

    def paid(self, attempt: Attempt | None) -> tuple[int, float | None]:
        """The agent's live calls and their cost. The spans know best, unless some of their calls were replayed."""
        if attempt and not (self.replayed_calls or self._models.plan.is_offline):
            return max(attempt.llm_calls, len(self._live)), attempt.cost.total
        costs = [cost_of_call(call, self._models.config) for call in list(self._live)]
        return len(costs), total(None if isinstance(cost, str) else cost for cost in costs)

    def _tape_for(self, purpose: Purpose) -> Tape | None:
        """A text has the same embedding in every run, and an agent often embeds once for all of them."""
        return self._models.outside_runs.tape if purpose == "embeddings" else self.tape


def configured_masks(config: Config) -> MaskRules:
    masking = config.collector.masking
    named = rules_from_environment()
    return Masker([*named, *masking.rules, *masking.patterns] if masking else named).rules
