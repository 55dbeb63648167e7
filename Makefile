PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NEWEST ?= python3.13
LOWEST := $(VENV)-lowest

.PHONY: demo test test-newest test-lowest lint wheel benchmark clean

demo: $(VENV)/installed
	$(BIN)/whycert demo

test: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

# The libraries' newest releases need Python 3.12 or later.
test-newest:
	$(NEWEST) -m venv $(VENV)-newest
	$(VENV)-newest/bin/pip install --quiet --upgrade --upgrade-strategy eager --editable ".[test]"
	$(VENV)-newest/bin/pytest -q -n 2 --dist loadfile tests/trees/importers

# The lower bounds in pyproject.toml. The tests' own packages have none, and must not raise them.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct \
		--only-binary :all: --requirements pyproject.toml --extra dask --extra openai
	$(LOWEST)/bin/pip freeze > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/bounds.txt --editable ".[test]"
	$(LOWEST)/bin/whycert compile
	$(LOWEST)/bin/pytest -q -n 2 --dist loadfile -W ignore tests/features tests/trees/audit \
		tests/cli/test_cli_tables.py tests/report/test_reason_plots.py \
		tests/subspace/chat/test_endpoint.py tests/test_compiler.py

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Builds the wheel, installs it into a new environment, and runs commands outside the checkout.
# `compile` loads every kernel, so a file in the cache means that the wheel lacked one.
wheel: $(VENV)/installed-dev
	rm -rf dist
	$(BIN)/python -m build --quiet
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m venv "$$scratch/env"; \
	"$$scratch/env/bin/pip" install --quiet dist/*.whl; \
	cd "$$scratch"; \
	export NUMBA_CACHE_DIR="$$scratch/cache"; \
	env/bin/whycert demo --out demo; \
	env/bin/whycert reasons demo/demo-forest.skops demo/demo-rows.csv --out reasons.jsonl; \
	env/bin/whycert verify demo/demo-forest.skops reasons.jsonl --out verdicts.html; \
	env/bin/whycert compile --jobs 1; \
	if find . -path './cache/*' -type f | grep .; then echo "The wheel lacks those kernels."; exit 1; fi

# DATA is a folder that holds tabular/. The peers are installed, and results written, in build/peers.
benchmark: $(VENV)/installed-dev
	$(BIN)/whycert compile
	$(BIN)/python benchmarks/side_by_side.py "$(or $(DATA),$(error Give the data folder as DATA=...))" --jobs 2
	$(BIN)/python benchmarks/startup.py "$(DATA)" > build/peers/startup.md
	cat build/peers/startup.md

clean:
	rm -rf $(VENV) $(VENV)-newest $(LOWEST) dist

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[dev]" torch==2.13.0
	touch $@
