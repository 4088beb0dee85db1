PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PARTS ?= toy,bench,one-seed,many-seeds,dreamerv3
INSTALL = $(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e
# Installing compiles nothing, so Python must keep the bytecode of what it imports, or each start is slow.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-quick lint docs wheel-check benchmark accelerator-check accelerator-simulation

run: $(VENV)/.core
	$(BIN)/wmplan run slalom

test: $(VENV)/.installed
	$(BIN)/pytest -q -n 2 --dist worksteal

test-quick: $(VENV)/.installed
	$(BIN)/pytest -q -m "not trains" @tests/quick.txt

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python tools/api_reference.py

wheel-check:
	PYTHON=$(PYTHON) .ci/wheel-check

benchmark: $(VENV)/.installed
	$(BIN)/python benchmarks/figures.py $(CASES)

accelerator-check: $(VENV)/.installed
	$(INSTALL) ".[cuda]"
	$(BIN)/python benchmarks/accelerator_check.py

accelerator-simulation: $(VENV)/.installed
	WMPLAN_CHECK_OUT=runs/accelerator-simulation $(BIN)/python benchmarks/accelerator_check.py \
		--simulate --restart --pause-after 3600 --parts $(PARTS)

$(VENV)/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) .
	touch $@

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) ".[test,dev]"
	touch $@ $(VENV)/.core
