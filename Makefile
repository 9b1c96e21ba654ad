# The embedded engine does not load on Python 3.15. The default is the first Python on the PATH that fits.
FITS = -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))'
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name $(FITS) 2>/dev/null && echo $$name && exit; done; echo python3)
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt
STORE_TESTS = $(addprefix tests/collector/,store ingest pipeline server alerts analysis commands web/test_api.py) tests/grafana
SERVER_TESTS = $(STORE_TESTS)
SHARD_TESTS = $(STORE_TESTS)
IN_PARALLEL = --numprocesses 3 --dist loadfile --quiet

# Python compiles a module when it is first imported. The tests start the command hundreds of times, so it must keep the result.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow clickhouse test-clickhouse test-clients lint fuzz frameworks check-install bench docs dashboards pins

demo: $(VENV)/.server
	$(BIN)/tracegrade demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest $(IN_PARALLEL) -m "not long and not slow" $(ARGS)

# The longest end-to-end tests, which `make test` leaves out.
test-slow: $(VENV)/.dev
	$(BIN)/pytest $(IN_PARALLEL) -m "long or slow" $(ARGS)

# Fetches the library that gives the tests a real ClickHouse endpoint (570 MB, in ~/.cache/tracegrade).
clickhouse: $(VENV)/.dev
	$(BIN)/python -m tests.support.clickhouse fetch

# The tests that use the store, again on one ClickHouse server and then on two shards.
test-clickhouse: clickhouse
	$(BIN)/python -m tests.support.on_clickhouse server $(IN_PARALLEL) $(SERVER_TESTS) $(ARGS)
	$(BIN)/python -m tests.support.on_clickhouse shards $(IN_PARALLEL) $(SHARD_TESTS) $(ARGS)

# The real OpenTelemetry Collector and Grafana's database driver. They are built with Go, into ~/.cache/tracegrade.
test-clients: clickhouse
	$(BIN)/python -m tests.support.go_clients
	$(BIN)/pytest --quiet tests/clients $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The property tests, with thousands of fresh examples each.
fuzz: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --quiet -m hypothesis --hypothesis-profile long --timeout 0 $(ARGS)

# The contract test of every agent framework, each in its own environment. ARGS="crewai agno" selects some.
frameworks: $(VENV)/.dev
	$(BIN)/python -m tests.frameworks.run $(ARGS)

check-install: $(VENV)/.dev
	PYTHON=$(abspath $(BIN)/python) .ci/check-install

bench: $(VENV)/.dev
	$(BIN)/python benchmarks/run.py $(ARGS)

docs: $(VENV)/.dev
	$(BIN)/python -m docs.generate

dashboards: $(VENV)/.dev
	$(BIN)/python -m deploy.grafana.source.write

# Records the versions that are installed now as the development pins.
pins: $(VENV)/.dev
	$(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt

$(BIN)/python:
	@$(PYTHON) $(FITS) || { echo "This needs Python 3.11 to 3.14. Name one: make PYTHON=/path/to/python3.14" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.server $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV); the first time takes a minute or two."
	$(INSTALL) --editable '.[$*]'
	@touch $@
