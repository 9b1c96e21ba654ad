"""Microseconds to match a path against the expected one, with extras allowed: a mean over a hit and a miss.

Each library is given the calls in its own form, built beforehand.
"""

import json
import sys
import timeit

library, steps = sys.argv[1], int(sys.argv[2])
expected = [(f"tool_{number % 7}", {"id": number, "region": "Madrid"}) for number in range(steps)]
hit = [*expected[:2], ("extra", {}), *expected[2:]]
miss = [*expected[:2], *expected[3:]]

if library == "agentevals":
    from agentevals.trajectory.match import create_trajectory_match_evaluator

    evaluator = create_trajectory_match_evaluator(trajectory_match_mode="superset", tool_args_match_mode="superset")

    def form(calls):
        functions = ({"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls)
        return [{"role": "assistant", "content": "", "tool_calls": [{"function": each}]} for each in functions]

    def matches(actual, reference=form(expected)):  # noqa: B008
        return evaluator(outputs=actual, reference_outputs=reference)["score"]
else:
    from tracegrade_scorers.checks.matching import match_path
    from tracegrade_scorers.model.run import Action

    def form(calls):
        return [Action(name, arguments, True) for name, arguments in calls]

    def matches(actual, reference=form(expected)):  # noqa: B008
        return match_path(reference, actual, "any_order").passed


paths = form(hit), form(miss)
assert [bool(matches(path)) for path in paths] == [True, False]
print(min(timeit.repeat(lambda: [matches(path) for path in paths], number=50, repeat=7)) / 100 * 1e6)
