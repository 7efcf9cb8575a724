PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint unit e2e sandbox soak mutants bench clean

demo: $(VENV)/.runtime  ## Simulate a small GPU cluster
	@$(BIN)/pumice simulate examples/demo/*.yaml

test: lint unit e2e  ## Everything that CI runs

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: $(VENV)/.dev
	$(BIN)/pytest -q -n auto tests

e2e: $(VENV)/.dev  ## Against a real API server
	$(BIN)/pytest -q e2e

sandbox: $(VENV)/.dev  ## A cluster with fake nodes and Pumice, until Ctrl-C
	$(BIN)/python -m e2e.sandbox

soak: $(VENV)/.dev  ## The random tests of the promises, at length
	$(BIN)/python -m tests.promises.soak $(ARGS)

mutants: $(VENV)/.dev  ## Break the scheduler on purpose; the random sample must notice each break
	$(BIN)/python -m tests.promises.mutants $(ARGS)

bench: $(VENV)/.dev  ## Every figure in docs/performance.md
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) build dist .*_cache .hypothesis

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev]'
	@touch $(VENV)/.runtime $@
