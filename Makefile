# Each target creates the virtual environment that it needs.
PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin

.PHONY: demo test test-all test-slurm lint bench

demo: .venv/has-core
	$(BIN)/oodsweep run demo --plot

test: .venv/has-dev
	$(BIN)/pytest -q -n 2 -m "not (slow or extras or slurm)"

# What `test` leaves out, but for Slurm: long tests, and those that need torch, gensim or a download.
test-all: .venv-all/has-all
	.venv-all/bin/pytest -q -n 2 -m "(slow or extras) and not slurm"

# These skip unless a Slurm answers; tests/cluster/slurm-sandbox starts one.
test-slurm: .venv/has-dev
	$(BIN)/pytest -q -n 2 -m slurm

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

BENCHMARKS = sweeps estimators kernel_peaks corners classes heads streaming reading embedding scheduling axes scale
bench: .venv-bench/has-bench
	for part in $(BENCHMARKS); do .venv-bench/bin/python benchmarks/$$part.py || exit; done

.venv/has-core: INSTALL = .
.venv/has-dev: INSTALL = .[dev]
.venv-bench/has-bench: INSTALL = .[bench]
.venv-all/has-all: INSTALL = .[dev,all,peers]
.venv/has-core .venv/has-dev .venv-bench/has-bench .venv-all/has-all: pyproject.toml
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --editable '$(INSTALL)'
	$(@D)/bin/python -m compileall -q oodsweep
	touch $@
