"""Measures how well topics agree with what labelled conversations are known to be about.

    python -m benchmarks.topics FILE...

The files are tau-bench or tau2-bench results, or requests by their label as in benchmarks/short_requests.json.
It needs the `topics` extra.
"""

import argparse
import gzip
import json
import random
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from tracegrade_collector.analysis.topics.encoder import Encoder
from tracegrade_collector.analysis.topics.grouping import Grouper
from tracegrade_collector.analysis.topics.requests import request_of
from tracegrade_scorers.config.collector import TopicSettings

WRITES = ("book_", "cancel_", "update_", "modify_", "return_", "exchange_", "send_")


class Labelled(NamedTuple):
    request: str
    domain: str | None
    action: str | None  # the first expected call that changes something; for telecom, the kind of fault


def conversations(path):
    document = json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    if isinstance(document, list):
        domain = "airline" if "airline" in path.name else "retail"
        return [labelled(run["traj"], domain, run["info"]["task"]["actions"]) for run in document]
    if "simulations" not in document:
        return [Labelled(request, None, label) for label, requests in document.items() for request in requests]
    domain = document["info"]["environment_info"]["domain_name"]
    actions = {task["id"]: task["evaluation_criteria"]["actions"] for task in document["tasks"]}
    return [
        labelled(run["messages"], domain, actions[run["task_id"]], run["task_id"]) for run in document["simulations"]
    ]


def labelled(messages, domain, actions, task_id=""):
    request = request_of(message.get("content") for message in messages if message["role"] == "user")
    write = next((action["name"] for action in actions if action["name"].startswith(WRITES)), None)
    return Labelled(request, domain, task_id[1:].partition("]")[0] if domain == "telecom" else write)


def agreement(topics, labels):
    """Purity, and the share of the pairs with one label that are in one topic. A task in no topic is a miss."""
    known = [(topic, label) for topic, label in zip(topics, labels, strict=True) if label]
    by_topic = defaultdict(Counter)
    for topic, label in known:
        if topic is not None:
            by_topic[topic][label] += 1

    def pairs(counts):
        return sum(count * (count - 1) for count in counts.values())

    purity = sum(max(counts.values()) for counts in by_topic.values()) / len(known)
    return purity, sum(map(pairs, by_topic.values())) / pairs(Counter(label for _, label in known))


def topics_of(grouper, tasks):
    groups = grouper.group([task.request for task in tasks])
    number_of = {member: number for number, group in enumerate(groups) for member in group.members}
    return groups, [number_of.get(index) for index in range(len(tasks))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model", default=TopicSettings().model)
    parser.add_argument("--similarity", type=float, default=TopicSettings().similarity)
    options = parser.parse_args()
    tasks = [task for path in options.files for task in conversations(path) if task.request]
    grouper = Grouper(Encoder(options.model), options.similarity)
    started = time.process_time()
    groups, topics = topics_of(grouper, tasks)
    seconds = time.process_time() - started
    print(f"{len(tasks)} conversations, {len(groups)} topics, {topics.count(None)} in none; {seconds:.1f} s of CPU\n")
    for group in groups:
        common = Counter(f"{tasks[i].domain} {tasks[i].action}" for i in group.members).most_common(3)
        print(f"{len(group.members):4} {', '.join(group.words)}: {dict(common)}")
    print("\n| Label | Tasks | Purity | With the topics shuffled | Pairs kept together |\n|---|---|---|---|---|")
    shuffles = [random.Random(seed).sample(topics, len(topics)) for seed in range(100)]
    for name in ("domain", "action"):
        labels = [getattr(task, name) for task in tasks]
        if not any(labels):
            continue
        purity, together = agreement(topics, labels)
        chance = sum(agreement(shuffled, labels)[0] for shuffled in shuffles) / len(shuffles)
        print(f"| {name} | {sum(map(bool, labels))} | {purity:.0%} | {chance:.0%} | {together:.0%} |")


if __name__ == "__main__":
    main()
