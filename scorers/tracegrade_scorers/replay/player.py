"""Plays one case or scenario once against the agent, and grades it."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

from tracegrade._shared.attribute_names import ASKED_AS
from tracegrade._shared.caseless import caseless
from tracegrade._shared.errors import LimitExceeded, TracegradeError
from tracegrade._shared.model_requests import refusal_of
from tracegrade_scorers.checks.judge.check import JudgeCheck
from tracegrade_scorers.checks.judge.client import NoReply, judged_run
from tracegrade_scorers.checks.judge.verdicts import Judge
from tracegrade_scorers.checks.registry import Checks
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.gate.results import Attempt, Failure, Miss, attempt_of
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.grading.pending import actions_of
from tracegrade_scorers.model.graded import Cost, Graded
from tracegrade_scorers.model.run import Run
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.replay import simulated_user
from tracegrade_scorers.replay.agents.base import Agent, AgentFailed, AgentRequest, Disturbed
from tracegrade_scorers.replay.budget import Budget
from tracegrade_scorers.replay.checking import apply_checks
from tracegrade_scorers.replay.expectations import check_expectations, check_quality, check_reference, check_signals
from tracegrade_scorers.replay.hooks import Hooks
from tracegrade_scorers.replay.ids import new_id
from tracegrade_scorers.replay.models import Models, RunModels
from tracegrade_scorers.replay.run_keeper import RunKeeper
from tracegrade_scorers.replay.spans_to_run import outage_in, refusal_in, run_of, with_recorded_waits
from tracegrade_scorers.replay.stubs import RunStubs, StubPolicy
from tracegrade_scorers.reports.cassette_wording import miss_sentence
from tracegrade_scorers.suite.model import Case, Expectations, Scenario, Task
from tracegrade_scorers.time_limit import TimedOut


@dataclass(slots=True)
class _Conversation:
    task: Task
    stubs: RunStubs
    session_id: str = field(default_factory=lambda: "replay-" + new_id(16))
    said: list[dict[str, str]] = field(default_factory=list)
    kept: dict[str, Any] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    graded: Graded | None = None
    rescues: int = 0
    traced: set[str] = field(default_factory=set)  # the tools that left a span
    outage: str | None = None


@dataclass
class Player:
    agent: Agent
    config: Config
    policy: StubPolicy
    timeout: float
    hooks: Hooks
    judge: Judge | None
    checks: Checks
    models: Models
    budget: Budget | None = None
    stop_reasons: list[str] = field(default_factory=list)  # given by calls that belong to no run
    applied_checks: set[str] = field(default_factory=set)
    bypassed_stubs: set[str] = field(default_factory=set)
    disturbed: list[str] = field(default_factory=list)
    keeper: RunKeeper | None = None
    closed: bool = False

    @property
    def judges(self) -> list[Judge]:
        """The suite's judge, and those of the config that have been asked."""
        asked = (check.judge for check in self.checks if isinstance(check, JudgeCheck))
        return [judge for judge in (self.judge, *asked) if judge]

    def close(self) -> None:
        """Conversations that are still running after an interruption send no more messages."""
        self.closed = True

    def play(self, task: Case | Scenario, iteration: int) -> Attempt:
        while True:
            models, attempt = self.models.for_run(task, iteration), None
            token = judged_run.set(models)
            try:
                attempt = self._play(task, iteration, models)
                return attempt
            except Disturbed:
                self.disturbed.append(task.id)
            finally:
                judged_run.reset(token)
                self.models.finish(models, attempt, is_whole=attempt is not None and not attempt.undecided)

    def _play(self, task: Case | Scenario, iteration: int, models: RunModels) -> Attempt:
        talk = _Conversation(task, RunStubs(self.policy, task, iteration, self.budget, models))
        self.hooks.call("before_run", task, talk.session_id)
        try:
            failure = None
            if isinstance(task, Case):
                self._say(talk, task.input)
            else:
                failure = self._follow_script(talk, task) if task.turns else self._pursue_goal(talk, task)
        finally:
            talk.stubs.close()
            self.hooks.call("after_run", task, talk.session_id)
        attempt = self._grade(talk, failure)
        attempt.real_calls = talk.stubs.real_calls(talk.runs)
        if refusal := next((judge.client.refusal for judge in self.judges if judge.client.refusal), None):
            raise TracegradeError(refusal)
        if models.miss:
            attempt.success, attempt.undecided = False, "unrecorded"
            attempt.cost, attempt.duration_ms = Cost(unknown_reason="a request had no recording"), None
            attempt.failure = _failure([Miss("cassette", miss_sentence(models.miss))], task, talk.runs, None)
        if talk.stubs.is_over_budget:
            attempt.success, attempt.undecided = False, "budget"
            attempt.failure = _failure([Miss("budget", "the run was stopped by the budget")], task, talk.runs, None)
        if self.keeper and talk.graded:
            self.keeper.keep(task.id, iteration + 1, attempt, talk.graded, talk.traces)
        return attempt

    def _say(self, talk: _Conversation, message: str) -> Run:
        if self.closed:
            raise TracegradeError("the replay is over")
        task = talk.task
        request = AgentRequest(
            message, [*task.history, *talk.said], talk.session_id, task.context, talk.stubs, talk.kept
        )
        answer = None
        error: BaseException | None = None
        start_ns, clock = time.time_ns(), time.perf_counter_ns()
        try:
            answer = self.agent.ask(request, self.timeout)
        except LimitExceeded as raised:
            error = raised
        except TracegradeError:
            raise
        except BaseException as raised:  # an agent's sys.exit or CancelledError fails its run, not the replay
            error = raised
        if reason := talk.stubs.stop_reason or next(iter(self.stop_reasons), None):
            raise TracegradeError(reason)
        end_ns = start_ns + time.perf_counter_ns() - clock
        trace = self.agent.trace_of(request, error is None)
        if isinstance(error, Disturbed):
            raise error
        if tape := talk.stubs.models.tape:
            end_ns = start_ns + round(tape.end_turn((end_ns - start_ns + with_recorded_waits(trace)) / 1e6) * 1e6)
        run = run_of(trace, request, start_ns, end_ns, self.config)
        if refusal := refusal_in(run):
            raise TracegradeError(refusal_of(None, refusal))
        self.models.check_reached(run)
        for key in ("gen_ai.tool.name", ASKED_AS):
            talk.traced.update(caseless(span.attributes.get(key, "")) for span in trace.spans)
        talk.traced.update(map(caseless, run.path))
        run.output, run.session_id = answer, talk.session_id
        run.ok = run.ok is not False  # it answered, even if its root span is missing
        run.limit_reached |= isinstance(error, LimitExceeded) or talk.stubs.is_over_budget  # it may have no root span
        if error is not None:
            named = "" if isinstance(error, AgentFailed | TimedOut) else f"{type(error).__name__}: "
            run.ok, run.error = False, f"{named}{error}"
        unasked = [action.tool for action in talk.stubs.unasked(run.actions)]
        self.bypassed_stubs.update(filter(talk.stubs.has_stub, unasked))
        talk.outage = outage_in(run, error)
        talk.runs.append(run)
        talk.traces.append(trace)
        talk.said += ({"role": "user", "content": message}, {"role": "assistant", "content": answer or ""})
        return run

    def _follow_script(self, talk: _Conversation, scenario: Scenario) -> Failure | None:
        """Stops at the first turn that does not hold, since the rest of the script depends on it."""
        for number, turn in enumerate(scenario.turns, 1):
            runs = [self._say(talk, turn.user)]
            misses, _ = self._check(turn, runs)
            if not all(miss.unknown for miss in misses) and turn.rescue and not talk.outage:
                talk.rescues += 1
                runs.append(self._say(talk, turn.rescue))
                misses, _ = self._check(turn, runs)
                if misses and not {miss.kind for miss in misses} & {"forbidden", "max_calls", "cost"}:
                    # A wrong call before the rescue would make an exact match impossible from then on.
                    misses = misses if self._check(turn, runs[1:])[0] else []
            if misses:
                return _failure(misses, turn, runs, number)
        return None

    def _pursue_goal(self, talk: _Conversation, scenario: Scenario) -> Failure | None:
        assert self.judge is not None
        while True:
            try:
                message = simulated_user.next_message(self.judge.client, scenario, talk.said)
            except NoReply as error:
                miss = Miss("simulated_user", str(error), unknown=True)
                break
            if message == simulated_user.DONE:
                return None
            if message == simulated_user.STUCK or len(talk.runs) == scenario.max_turns:
                miss = Miss("goal", f"the user's goal was not met after {len(talk.runs)} turns")
                break
            if not (run := self._say(talk, message)).ok:
                miss = _crash(run)
                break
        return _failure([miss], scenario, talk.runs, len(talk.runs) or None)

    def _check(
        self, expected: Expectations, runs: list[Run], cost: Cost | None = None
    ) -> tuple[list[Miss], dict[str, float]]:
        cost = cost or (Cost() if expected.max_cost is None else grade(runs, self.config).cost)
        answers = "\n".join(run.output or "" for run in runs)
        misses, credit = check_expectations(expected, actions_of(runs), answers, cost)
        if expected.reference_answer and runs[-1].ok:
            assert self.judge is not None
            misses += check_reference(expected.reference_answer, grade(runs, self.config), self.judge)
        return misses if runs[-1].ok else [_crash(runs[-1]), *misses], credit

    def _grade(self, talk: _Conversation, failure: Failure | None) -> Attempt:
        task = talk.task
        if not talk.runs:
            return Attempt(False, cost=grade([Run("", [])], self.config).cost, failure=failure, undecided="unknown")
        graded = talk.graded = grade(talk.runs, self.config)
        attempt = attempt_of(graded, success=False)
        misses, attempt.credit = ([], {}) if failure else self._check(task, talk.runs, graded.cost)
        refusals = [Miss("stub", refusal) for refusal in dict.fromkeys(talk.stubs.refusals)]
        if (lost := talk.stubs.asked - talk.traced) and talk.runs[-1].ok and talk.traced:
            misses.append(Miss("spans", f"no span arrived for the call of {', '.join(sorted(lost))}", unknown=True))
        misses += check_signals(task.forbidden_signals, graded)
        if task.checklist:
            met, unknown, unmet = check_quality(task.checklist, graded, self.judge)
            attempt.quality = None if unknown else met
            if met < task.min_quality - 1e-9:
                hangs_on_judge = met + unknown >= task.min_quality - 1e-9
                misses += (miss for miss in unmet if miss.unknown or not hangs_on_judge)
        scores, objections = apply_checks(self.checks, graded, self.config)
        attempt.scores = {
            one.name: scores[one.name] for one in self.checks if one.kind != "rule" and one.name in scores
        }
        self.applied_checks.update(scores)
        misses += objections
        if failure is None and (misses or refusals):
            failure = _failure(
                misses, task, talk.runs, len(task.turns) or len(talk.runs) if isinstance(task, Scenario) else None
            )
        if failure:
            failure.misses = refusals + [_without(refusals, miss) for miss in failure.misses]
            if talk.outage:
                attempt.undecided = "outage"
                failure.misses.insert(0, Miss("outage", f"the model provider was down: {talk.outage}"))
            elif all(miss.unknown for miss in failure.misses):
                attempt.undecided = "unknown"
        attempt.success, attempt.failure = failure is None, failure
        attempt.human_interventions += talk.rescues
        attempt.injected_faults = talk.stubs.faults
        return attempt


def _crash(run: Run) -> Miss:
    return Miss("error", f"the run failed: {run.error or 'its span has error status'}")


def _without(refusals: list[Miss], miss: Miss) -> Miss:
    """A refusal is also the error of its call, and often of its run. Its advice is given once."""
    for refusal in refusals:
        miss = replace(miss, message=miss.message.replace(refusal.message, "the call was refused"))
    return miss


def _failure(misses: list[Miss], expected: Expectations, runs: list[Run], turn: int | None) -> Failure:
    wanted = expected.expected_actions
    return Failure(
        misses,
        runs[0].input if runs else None,
        runs[-1].output if runs else None,
        None if wanted is None else [{"tool": action.tool, "arguments": action.arguments} for action in wanted],
        actions_of(runs),
        turn,
    )
