from tracegrade_scorers import scorer


def note(text):
    with open("hooks.log", "a") as log:
        print(text, file=log)


def setup():
    note("setup")


def before_run(case, session_id):
    note("before_run")


async def after_run(case, session_id):
    note("after_run")


def teardown():
    note("teardown")


@scorer(name="answered", version="1")
def has_answer(run):
    return bool(run.output), "it answered"
