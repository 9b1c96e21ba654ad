"""One replay of a suite from start to report."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from tracegrade._shared.caseless import caseless
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted
from tracegrade._shared.interception import guarding
from tracegrade._shared.known_signs import learn_signs
from tracegrade_scorers.checks.custom import FunctionCheck, Scorer, load_scorer
from tracegrade_scorers.checks.judge.verdicts import Judge
from tracegrade_scorers.checks.registry import load_checks
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.gate.adaptive import worth_repeating
from tracegrade_scorers.gate.baseline import load_baseline
from tracegrade_scorers.gate.provenance import without_secrets
from tracegrade_scorers.gate.report import Report, conclude, heading
from tracegrade_scorers.gate.report_fields import CassetteUse, JudgeUsage, ReportData
from tracegrade_scorers.gate.results import Attempt, CaseResults
from tracegrade_scorers.gate.thresholds import limits_for
from tracegrade_scorers.replay.agents.base import Agent
from tracegrade_scorers.replay.agents.command import CommandAgent
from tracegrade_scorers.replay.agents.environment import in_environment, replay_variables
from tracegrade_scorers.replay.agents.http_service import HttpAgent, RemoteOptions
from tracegrade_scorers.replay.agents.in_process import PythonAgent
from tracegrade_scorers.replay.budget import Budget
from tracegrade_scorers.replay.cassettes.folder import CassetteFolder, CassetteOptions
from tracegrade_scorers.replay.cassettes.offline import offline_variables
from tracegrade_scorers.replay.hooks import Hooks
from tracegrade_scorers.replay.models import Models
from tracegrade_scorers.replay.player import Player
from tracegrade_scorers.replay.run_keeper import RunKeeper, baseline_folder, keeping_runs
from tracegrade_scorers.replay.scheduler import Scheduler
from tracegrade_scorers.replay.stubs import StubPolicy
from tracegrade_scorers.reports.cassette_wording import miss_notes
from tracegrade_scorers.statistics.formulas import total
from tracegrade_scorers.suite.loading import Suite
from tracegrade_scorers.suite.model import Case, Scenario
from tracegrade_scorers.time_limit import TimeLimiter

AGENT_FORMS = "module:name, file.py:name, http://... or cmd:COMMAND"


@dataclass(frozen=True)
class Options:
    iterations: int = 15
    concurrency: int = 8
    timeout: float = 120.0
    budget: float | None = None
    adaptive: bool = False
    baseline: Path | ReportData | None = None
    scorers: Sequence[Scorer | str] = ()
    allow_side_effects: bool = False
    strict_tools: bool = False
    fault_rate: float = 0.0
    seed: int = 0
    progress: bool = False
    remote: RemoteOptions = field(default_factory=RemoteOptions)
    model: str | None = None  # asked in place of the agent's own, in every request but those for embeddings
    variant: str | None = None  # names its own recordings in a folder of cassettes that variants share
    cassettes: CassetteOptions = field(default_factory=CassetteOptions)
    out: Path | None = None  # the folder in which the runs are saved

    def __post_init__(self) -> None:
        for holds, complaint in (
            (self.iterations >= 1, "iterations must be at least 1, or nothing would be checked"),
            (1 <= self.concurrency <= 1024, "concurrency must be from 1 to 1024"),
            (0 < self.timeout <= 86_400, "the timeout must be more than 0 seconds and at most a day"),
            (self.budget is None or self.budget > 0, "the budget must be more than 0"),
            (self.model is None or bool(self.model.strip()), "the model needs a name"),
            (0 <= self.fault_rate <= 1, "the fault rate must be from 0 to 1"),
        ):
            if not holds:
                raise TracegradeError(complaint)


def replay(agent: object, suite: Suite, config: Config, options: Options) -> Report:
    """Everything that can be refused is refused before the first run."""
    with keeping_runs(options.out, config) as keeper:
        report = _replay(agent, suite, config, options, keeper)
        if keeper:
            keeper.finish(report.data, baseline_folder(options.baseline))
    return report


def _replay(agent: object, suite: Suite, config: Config, options: Options, keeper: RunKeeper | None) -> Report:
    results = [empty_results(task) for task in suite.tasks]
    limits = limits_for(suite.thresholds, results, suite.narrowed)
    baseline = None if options.baseline is None else load_baseline(options.baseline, results)
    about, started = heading(suite.name, _name_of(agent)), time.monotonic()
    tasks = {task.id: task for task in suite.tasks}
    with _open_player(agent, suite, config, options) as player, _progress(len(tasks), options) as on_attempt:
        player.keeper = keeper
        scheduler = Scheduler(
            results,
            lambda result, iteration: player.play(tasks[result.id], iteration),
            options.iterations,
            options.concurrency,
            on_attempt,
            partial(worth_repeating, results, limits.values, options.iterations, baseline)
            if options.adaptive
            else None,
            options.budget,
            lambda: _paid_by(player.judges),
        )
        scheduler.run()
    planned, runs = len(tasks) * options.iterations, sum(len(result.attempts) for result in results)
    notes = list(suite.notes)
    if runs < planned and not scheduler.partial:
        notes.append(f"Stopped after {runs} of {planned} runs: more could not reasonably change the verdict.")
    if baseline == {}:
        notes.append("Every task in the baseline has been edited since, so nothing was compared with it.")
    notes += player.agent.notes(any(map(_is_conversation, suite.tasks)))
    notes += _unsent_notes(suite.tasks, player.agent)
    if bypassed := ", ".join(sorted(player.bypassed_stubs)):
        notes.append(f"Stubs had no effect on {bypassed}: not wrapped, or in a process not started for replay.")
    if player.disturbed:
        notes.append(f"{counted(len(player.disturbed), 'run')} began again, since another blocked the event loop.")
    unused = ", ".join(check.name for check in player.checks if check.name not in player.applied_checks)
    if unused and runs:
        notes.append(
            f"No run had the service, agent, tenant, environment, tool or signal that these checks name: {unused}."
        )
    is_whole = not scheduler.partial and not any(one.undecided for result in results for one in result.attempts)
    cassettes = player.models.cassette_use(options.iterations, not suite.narrowed, may_prune=is_whole)
    notes += _cassette_notes(player.models, cassettes, options.cassettes.prune and not is_whole)
    about |= {
        "spend": player.models.spend,
        "cassettes": cassettes,
        "narrowed": suite.narrowed,
        "iterations": options.iterations,
        "planned_runs": planned,
        "duration_ms": (time.monotonic() - started) * 1000,
        "scorer_versions": {check.name: check.version for check in player.checks if check.kind != "rule"},
        "judges": [check.name for check in player.checks if check.kind == "judge"],
        "judge": _judge_figures(player.judges) if player.judges else None,
    }
    cut_short = scheduler.partial if runs < planned else None
    return conclude(about, results, limits, baseline, (player.budget and player.budget.exhausted) or cut_short, notes)


@contextmanager
def _open_player(agent: object, suite: Suite, config: Config, options: Options) -> Iterator[Player]:
    with ExitStack() as stack:
        folder = cassette_folder(suite, options)
        if folder and options.cassettes.offline:
            stack.enter_context(in_environment(offline_variables(config, folder)))
        models = stack.enter_context(closing(Models(config, options.model, folder, repr(suite.tools))))
        judge = _judge_for(suite, config)
        if judge:
            stack.callback(judge.client.close)
        policy = StubPolicy(
            suite.tools,
            frozenset(caseless(name) for name, facts in config.tools.items() if facts.side_effects),
            frozenset(caseless(name) for name, facts in config.tools.items() if facts.structured_output),
            options.allow_side_effects,
            options.strict_tools,
            options.fault_rate,
            options.seed,
            options.cassettes.offline,
        )
        protection = policy.protection(suite.tasks)
        stop_reasons: list[str] = []
        # Before the import, which may run the agent.
        stack.enter_context(guarding(protection, stop_reasons.append, models.outside_runs))
        learn_signs([*config.failure.signs, *(sign for facts in config.tools.values() for sign in facts.signs)])
        limiter = stack.enter_context(closing(TimeLimiter()))
        connected = stack.enter_context(
            closing(_connect(agent, options.remote, limiter, replay_variables(protection, config, options.model)))
        )
        hooks = Hooks(suite.hooks_file, limiter)
        scorers = [*hooks.scorers, *(load_scorer(one) if isinstance(one, str) else one for one in options.scorers)]
        given = [FunctionCheck(scorer, limiter, options.timeout) for scorer in dict.fromkeys(scorers)]
        checks = stack.enter_context(closing(load_checks(config, given=given)))
        stack.callback(hooks.call, "teardown")
        hooks.call("setup")
        player = Player(
            connected, config, policy, options.timeout, hooks, judge, checks, models, stop_reasons=stop_reasons
        )
        if options.budget is not None:
            player.budget = Budget(options.budget, config, lambda: _paid_by(player.judges))
        yield stack.enter_context(closing(player))


def cassette_folder(suite: Suite, options: Options) -> CassetteFolder | None:
    variant = options.variant or (options.model and f"model={options.model}")
    cases = [task.id for task in suite.tasks]
    return CassetteFolder(options.cassettes, variant, cases) if options.cassettes.folder else None


def _cassette_notes(models: Models, use: CassetteUse | None, did_not_prune: bool) -> Iterator[str]:
    if use and models.was_bypassed and not models.has_been_asked:
        yield "The agent's model calls do not pass Tracegrade, so none of them was recorded."
    if models.lost_text:
        replies = counted(models.lost_text, "new recording")
        yield f"The model wrote something that is masked in {replies}. A replay gives the agent the mark in its place."
    if did_not_prune:
        yield "Nothing was pruned, since not every run was played to its end."
    yield from miss_notes(use["misses"] if use else [])


def _connect(agent: object, remote: RemoteOptions, limiter: TimeLimiter, variables: dict[str, str]) -> Agent:
    if isinstance(agent, str) and agent.lower().startswith(("http://", "https://")):
        return HttpAgent(agent, remote, limiter)
    if isinstance(agent, str) and agent.startswith("cmd:"):
        if remote != RemoteOptions(listen=remote.listen, answer_path=remote.answer_path):
            raise TracegradeError("--header, --body, --spans-from and --span-wait are for a service, not a command")
        return CommandAgent(agent.removeprefix("cmd:"), remote.listen, remote.answer_path, variables)
    if isinstance(agent, str) and not re.fullmatch(r".+:[^\W\d][\w.]*", agent):
        raise TracegradeError(f"'{agent}' names no agent. Write {AGENT_FORMS}")
    if remote != RemoteOptions():
        raise TracegradeError("the options for a service or a command have no effect on an agent in this process")
    return PythonAgent(agent, limiter, variables)


def _is_conversation(task: Case | Scenario) -> bool:
    return isinstance(task, Scenario) and bool(task.goal or len(task.turns) > 1)


def _unsent_notes(tasks: Sequence[Case | Scenario], agent: Agent) -> Iterator[str]:
    for key in ("history", "context"):
        if (ids := [task.id for task in tasks if getattr(task, key)]) and (cause := agent.why_unsent(key)):
            others = f" and {len(ids) - 1:,} more" if len(ids) > 1 else ""
            yield f"The {key} of '{ids[0]}'{others} did not reach the agent: {cause}."


def _judge_for(suite: Suite, config: Config) -> Judge | None:
    for task in suite.tasks:
        if task.needs_judge:
            try:
                return Judge(config)
            except TracegradeError as error:
                raise TracegradeError(f"'{task.id}' needs a judge or a simulated user, but {error}") from None
    return None


def _spent_by(judges: Sequence[Judge]) -> float | None:
    return total(judge.client.spent for judge in judges)


def _paid_by(judges: Sequence[Judge]) -> float | None:
    return total(judge.client.paid for judge in judges)


def _judge_figures(judges: Sequence[Judge]) -> JudgeUsage:
    return {
        "model": judges[0].client.settings.model,
        "calls": sum(judge.client.calls for judge in judges),
        "cached": sum(judge.cache_hits for judge in judges),
        "cost": _spent_by(judges),
    }


def empty_results(task: Case | Scenario) -> CaseResults:
    # Imported ADK cases have `ignore_nested_calls`, and must still be found in a baseline from before that key.
    left_out: dict[str, Any] = {"ignore_nested_calls": True, "turns": {"__all__": {"ignore_nested_calls"}}}
    left_out |= dict.fromkeys(("description", "tags", "critical", "must_pass"), True)
    meaning = task.model_dump(exclude_defaults=True, exclude=left_out)
    fingerprint = hashlib.sha256(json.dumps(meaning, sort_keys=True, default=str).encode()).hexdigest()[:16]
    result = CaseResults(task.id, "case", [], task.tags, task.critical, task.must_pass, fingerprint=fingerprint)
    if isinstance(task, Scenario):
        result.kind, result.optimal_tokens, result.human_baseline_ms = (
            "scenario",
            task.optimal_tokens,
            task.human_baseline_ms,
        )
    elif task.expected_actions is not None:
        result.expected_steps = len(task.expected_actions)
    return result


def _name_of(agent: object) -> str:
    """A URL's password and query stay out of the report."""
    if isinstance(agent, str):
        return (
            re.sub(r"(?<=://)[^/@]*@|\?.*", "", agent) if agent.lower().startswith("http") else without_secrets(agent)
        )
    return str(getattr(agent, "__name__", type(agent).__name__))


@contextmanager
def _progress(tasks: int, options: Options) -> Iterator[Callable[[Attempt], None]]:
    """A bar on a terminal; in a log, a line every ten seconds."""
    if not options.progress:
        yield lambda attempt: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console, planned = Console(stderr=True), tasks * options.iterations
    done, failed, last_line = 0, 0, time.monotonic()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        row = bar.add_task("Replaying", total=planned)

        def advance(attempt: Attempt) -> None:
            nonlocal done, failed, last_line
            done, failed = done + 1, failed + (not attempt.success)
            bar.update(row, completed=done, description=f"Replaying ({failed} failed)")
            if not console.is_terminal and time.monotonic() - last_line >= 10:
                last_line = time.monotonic()
                console.print(f"Replayed {done} of {planned} runs, {failed} failed", highlight=False)

        yield advance
