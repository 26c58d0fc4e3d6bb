PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint installs clients vendor-sdks llama-cpp opensearch solr meilisearch qdrant

run: .venv/.serving
	$(BIN)/rerank-gateway serve $(ARGS)

test: .venv/.developing
	$(BIN)/pytest $(ARGS)

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

installs: .venv/.developing
	$(BIN)/python -m tests.installs

clients: .venv/.developing
	$(BIN)/python -m tests.clients.check
	$(BIN)/python -m tests.clients.check_backends

vendor-sdks: .venv/.developing
	$(BIN)/python -m tests.clients.check_vendors

llama-cpp: .venv/.developing
	$(BIN)/python -m tests.clients.check_llama_cpp

opensearch: .venv/.serving
	$(BIN)/python -m examples.opensearch.check $(ARGS)

solr meilisearch qdrant: .venv/.serving
	$(BIN)/python -m examples.engines.$@

# pip, unlike python, is not there after a failed attempt.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Python 3.11 or newer is needed; name one, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; }
	$(PYTHON) -m venv .venv

.venv/.serving: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	$(BIN)/python -m compileall -q gateway policies providers prompts
	touch $@

.venv/.developing: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@ .venv/.serving
