"""The estimate against real labels, on a real store: a queue of 50 at a time is answered from the file.

The collector never sees the labels, so only its signals narrow the estimate. Each round starts with no reviews.

Run: python -m benchmarks.outcome_on_labels FILE [ROUNDS]
"""

import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from tests.support.collector import in_process
from tests.support.reviews import answer, draw
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.reviews.outcomes import groups_by_version
from tracegrade_scorers.reading.files.read import read_traces
from tracegrade_scorers.reading.labels import label_from
from tracegrade_scorers.statistics.failure_rate import estimate_failure_rate

AT_A_TIME = 50


def main(file: Path, rounds: int) -> None:
    failed, spans = {}, []
    for trace in read_traces([file]):
        for span in trace.spans:
            if label := label_from(span.attributes):
                failed[span.trace_id] = not label.success
            hidden = {key: value for key, value in span.attributes.items() if key != "tracegrade.label"}
            spans.append(replace(span, attributes=hidden))
    truth, results = fmean(failed.values()), defaultdict(list)
    queue_ids = (f"{number:012x}" for number in count())  # a queue's id seeds its draw
    seeded = patch("secrets.token_hex", lambda _: next(queue_ids))
    with tempfile.TemporaryDirectory() as folder, in_process(Path(folder)) as collector, seeded:
        collector.send(spans)
        collector.advance()
        for _ in range(rounds):
            for table in ("review_rows", "queue_items", "queue_frames"):
                collector.database.execute(f"TRUNCATE TABLE {table}")
            for _ in range(0, len(failed), AT_A_TIME):
                queue, drawn = draw(collector, AT_A_TIME)
                answer(collector, drawn, failed, queue)
                [groups] = groups_by_version(collector.database, RunFilter()).values()
                found = estimate_failure_rate(groups)
                results[found.reviewed].append((found.rate, found.low, found.high))
        flagged = sum(group.stored for group in groups if group.flagged)
    print(f"{len(failed)} tasks, of which {truth:.1%} failed and {flagged} are flagged. {rounds} rounds.\n")
    print("| Reviews | Covered | Mean estimate | Mean interval |\n|---|---|---|---|")
    for reviews, estimates in results.items():
        rate, low, high = map(fmean, zip(*estimates, strict=True))
        covered = sum(low <= truth <= high for _, low, high in estimates)
        print(f"| {reviews} | {covered} of {rounds} | {rate:.1%} | {low:.0%} to {high:.0%} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 200)
