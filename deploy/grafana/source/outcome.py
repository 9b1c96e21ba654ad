"""The failure rate in SQL. It repeats `statistics/failure_rate.py` step by step, and a test holds the two together."""

from deploy.grafana.source.sql import DIMENSIONS, chosen, window
from tracegrade_collector.store.reviews.sample import DRAWN, task_groups
from tracegrade_scorers.statistics.failure_rate import FEWEST_IN_STRATUM, FEWEST_REVIEWS, LEAST_CHANCE, LEAST_COVERED
from tracegrade_scorers.statistics.formulas import Z_95

_SINCE = "started_at >= $__fromTime"
_Z2 = Z_95**2


def failure_rates(part: str) -> str:
    """A row for each value of `part`, with `tasks`, `reviews`, `estimate`, `low` and `high`."""
    groups = task_groups(f"$__timeFilter(started_at) AND {chosen(*DIMENSIONS)}", _SINCE, part)
    kept = f"""SELECT *, stored * isNotNull(failed) AS seen, sum(stored * weight) OVER whole AS all_tasks,
    sum(seen) OVER whole AS all_reviews, known_chance > {LEAST_CHANCE} * all_reviews / all_tasks * weight AS kept
FROM ({groups}) WINDOW whole AS (PARTITION BY part)"""
    split = f"""SELECT *, least(sumIf(seen, kept AND flagged) OVER whole, sumIf(seen, kept AND NOT flagged) OVER whole)
    >= {FEWEST_IN_STRATUM} AS split, if(kept, stored * weight, 0) AS w, if(kept, weight / known_chance, 0) AS a
FROM ({kept}) WINDOW whole AS (PARTITION BY part)"""
    strata = f"""SELECT part, any(all_tasks) AS total, any(all_reviews) AS answers, sum(w) AS size,
    sumIf(seen, kept) AS used, sum(w * weight) AS squares, sum(seen * a * ifNull(failed, 0)) / sum(seen * a) AS p,
    least(pow(sum(seen * a), 2) / sum(seen * a * a),
        size * size / sum(w * a) * used / sumIf(stored * known_chance, kept)) AS n,
    (p * n + {_Z2 / 2}) / (n + {_Z2}) AS centre, {Z_95} * sqrt(centre * (1 - centre) / (n + {_Z2})) AS half
FROM ({split}) GROUP BY part, split AND flagged"""
    return f"""SELECT part, any(total) AS tasks, any(answers) AS reviews, sum(size) AS covered,
    if(sum(used) >= {FEWEST_REVIEWS} AND covered >= {LEAST_COVERED} * tasks, sum(size * p) / covered, NULL) AS estimate,
    {_Z2} * greatest(0, sum(size * p * p) / covered - estimate * estimate)
        / greatest(covered * covered / sum(squares), sum(n)) AS between_strata,
    estimate - sqrt(between_strata + sum(pow(size * (p - greatest(0, centre - half)), 2)) / pow(covered, 2)) AS below,
    estimate + sqrt(between_strata + sum(pow(size * (least(1, centre + half) - p), 2)) / pow(covered, 2)) AS above,
    if(below < 0, 0, below) * covered / tasks AS low, 1 - (1 - if(above > 1, 1, above)) * covered / tasks AS high
FROM ({strata}) GROUP BY part"""


def headline() -> str:
    known = """concat('An estimated ', if(estimate < 0.01 OR estimate > 0.99, toString(round(100 * estimate, 1)),
        toString(floor(100 * estimate + 0.5 + 1e-9))), '% of tasks fail (', toString(floor(100 * low + 1e-9)), ' to ',
        toString(abs(ceil(100 * high - 1e-9))), '%), from ', toString(reviews), ' reviews.')"""
    unknown = f"""concat('The failure rate is not known yet. It takes {FEWEST_REVIEWS} reviews of ',
        'tasks drawn from all of these, and there are ', toString(reviews), '. Run: tracegrade review --sample 50')"""
    whole = failure_rates("''")
    return f'SELECT ifNull({known},\n    {unknown}) AS "Outcome"\nFROM ({whole})'


def by_version() -> str:
    return f"""SELECT part AS "Version", tasks AS "Tasks", reviews AS "Reviews", estimate AS "Failure rate",
    low AS "Low", high AS "High"
FROM ({failure_rates("version")}) ORDER BY "Tasks" DESC, "Version" LIMIT 50"""


def score_name() -> str:
    """A score's name, with a warning unless its version has enough drawn reviews in the time range."""
    turns = f"SELECT arrayJoin(trace_ids) FROM reviews WHERE trace_id IN ({DRAWN})"
    task = "if(session_id = '', trace_id, session_id)"
    checked = f"""SELECT name, scorer_version {window("scores", "passed IS NOT NULL", f"trace_id IN ({turns})")}
GROUP BY name, scorer_version HAVING uniqExact({task}) >= {FEWEST_REVIEWS}"""
    return f"concat(toString(name), if((name, scorer_version) IN ({checked}), '', ' (unchecked)'))"
