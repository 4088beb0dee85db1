PYTHON ?= python3
VENV ?= .venv
PARTS ?= toy,bench
BIN := $(VENV)/bin

.PHONY: run test lint wheel-check benchmark accelerator-check accelerator-simulation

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

accelerator-check: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e ".[cuda]"
	$(BIN)/python benchmarks/accelerator_check.py

accelerator-simulation: $(VENV)/.installed
	$(BIN)/python benchmarks/accelerator_check.py --simulate --parts $(PARTS)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e ".[test,dev]"
	touch $@
