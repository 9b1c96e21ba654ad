"""A pytest plugin that keeps the developer's settings from the tests, which would otherwise use their store or keys."""

import os

import pytest


def is_own_setting(name):
    if name.startswith("TRACEGRADE_TEST_"):
        return False
    return name.startswith(("TRACEGRADE_", "OTEL_", "GITHUB_", "CI_COMMIT_")) or name.endswith(
        ("_API_KEY", "_BASE_URL")
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests():
    """Before any of them imports the product."""
    for name in list(filter(is_own_setting, os.environ)):
        del os.environ[name]
