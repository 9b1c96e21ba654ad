PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
STORE_TESTS = $(addprefix tests/collector/,store ingest pipeline server alerts analysis commands web/test_api.py) tests/grafana
SERVER_TESTS = $(STORE_TESTS)
SHARD_TESTS = $(STORE_TESTS)
IN_PARALLEL = --numprocesses 3 --dist loadfile --quiet

.PHONY: demo test test-slow bytecode clickhouse test-clickhouse lint fuzz frameworks check-install bench docs dashboards pins

demo: $(VENV)/.server
	$(BIN)/tracegrade demo $(ARGS)

test: bytecode
	$(BIN)/pytest $(IN_PARALLEL) -m "not slow" $(ARGS)

# The longest end-to-end tests, which `make test` leaves out.
test-slow: bytecode
	$(BIN)/pytest $(IN_PARALLEL) -m slow $(ARGS)

# The tests start the command hundreds of times. Under PYTHONDONTWRITEBYTECODE, each start would compile it again.
bytecode: $(VENV)/.dev
	@$(BIN)/python -m compileall -q instrumentation scorers collector

# Fetches the library that gives the tests a real ClickHouse endpoint (570 MB, in ~/.cache/tracegrade).
clickhouse: $(VENV)/.dev
	$(BIN)/python -m tests.support.clickhouse fetch

# The tests that use the store, again on one ClickHouse server and then on two shards.
test-clickhouse: clickhouse bytecode
	$(BIN)/python -m tests.support.on_clickhouse server $(IN_PARALLEL) $(SERVER_TESTS) $(ARGS)
	$(BIN)/python -m tests.support.on_clickhouse shards $(IN_PARALLEL) $(SHARD_TESTS) $(ARGS)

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
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tracegrade needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.server $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV); the first time takes a minute or two."
	$(INSTALL) --editable '.[$*]'
	@touch $@
