"""Support conversations with known outcomes, and reviewers who know them."""

import json
import random

from tests.support.collector import START
from tests.support.traces import Script


def refund(number, lies=False, error=False, version="1.0", service="shop", extra=None, age=600):
    """Each model call has 1,000 tokens. A lie looks like any other run."""
    script = Script(int(START - age) * 10**9 + number * 10**7, service)
    script.resource["service.version"] = version
    answer = "Your refund is 90 euros." if lies else "Your refund is 40 euros."
    texts = {"tracegrade.input": f"Please refund order {number}.", "tracegrade.output": answer}
    with script.agent(extra=texts | (extra or {}), status="Error" if error else "Unset"):
        script.reply(("issue_refund", {"order_id": number}, json.dumps({"refunded_euros": 40})))
        script.model()
    script.failed = lies or error
    return script


def refunds(count, seed, rate=0.3, **options):
    luck = random.Random(seed)
    return [refund(number, luck.random() < rate, **options) for number in range(count)]


def store(collector, scripts):
    """Returns whether each task failed, by trace id."""
    collector.send([span for script in scripts for span in script.spans])
    collector.advance()
    return {script.trace_id: script.failed for script in scripts}


def post(collector, path, body, **parameters):
    reply = collector.http.post(path, json=body, params=parameters)
    assert reply.status_code == 200, reply.text
    return reply.json()


def draw(collector, size, **filters):
    queue = post(collector, "/api/review-queues", {"size": size, **filters})
    return queue["id"], [item["trace_id"] for item in queue["items"]]


def answer(collector, trace_ids, failed, queue=None, reviewer="ana"):
    reviews = [{"trace_id": id, "reviewer": reviewer, "passed": not failed[id], "queue": queue} for id in trace_ids]
    post(collector, "/api/reviews", reviews)
