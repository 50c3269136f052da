PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check
# pip compiles nothing, so Python must be free to cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-long lint results

run: .venv/.base  ## Set up, and compare three protocols on scenario.yaml
	$(BIN)/python -m sim scenario.yaml

# One worker more than two cores, as many tests wait for a server or a browser.
test: .venv/.dev  ## Set up, and run the tests
	if [ "$$CI" = true ]; then tools/install-test-programs.sh; fi
	$(BIN)/python -m pytest -n 3 --dist worksteal

test-long: .venv/.dev  ## The tests that are long searches
	$(BIN)/python -m pytest -n 2 --dist worksteal -m long

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

results: test-long  ## Remake results/
	$(BIN)/python -m tools.studies results

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) -e .
	touch $@

.venv/.dev: .venv/.base
	$(INSTALL) -e '.[dev]'
	command -v java >/dev/null || $(INSTALL) -e '.[java]'
	touch $@
