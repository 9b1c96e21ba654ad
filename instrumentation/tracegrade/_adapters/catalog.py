from tracegrade._adapters import threads


def install(adopted_scopes: set[str]) -> None:
    threads.install()
