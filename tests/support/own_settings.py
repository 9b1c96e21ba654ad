"""A pytest plugin that keeps the developer's settings from the tests, which would otherwise use their store or keys."""

import os

import pytest

_PREFIXES = ("TRACEGRADE_", "OTEL_", "GITHUB_", "CI_COMMIT_")
_SUFFIXES = ("_API_KEY", "_BASE_URL")


def is_own_setting(name):
    return (name.startswith(_PREFIXES) or name.endswith(_SUFFIXES)) and not name.startswith("TRACEGRADE_TEST_")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests():
    """Before any of them imports the product."""
    for name in list(filter(is_own_setting, os.environ)):
        del os.environ[name]
