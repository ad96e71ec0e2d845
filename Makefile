PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check commands

demo: .venv/installed
	$(BIN)/fewlabel demo

# Most tests are too small to fill two cores, so two run at once, on a thread each.
test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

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
