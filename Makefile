PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint clients opensearch

run: .venv/.serving
	$(BIN)/rerank-gateway serve $(ARGS)

test: .venv/.developing
	$(BIN)/pytest $(ARGS)

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clients: .venv/.developing
	$(BIN)/python -m tests.clients.check

opensearch: .venv/.serving
	$(BIN)/python -m examples.opensearch.check $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.serving: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.developing: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.serving
