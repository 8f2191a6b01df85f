# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 4
BIN = $(VENV)/bin
# The tests start hundreds of processes, and each would compile the whole project again.
unexport PYTHONDONTWRITEBYTECODE
PARALLEL = --numprocesses=$(WORKERS) --dist=worksteal -ra
PYTEST = $(BIN)/python -m pytest $(PARALLEL)
ON_SERVER = $(BIN)/python -m tests.support.on_server
POSTGRESQL_PATHS = database and not operating and not slow
PIP = -m pip install --quiet --disable-pip-version-check

# mysqlclient needs a compiler and MariaDB's headers, so it is installed only for those who use it.
DRIVER = $(if $(filter mysql%,$(firstword $(subst :, ,$(value DATABASE_URL)))),$(VENV)/.mysql)

.PHONY: help test suite browser lint package lowest chaos demo bench opensearch mysql mysql-slice gitea

help:
	@echo 'make demo   live scores, synced customers and a bad day, on SQLite; FEED=<file or URL> replays an openfootball season'
	@echo 'make suite  all the tests, on SQLite or on the server that DATABASE_URL names; ARGS="..." goes to pytest'
	@echo 'make test   all but the slow ones; then, with no DATABASE_URL, the PostgreSQL paths on a throwaway server, if it is installed'
	@echo 'make browser  the admin in Chromium against a real cluster, and schemathesis against the REST API; DATABASE=postgresql uses a throwaway server and two clusters'
	@echo 'make lint   style, types, import layers and missing migrations'
	@echo 'make package  the examples of the docs, on a wheel and on a git URL; make lowest  the tests, on the oldest dependencies'
	@echo 'make chaos  faults against real clusters; DATABASE=sqlite|postgresql|mariadb|mysql, FAULTS=, JOBS=, SEED=, SOURCE=, UNFENCED=1'
	@echo 'make bench  Paceline beside its peers; ONLY="pulls noop", PEERS="all", ROUNDS=1, SET="n=100"'
	@echo 'make opensearch  index log lines in a throwaway OpenSearch (needs micromamba); LOGS="a.log b.log"'
	@echo 'make mysql  install MySQL 8.4 for throwaway servers (needs micromamba), unless a MySQL is on the PATH'
	@echo 'make mysql-slice  the engine and some real clusters on a throwaway MySQL'
	@echo 'make gitea  install Gitea for the tests of syncs (needs micromamba), unless one is on the PATH'

test: $(VENV)/.dev $(DRIVER)
	$(PYTEST) -m 'not slow' $(ARGS)
	$(if $(value DATABASE_URL),,$(ON_SERVER) postgresql $(PARALLEL) -m '$(POSTGRESQL_PATHS)' $(ARGS))

suite: $(VENV)/.dev $(DRIVER)
	$(PYTEST) $(ARGS)

mysql-slice: $(VENV)/.dev $(VENV)/.mysql mysql
	$(ON_SERVER) mysql $(PARALLEL) -m database tests/scheduled_actions/engine tests/pulling/accounts/test_calls.py \
		tests/sites/test_mysql.py tests/cluster/test_accounts.py tests/cluster/test_workflows.py $(ARGS)

browser: $(VENV)/.browser $(DRIVER)
	$(if $(DATABASE),$(ON_SERVER) $(DATABASE),$(BIN)/python -m pytest) --ds=tests.browser.settings tests/browser -ra $(ARGS)

lint: $(VENV)/.dev $(DRIVER)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m django makemigrations --check --dry-run --settings=tests.settings
	$(BIN)/python testproject/manage.py makemigrations --check --dry-run

chaos: $(VENV)/.dev $(if $(filter mariadb mysql,$(DATABASE)),$(VENV)/.mysql) $(filter mysql,$(DATABASE))
	$(BIN)/python -u -m tests.chaos $(addprefix --database=,$(DATABASE)) $(addprefix --faults=,$(FAULTS)) \
		$(addprefix --jobs=,$(JOBS)) $(addprefix --seed=,$(SEED)) $(addprefix --source=,$(SOURCE)) $(if $(UNFENCED),--unfenced)

# The demo reads FEED from the environment, unexpanded, so that any file name or URL arrives as it was typed.
demo: override export FEED := $(value FEED)
demo: $(VENV)/.project
	@exec $(BIN)/python -m testproject.demo

bench: .venv-bench/.installed
	@.venv-bench/bin/python -m benchmarks $(ONLY) $(addprefix --peer=,$(PEERS)) $(addprefix --rounds=,$(ROUNDS)) \
		$(addprefix --set=,$(SET)) $(addprefix --distance=,$(DISTANCE))

# The README's and the manual's examples, in new sites that have only what pip installed: a wheel, then a git URL.
package: $(VENV)/.dev
	rm -rf dist
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .
	$(call try_installed,dist/*.whl,tests/docs)
	$(call try_installed,git+file://$(CURDIR),tests/docs -k 'readme or test_package')

try_installed = $(PYTHON) -m venv --clear .venv-package && .venv-package/bin/python $(PIP) $(1) && \
	INSTALLED_PYTHON=$(CURDIR)/.venv-package/bin/python $(PYTEST) --quiet $(2)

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

# MariaDB installs a mysqld too.
mysql:
	@mysqld --version 2>/dev/null | grep -qv MariaDB || $(MAKE) --silent .venv-mysql/bin/mysqld

.venv-mysql/bin/mysqld:
	micromamba create --yes --quiet --prefix ./.venv-mysql --override-channels --channel conda-forge mysql-server=8.4

gitea:
	@command -v gitea >/dev/null || $(MAKE) --silent .venv-gitea/bin/gitea

.venv-gitea/bin/gitea:
	micromamba create --yes --quiet --prefix ./.venv-gitea --override-channels --channel conda-forge gitea=1.25

$(VENV)/.project: pyproject.toml
	@echo 'Installing Paceline into $(VENV)'
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/python $(PIP) --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.project requirements-dev.txt
	$(BIN)/python $(PIP) --editable '.[api,curl,metrics,otel]' --requirement requirements-dev.txt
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
