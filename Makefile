PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test bench chaos

demo: $(VENV)/.has-server
	$(BIN)/midturn demo $(ARGS)

NPM = tests/chat tests/console examples/use_chat

test: $(VENV)/.has-dev $(VENV)/oldest-mcp $(NPM:%=%/node_modules/.package-lock.json)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm --prefix tests/console test
	PYTHONPATH=$(VENV)/oldest-mcp $(BIN)/pytest tests/operations/test_calls.py
	$(BIN)/pytest -n 3 --dist worksteal

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

chaos: $(VENV)/.has-dev
	$(BIN)/python -m benchmarks.chaos $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/oldest-mcp: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --target $@ mcp==1.23.0

%/node_modules/.package-lock.json: %/package-lock.json
	npm --prefix $* ci --silent --no-audit --no-fund

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
