PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NEWEST ?= python3.13

.PHONY: demo test test-newest lint wheel benchmark clean

demo: $(VENV)/installed
	$(BIN)/whycert demo

test: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

# The libraries' newest releases need Python 3.12 or later.
test-newest:
	$(NEWEST) -m venv $(VENV)-newest
	$(VENV)-newest/bin/pip install --quiet --upgrade --upgrade-strategy eager --editable ".[test]"
	$(VENV)-newest/bin/pytest -q -n 2 --dist loadfile tests/trees/importers

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Builds the wheel, installs it into a new environment, and runs the demo outside the checkout.
wheel: $(VENV)/installed-dev
	rm -rf dist
	$(BIN)/python -m build --quiet
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m venv "$$scratch/env"; \
	"$$scratch/env/bin/pip" install --quiet dist/*.whl; \
	cd "$$scratch"; \
	env/bin/whycert demo --out demo; \
	env/bin/whycert reasons demo/demo-forest.skops demo/demo-rows.csv --out reasons.jsonl; \
	env/bin/whycert verify demo/demo-forest.skops reasons.jsonl --out verdicts.html

# DATA is a folder that holds tabular/. The peers are installed, and results written, in build/peers.
benchmark: $(VENV)/installed-dev
	$(BIN)/python benchmarks/side_by_side.py "$(or $(DATA),$(error Give the data folder as DATA=...))" --jobs 2

clean:
	rm -rf $(VENV) $(VENV)-newest dist

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[dev]" torch==2.13.0
	touch $@
