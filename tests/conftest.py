import pytest
from hypothesis import HealthCheck, settings

from tests.support.collector import local, served  # noqa: F401
from tests.support.webhook import webhook  # noqa: F401
from tracegrade_scorers.gc_tuning import importing

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", max_examples=5000, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports every provider's SDK, and each garbage collection would walk all their objects."""
    with importing():
        return (yield)
