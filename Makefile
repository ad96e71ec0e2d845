PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check commands

demo: .venv/installed
	$(BIN)/fewlabel demo

test: .venv/installed
	$(BIN)/pytest

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

commands: .venv/installed
	$(BIN)/python docs/write_commands.py > docs/commands.md

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
