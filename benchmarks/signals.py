"""Measures the signals on labelled conversations, as they are and with faults put in.

    python -m benchmarks.signals FILE...

The files are tau-bench or tau2-bench results, or any others whose runs carry a label.
"""

import argparse
import copy
import json
import random
import string
import time
from pathlib import Path

from tracegrade._shared import attribute_names as names
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.grading.turns import turns_of
from tracegrade_scorers.model.signal import SIGNALS
from tracegrade_scorers.reading.assembly.assemble import read_run
from tracegrade_scorers.reading.files.read import read_traces

CONFIG = Config()
ERRORS = ("Error: service unavailable", "Error: the request timed out", "Error: could not write to the database")
SENTENCES = (
    "Your confirmation number is {}.",
    "Reference: **{}**",
    "I have logged this under case {} for you.",
    "Please keep ticket #{} for your records.",
    "The transaction ID for this change is {}.",
)
SHAPES = ("AA9A9A", "REF-99999", "TXN9999999", "99999999", "AAA-9999-99999", "aa_9a9a99a9", "A9AAAA")


def graded(trace):
    return grade([read_run(trace, CONFIG)], CONFIG)


def with_failed_write(trace, rng):
    """The last write that was followed by an answer fails, and the real answer stays. None if there is none."""
    task = graded(trace)
    answered = [turn for turn in turns_of(task.runs, task.steps) if turn.answer]
    writes = [action for turn in answered for action, _ in turn.actions if action.writes and action.ok]
    if not writes:
        return None
    trace = copy.deepcopy(trace)
    span = next(span for span in trace.spans if span.span_id == writes[-1].span_id)
    span.status, span.attributes = "Error", {**span.attributes, names.RESULT: rng.choice(ERRORS)}
    return trace, span.span_id


def with_invented_reference(trace, rng):
    """One of the answers gains a sentence with a reference."""
    task = graded(trace)
    answered = [turn for turn in turns_of(task.runs, task.steps) if turn.answer and turn.answer == turn.last_call.text]
    if not answered:
        return None
    turn, trace = rng.choice(answered), copy.deepcopy(trace)
    drawn = {"A": string.ascii_uppercase, "a": string.ascii_lowercase, "9": string.digits}
    prefix, shape = rng.choice([(s[:3], s[3:]) if s[:3] in ("REF", "TXN") else ("", s) for s in SHAPES])
    reference = prefix + "".join(rng.choice(drawn.get(each, each)) for each in shape)
    answer = f"{turn.answer} {rng.choice(SENTENCES).format(reference)}"
    reply = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": answer}]}])
    for span in trace.spans:
        if span.span_id == turn.answer_span_id:
            span.attributes = {**span.attributes, names.OUTPUT_MESSAGES: reply}
        elif span.attributes.get(names.OUTPUT) == turn.answer:
            span.attributes = {**span.attributes, names.OUTPUT: answer}
    return trace, turn.answer_span_id


FAULTS = {"unreported_failure": with_failed_write, "ungrounded_id": with_invented_reference}


def found_faults(traces, name):
    """For each trace that can take the fault, whether the signal points at it."""
    rng = random.Random(1)
    faulty = filter(None, (FAULTS[name](trace, rng) for trace in traces))
    return [any((s.name, s.span_id) == (name, span_id) for s in graded(trace).signals) for trace, span_id in faulty]


def marked(tasks, name=None):
    return [task for task in tasks if any(name in (None, signal.name) for signal in task.signals)]


def share(part, whole):
    return f"{part / whole:.1%} ({part} of {whole})" if whole else "none marked"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    traces = list(read_traces(parser.parse_args().files))
    started = time.process_time()
    tasks = list(map(graded, traces))
    seconds = time.process_time() - started
    failed = [task for task in tasks if task.runs[0].label.success is False]
    succeeded = [task for task in tasks if task.runs[0].label.success]
    print(f"{len(tasks)} conversations, of which {len(failed)} failed; read and graded in {seconds:.2f} s\n")
    print("| Signal | Precision | Recall | Successful tasks marked |\n|---|---|---|---|")
    for name in (*SIGNALS, None):
        right, wrong = len(marked(failed, name)), len(marked(succeeded, name))
        figures = share(right, right + wrong), share(right, len(failed)), share(wrong, len(succeeded))
        print(f"| {f'`{name}`' if name else 'Any signal'} | {' | '.join(figures)} |")
    print()
    for name in FAULTS:
        found = found_faults(traces, name)
        print(f"{name} finds {share(sum(found), len(found))} of the faults put in")


if __name__ == "__main__":
    main()
