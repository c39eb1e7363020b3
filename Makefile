PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test bench chaos

demo: $(VENV)/.has-server
	$(BIN)/midturn demo

test: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 3 --dist worksteal

bench: $(VENV)/.has-bench .venv-peers/.ready
	$(BIN)/python -m benchmarks $(ARGS)

chaos: $(VENV)/.has-dev
	$(BIN)/python -m benchmarks.chaos $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

.venv-peers/.ready:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet penguiflow pydantic-deep
	touch $@
