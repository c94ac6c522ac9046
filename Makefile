# Every target sets up .venv itself, with the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
OUT ?= runs/out/quickstart-$(shell date +%Y%m%d-%H%M%S)
OUT := $(OUT)

.PHONY: quickstart gpu-check test types pytest

quickstart: .venv/installed
	$(BIN)/metaopt train ppo --steps 200000 --validations 2 --out "$(OUT)/ppo"
	$(BIN)/metaopt compare "$(OUT)/ppo" learned l-shade ipop-cma-es de pso random-search \
		--problems bbob:f1-24:i1-5:d10 --budget 20000 --runs 1 --out "$(OUT)/comparison"

gpu-check: .venv/installed-dev
	$(BIN)/python benchmarks/gpu.py --check-only
	$(BIN)/pytest tests/training/test_devices.py -k cuda
	$(BIN)/python benchmarks/gpu.py

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(MAKE) --no-print-directory --jobs 2 types pytest

# Side by side, since mypy uses only one core.
types: .venv/installed-dev
	$(BIN)/mypy

pytest: .venv/installed-dev
	$(BIN)/pytest -n logical --maxprocesses 4 --dist worksteal

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: setup.cfg constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@ .venv/installed
