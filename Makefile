PYTHON ?= python3
BIN := .venv/bin

.PHONY: histories services slow brokers oldest bench conformance timing chaos demo test lint schema reference fuzz picture

demo: .venv/.product
	$(BIN)/groupsim demo

# Most of the time goes in waiting for a broker, so there are more workers than cores.
test: .venv/.dev
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

slow: .venv/.dev
	$(BIN)/pytest -n 2 -m slow $(ARGS)

# The tests of the consumer and of the live commands, on each Kafka release that we support.
VERSIONS ?= 2.8 3.6 3.9 4.4
BROKER_TESTS := tests/aio tests/clients tests/confluent tests/consumer tests/real_groups
brokers: .venv/.dev
	failed=; for version in $(VERSIONS); do \
		env -u KAFKA_TEST_BOOTSTRAP KAFKA_TEST_VERSION=$$version $(BIN)/pytest -n 4 \
			--dist worksteal -m 'java and not slow' $(BROKER_TESTS) $(ARGS) \
			|| failed="$$failed $$version"; \
	done; test -z "$$failed" || { echo "failed on Kafka$$failed"; exit 1; }

# Three rounds of up to 200 faults on three brokers. It takes over half an hour.
chaos: .venv/.dev
	$(BIN)/python -m benchmarks.chaos --full $(ARGS)

oldest: .venv/.dev
	$(BIN)/python -m tests.test_oldest -n 4 tests/aio tests/confluent tests/consumer $(ARGS)

# The real consumer in virtual time, through new histories each time. It takes about ten minutes.
histories: .venv/.dev
	HISTORIES=2000 $(BIN)/pytest -n 2 tests/virtual/test_generated.py $(ARGS)

# Each broken service on ten seeds, and each mended one through 2,000 histories.
services: .venv/.dev
	SERVICES=all $(BIN)/pytest -n 2 tests/service/test_check_service.py $(ARGS)

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.product

schema: .venv/.dev
	$(BIN)/python -m simulator.scenario.schema

reference: .venv/.dev
	$(BIN)/python -m docs.generate

# Ten minutes for each parser in tests/fuzz/targets.py; ARGS='paste --seconds 60' runs one, briefly.
fuzz: .venv/.dev
	$(BIN)/python -m pip install --quiet --editable '.[fuzz]'
	$(BIN)/python -m tests.fuzz $(ARGS)

picture: .venv/.dev
	$(BIN)/python -m docs.timeline

conformance: .venv/.dev
	$(BIN)/python -m tests.conformance

# It fails if over a tenth of the figures are off, and needs a machine with nothing else to do.
timing: .venv/.dev
	$(BIN)/python -m tests.conformance.timing
