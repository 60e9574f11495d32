PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(wildcard src/ripstop/kernels/*.py) setup.py pyproject.toml

.PHONY: run test bench agent-soak model simulate experiments

run: .venv/product
	$(BIN)/ripstop serve --host-metrics $(FLAGS)

test: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

bench: .venv/tools
	$(BIN)/python -m bench.peers $(or $(FLAGS),text)

agent-soak: .venv/tools
	SOAK_SEEDS=5 SOAK_SECONDS=40 $(BIN)/pytest -s tests/test_agent_under_fire.py

model: .venv/tools
	$(BIN)/python -m lab.model

simulate: .venv/tools
	$(BIN)/python -m lab.simulator

experiments: .venv/tools
	$(BIN)/python -m lab.experiments

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: $(KERNELS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/tools: $(KERNELS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch .venv/product $@
