PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint wheel-check benchmark

run: $(VENV)/.installed
	$(BIN)/wmplan run quickstart

test: $(VENV)/.installed
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check:
	PYTHON=$(PYTHON) .ci/wheel-check

benchmark: $(VENV)/.installed
	$(BIN)/python benchmarks/figures.py $(CASES)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e ".[test,dev]"
	touch $@
