from tracegrade_scorers import Score, scorer


@scorer(version="1")
def brief(run):
    failed = [action.tool for action in run.actions if not action.ok]
    return Score(len(run.output), len(run.output) < 200, f"{len(failed)} failed calls")
