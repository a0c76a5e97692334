PYTHON ?= python3
BIN := .venv/bin
SOURCE := occuaudit api evaluation providers storage

.PHONY: setup browser demo test format openapi constraints

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "OccuAudit needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --upgrade pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[local,generate]' --group dev
	touch $@

demo: setup
	$(BIN)/occuaudit demo $(if $(DATASET),--dataset "$(DATASET)")

# The pages are tested in Chromium: the one on the PATH, else Debian's where we may install it, else Playwright's.
browser: setup
	@command -v chromium >/dev/null \
	|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq --no-install-recommends chromium >/dev/null; } \
	|| $(BIN)/playwright install chromium

test: setup browser
	$(BIN)/ruff check $(SOURCE) tests perf
	$(BIN)/ruff format --check $(SOURCE) tests perf
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

format: setup
	$(BIN)/ruff format $(SOURCE) tests perf
	$(BIN)/ruff check --fix $(SOURCE) tests perf

openapi: setup
	$(BIN)/python -c 'from api.app import openapi_text; print(openapi_text(), end="")' > openapi/openapi.json

# After changing a dependency: install it into .venv, then pin what is there.
constraints:
	$(BIN)/python -m pip freeze --all --exclude-editable | sed 's/+cpu$$//' > constraints.txt
