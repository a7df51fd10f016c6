PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: run ui test test-services lint clean

run: .venv/installed
	@$(BIN)/substrate run --config data/substrate.toml

ui: .venv/installed
	@$(BIN)/substrate ui

test: .venv/installed
	$(PYTEST) -m "not services"

test-services: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	$(PYTEST) -m services

lint: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[test]"
	$(BIN)/python -m compileall -q substrate_pipeline assets
	@touch $@

clean:
	rm -rf .venv .substrate build dist *.egg-info
