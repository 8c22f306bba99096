PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint lock

install: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("ndr needs Python 3.11 or later: set PYTHON.")'
	@echo "Installing ndr and its test tools into .venv. This happens once, and takes a minute or more and 1.5 GB."
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

demo: install
	@$(BIN)/python -m workers demo

# The slow tests mostly wait for servers, so three files run at once, and theirs first.
test: install
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Needs uv. Versions already in the file are kept; pass ARGS=--upgrade to move them.
lock:
	uv pip compile pyproject.toml --extra dev --extra demo --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file requirements.lock $(ARGS)
