PYTHON ?= python3
BIN := .venv/bin
SOURCE := occuaudit api evaluation providers storage
PYTEST := $(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: setup browser demo lint check test test-long test-torchvision format openapi constraints

setup: .venv/installed

# The extra `local` is left out, because PyPI's torchvision does not work with a small CPU build of torch.
# `generate` and the group `dev` have the rest of it.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "OccuAudit needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --upgrade pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[azure,bedrock,generate,quantization,ray]' --group dev
	touch $@

# Its replies are kept inside .venv, and not in your home.
demo: setup
	XDG_DATA_HOME="$(CURDIR)/.venv/share" $(BIN)/occuaudit demo $(if $(DATASET),--dataset "$(DATASET)")

# The pages are tested in Chromium: Debian's headless shell where we have it or may install it, else the browser on the
# PATH, else Playwright's.
browser: setup
	@command -v chromium-headless-shell >/dev/null \
	|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq --no-install-recommends chromium-headless-shell >/dev/null; } \
	|| command -v chromium >/dev/null \
	|| $(BIN)/playwright install chromium

lint: setup
	$(BIN)/ruff check $(SOURCE) tests perf
	$(BIN)/ruff format --check $(SOURCE) tests perf
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy --num-workers 2

# The tests of local models are all slow, and merely collecting them would import torch.
check: lint
	$(BIN)/python -m compileall -q $(SOURCE)
	$(PYTEST) -m 'not slow' --ignore-glob '*/test_local*.py'

test: lint browser
	$(BIN)/python -m compileall -q $(SOURCE)
	$(PYTEST)

# The same tests at full size, as tests/support/sizes.py says.
test-long: export LONG_TESTS = 1
test-long: test

# Qwen3-VL and InternVL need torchvision, which needs another torch than the pinned one. Several gigabytes.
test-torchvision: .venv-torchvision/installed
	.venv-torchvision/bin/python -c 'import torchvision'
	.venv-torchvision/bin/pytest tests/providers/test_local_families.py

.venv-torchvision/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-torchvision
	grep -v '^torch==' constraints.txt > .venv-torchvision/constraints.txt
	.venv-torchvision/bin/python -m pip install --quiet --constraint .venv-torchvision/constraints.txt \
		--editable '.[local]' torch==2.14.1 torchvision==0.29.1 hypothesis pytest aiohttp playwright
	touch $@

format: setup
	$(BIN)/ruff format $(SOURCE) tests perf
	$(BIN)/ruff check --fix $(SOURCE) tests perf

openapi: setup
	$(BIN)/python -c 'from api.app import openapi_text; print(openapi_text(), end="")' > openapi/openapi.json

# After changing a dependency: install it into .venv, then pin what is there.
constraints:
	$(BIN)/python -m pip freeze --all --exclude-editable | sed 's/+cpu$$//' > constraints.txt
