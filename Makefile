# Each target creates the virtual environment that it needs.
PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin

.PHONY: demo test test-all test-slurm lint bench

demo: .venv/core
	$(BIN)/oodsweep run demo --plot

test: .venv/dev
	$(BIN)/pytest -q -n 2 -m "not (slow or extras or slurm)"

# What `test` leaves out, but for Slurm: long tests, and those that need torch, gensim or a download.
test-all: .venv-all/all
	.venv-all/bin/pytest -q -n 2 -m "(slow or extras) and not slurm"

# These skip unless a Slurm answers; tests/cluster/slurm-sandbox starts one.
test-slurm: .venv/dev
	$(BIN)/pytest -q -n 2 -m slurm

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench
	$(BIN)/python benchmarks/sweeps.py
	$(BIN)/python benchmarks/estimators.py
	$(BIN)/python benchmarks/experiments.py
	$(BIN)/python benchmarks/scale.py

.venv/core: INSTALL = .
.venv/dev: INSTALL = .[dev]
.venv/bench: INSTALL = .[bench]
.venv-all/all: INSTALL = .[dev,all]
.venv/core .venv/dev .venv/bench .venv-all/all: pyproject.toml
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --editable '$(INSTALL)'
	$(@D)/bin/python -m compileall -q oodsweep
	touch $@
