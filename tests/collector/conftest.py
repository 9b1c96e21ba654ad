from tests.support.collector import local, served  # noqa: F401
