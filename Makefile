# Every target sets up what it needs, inside this folder. See docs/development.md.

PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break || name=python3; \
	done; echo $$name)
VENV ?= .venv
TESTS ?= tests
# Many tests wait for a timer or a server, so there is one more than two cores would suggest.
WORKERS ?= 3

BIN := $(VENV)/bin
LOCK := requirements.lock
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint $(LOCK)
LOWEST := .venv-lowest
SPARK := .venv-spark
PYTEST := -m pytest --numprocesses $(WORKERS) --dist loadfile $(TESTS)
# Tests start many processes, and where PYTHONDONTWRITEBYTECODE is set each would compile the source anew.
COMPILE := -m compileall -q cli proto scheduler server shims
PROGRAMS := etcd kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm grpcurl postgresql prometheus
WITH_PROGRAMS := PATH="$(CURDIR)/.tools/bin:$$PATH"
WHERE := echo; echo "fairhorn is now at $$(cd $(BIN) && pwd)/fairhorn"; \
	echo "To put it on your PATH: . $(BIN)/activate"

.PHONY: help install demo test test-lowest lint format lock bench image-check spark-check programs clean
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

install: $(VENV)/.run ## Install fairhorn into .venv
	@$(WHERE)

demo: $(VENV)/.run ## Run a sample cluster through the real service
	@$(BIN)/fairhorn demo
	@$(WHERE)

test: $(VENV)/.test programs ## Run the tests, or those in TESTS=...
	@$(BIN)/python $(COMPILE)
	@$(WITH_PROGRAMS) $(BIN)/python $(PYTEST); status=$$?; $(WHERE); exit $$status

test-lowest: $(VENV)/.dev programs ## Run the tests on the lowest versions that pyproject.toml allows
	rm -rf $(LOWEST)
	$(BIN)/python -m venv $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --no-deps --no-header \
		--no-annotate pyproject.toml --output-file $(LOWEST)/bounds.txt
	@cat $(LOWEST)/bounds.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(LOWEST) \
		--constraint $(LOWEST)/bounds.txt --editable '.[test]'
	@$(LOWEST)/bin/python $(COMPILE)
	@$(WITH_PROGRAMS) $(LOWEST)/bin/python $(PYTEST)

lint: $(VENV)/.dev ## Check style, types, import rules and generated code
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python proto/generate.py --check

format: $(VENV)/.dev ## Fix what ruff can
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Not through .dev, since the old lock may contradict the new pyproject.toml.
lock: $(VENV)/.created ## Bring requirements.lock in line with pyproject.toml; UPGRADE=1 takes the newest
	$(INSTALL) uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate \
		--custom-compile-command 'make lock' $(if $(UPGRADE),--upgrade) pyproject.toml --output-file $(LOCK)

bench: $(VENV)/.test programs ## Run the benchmarks; ARGS=... is passed on
	@$(BIN)/python $(COMPILE)
	@$(WITH_PROGRAMS) $(BIN)/python -m benchmarks $(ARGS)

image-check: ## Build the Dockerfile without Docker and try the result (as root)
	bash tests/packaging/image.sh

spark-check: $(VENV)/.test programs ## Run the Spark recipes with a real Spark (needs Java 17)
	$(BIN)/python -m venv $(SPARK)
	$(SPARK)/bin/python -m pip install --quiet --disable-pip-version-check 'pyspark>=4,<5'
	PATH="$(CURDIR)/$(SPARK)/bin:$(CURDIR)/.tools/bin:$$PATH" $(BIN)/python -m pytest tests/recipes/spark.py

# Without them the tests that need them are skipped, and the end of the run says which.
programs:
	@command -v chromium >/dev/null || command -v chromium-browser >/dev/null || \
		echo "The web page's tests need chromium on PATH. On Debian: sudo apt install chromium"
	@if [ "$$(cat .tools/.installed 2>/dev/null)" = "$(PROGRAMS)" ]; then :; \
	elif ! command -v micromamba >/dev/null; then \
		echo "micromamba is not on PATH, so make cannot install: $(PROGRAMS)"; \
		echo "Get it from https://mamba.readthedocs.io, or put those programs on PATH yourself."; \
	else \
		echo "Installing into .tools: $(PROGRAMS)"; \
		rm -rf .tools; \
		micromamba create --yes --quiet --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge \
			$(PROGRAMS) && echo "$(PROGRAMS)" > .tools/.installed \
			|| echo "That failed. Tests will use such of those programs as are on PATH."; \
	fi

clean: ## Remove what the other targets made
	rm -rf .venv $(LOWEST) $(SPARK) .tools .hypothesis .mypy_cache .pytest_cache .ruff_cache build dist

$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Fairhorn needs Python 3.11 or later, and $(PYTHON) is $$($(PYTHON) -V 2>&1 | grep ^Python || echo missing)."; \
		echo "Install a newer one, then: make $(MAKECMDGOALS) PYTHON=/path/to/python3.11"; exit 1; }
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || { \
		echo "$(PYTHON) cannot make virtual environments: it lacks venv or ensurepip."; \
		echo "On Debian and Ubuntu: sudo apt install $$($(PYTHON) -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')"; \
		exit 1; }
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.run: $(VENV)/.created pyproject.toml $(LOCK)
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.test: $(VENV)/.created pyproject.toml $(LOCK)
	$(INSTALL) --editable '.[test]'
	@touch $(VENV)/.run $@

$(VENV)/.dev: $(VENV)/.created pyproject.toml $(LOCK)
	$(INSTALL) --editable '.[test,dev]'
	@touch $(VENV)/.run $(VENV)/.test $@
