"""The config and a suite take the same spellings, and word the same fault alike."""

import pytest

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.config.loading import load_config
from tracegrade_scorers.suite.loading import suite_of


@pytest.mark.parametrize(
    ("toml", "value", "cause"),
    [("true", True, "should be a number"), ("-1", -1, "should be greater than or equal to 0, not -1")],
)
def test_a_bad_amount(tmp_path, toml, value, cause):
    (path := tmp_path / "tracegrade.toml").write_text(f'[[rules]]\nname = "a"\nmax_cost = {toml}')
    with pytest.raises(TracegradeError, match=f"max_cost: {cause}$"):
        load_config(path)
    with pytest.raises(TracegradeError, match=f"maxCost: {cause}$"):
        suite_of([{"id": "a", "input": "a", "maxCost": value}])


def test_keywords_are_spelled_as_freely_as_keys(tmp_path):
    (path := tmp_path / "tracegrade.toml").write_text('[[alerts.thresholds]]\nmetric = "Failure-Rate"\nmax = 0.1')
    assert load_config(path).alerts.thresholds[0].metric == "failure_rate"
    assert suite_of([{"id": "a", "input": "a", "maxCost": 1, "match": "Any-Order"}]).tasks[0].match == "any_order"


def test_a_bad_address_is_not_repeated(tmp_path):
    (path := tmp_path / "tracegrade.toml").write_text('[judge]\nmodel = "m"\nbase_url = "ftp://me:hunter2@host"')
    with pytest.raises(TracegradeError, match="base_url") as raised:
        load_config(path)
    assert "hunter2" not in str(raised.value)
