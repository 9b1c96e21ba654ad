import gc

from hypothesis import HealthCheck, settings

from tests.support.collector import local, served  # noqa: F401
from tests.support.webhook import webhook  # noqa: F401

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", max_examples=5000, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("quick")


def pytest_collection_finish():
    """Collecting imports every provider's SDK, and each later garbage collection would walk all their objects."""
    gc.freeze()
