PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: verify test lint bench

verify: .venv/run.stamp
	$(BIN)/iclpde verify

test: .venv/test.stamp
	$(BIN)/pytest -q -n 2

lint: .venv/lint.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench.stamp
	$(BIN)/pytest benchmarks --benchmark-quiet --tb=line

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/%.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test,$*]"
	touch $@
