PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: verify test lint bench docs mutants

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

docs: .venv/docs.stamp
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . site
	@echo "Open site/docs/contents.html"

# Hours for everything. Choose with, say, make mutants ONLY="icl_theory.bounds.*"
mutants: .venv/mutants.stamp
	$(BIN)/mutmut run $(if $(ONLY),"$(ONLY)")
	$(BIN)/mutmut results

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/%.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test,$*]"
	touch $@
