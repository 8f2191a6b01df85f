# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 4
BIN = $(VENV)/bin
PIP = -m pip install --quiet --disable-pip-version-check

# mysqlclient needs a compiler and MariaDB's headers, so it is installed only for those who use it.
DRIVER = $(if $(filter mysql%,$(firstword $(subst :, ,$(value DATABASE_URL)))),$(VENV)/.mysql)

.PHONY: help test browser lint package lowest chaos demo bench opensearch

help:
	@echo 'make demo   a live-scores site on SQLite; FEED=<file or URL> replays an openfootball season'
	@echo 'make test   the tests, on SQLite or on the server that DATABASE_URL names; ARGS="..." goes to pytest'
	@echo 'make browser  the admin in Chromium against a real cluster, and schemathesis against the REST API'
	@echo 'make lint   style, types, import layers and missing migrations'
	@echo 'make package  the examples of the docs, on a wheel and on a git URL; make lowest  the tests, on the oldest dependencies'
	@echo 'make chaos  faults against real clusters; DATABASE=sqlite|postgresql|mariadb, FAULTS=, JOBS=, SEED=, UNFENCED=1'
	@echo 'make bench  Paceline beside its peers; ONLY="pulls noop", PEERS="all", ROUNDS=1, SET="n=100"'
	@echo 'make opensearch  index log lines in a throwaway OpenSearch (needs micromamba); LOGS="a.log b.log"'

test: $(VENV)/.dev $(DRIVER)
	$(BIN)/python -m pytest --numprocesses=$(WORKERS) -ra $(ARGS)

browser: $(VENV)/.browser $(DRIVER)
	$(BIN)/python -m pytest --ds=tests.browser.settings tests/browser -ra $(ARGS)

lint: $(VENV)/.dev $(DRIVER)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m django makemigrations --check --dry-run --settings=tests.settings
	$(BIN)/python testproject/manage.py makemigrations --check --dry-run

chaos: $(VENV)/.dev $(if $(filter mariadb,$(DATABASE)),$(VENV)/.mysql)
	$(BIN)/python -u -m tests.chaos $(addprefix --database=,$(DATABASE)) $(addprefix --faults=,$(FAULTS)) \
		$(addprefix --jobs=,$(JOBS)) $(addprefix --seed=,$(SEED)) $(if $(UNFENCED),--unfenced)

# The demo reads FEED from the environment, unexpanded, so that any file name or URL arrives as it was typed.
demo: override export FEED := $(value FEED)
demo: $(VENV)/.project
	@exec $(BIN)/python -m testproject.demo

bench: .venv-bench/.installed
	@.venv-bench/bin/python -m benchmarks $(ONLY) $(addprefix --peer=,$(PEERS)) $(addprefix --rounds=,$(ROUNDS)) \
		$(addprefix --set=,$(SET))

# The README's and the manual's examples, in new sites that have only what pip installed: a wheel, then a git URL.
package: $(VENV)/.dev
	rm -rf dist
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .
	for source in dist/*.whl git+file://$(CURDIR); do \
		$(PYTHON) -m venv --clear .venv-package && .venv-package/bin/python $(PIP) $$source && \
		INSTALLED_PYTHON=$(CURDIR)/.venv-package/bin/python $(BIN)/python -m pytest --quiet tests/docs || exit 1; \
	done

# The tests, on the lowest version of each dependency that pyproject.toml admits, and on an old psycopg 3.
lowest:
	$(MAKE) .venv-lowest/.dev VENV=.venv-lowest
	.venv-lowest/bin/python $(PIP) $$(grep -o '"[a-zA-Z][a-zA-Z0-9_-]*>=[0-9.]*' pyproject.toml | grep -v hatchling | sed 's/"//; s/>=/==/')
	.venv-lowest/bin/python $(PIP) 'psycopg[binary]==3.1.12'
	$(MAKE) test VENV=.venv-lowest

opensearch: $(VENV)/.project .venv-opensearch/bin/opensearch
	$(BIN)/python -m tests.logging_json.opensearch .venv-opensearch $(LOGS)

.venv-opensearch/bin/opensearch:
	micromamba create --yes --quiet --prefix ./.venv-opensearch --override-channels --channel conda-forge opensearch=3

$(VENV)/.project: pyproject.toml
	@echo 'Installing Paceline into $(VENV)'
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/python $(PIP) --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.project requirements-dev.txt
	$(BIN)/python $(PIP) --editable '.[api,curl,metrics]' --requirement requirements-dev.txt
	@touch $@

$(VENV)/.browser: $(VENV)/.dev tests/browser/requirements.txt
	$(BIN)/python $(PIP) --requirement tests/browser/requirements.txt
	@touch $@

$(VENV)/.mysql: | $(VENV)/.dev
	$(BIN)/python $(PIP) mysqlclient
	@touch $@

.venv-bench/.installed: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python $(PIP) --editable '.[conformance,curl]' --requirement benchmarks/requirements.txt
	.venv-bench/bin/python $(PIP) --no-deps django-celery-beat==2.9.0
	@touch $@
