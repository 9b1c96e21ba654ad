"""Where the embedded engine cannot run, the user is told why."""

import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tracegrade._shared import server_extra
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.store.engine.connection import EmbeddedEngine

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("newest", "cause"),
    [((3, 10), r"does not run on Python 3\.\d+\. Use Python"), ((4, 0), "cannot be loaded: .*chdb")],
)
def test_an_engine_that_does_not_load_is_explained(tmp_path, monkeypatch, newest, cause):
    monkeypatch.setitem(sys.modules, "chdb", None)
    monkeypatch.setattr(server_extra, "NEWEST_FOR_ENGINE", newest)
    with pytest.raises(TracegradeError, match=f"{cause}.*, or give --clickhouse URL$"):
        EmbeddedEngine(tmp_path / "data")
    assert not (tmp_path / "data").exists()


def test_the_message_the_install_and_make_have_the_same_bound():
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["server"]
    (marker,) = (each.marker for each in map(Requirement, extra) if each.name == "chdb")
    major, minor = server_extra.NEWEST_FOR_ENGINE
    assert [marker.evaluate({"python_version": f"{major}.{minor + more}"}) for more in (0, 1)] == [True, False]
    assert f"<= ({major}, {minor})" in (ROOT / "Makefile").read_text()
