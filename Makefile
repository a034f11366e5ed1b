# Microsoft's worker runtime needs Python 3.13, so that is preferred. Everything else runs on 3.11 or later.
PYTHON ?= $(shell python3.13 -c '' 2>/dev/null && echo python3.13 || echo python3)
VENV ?= .venv
# Many tests wait for a server or a process, so more workers than cores pay off.
WORKERS ?= 6
# Many tests start a fresh interpreter, which is slow if it must compile every import again.
unexport PYTHONDONTWRITEBYTECODE
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet

.PHONY: demo demo-listen demo-console test test-setup test-host lint bench lock

demo: $(VENV)/.app
	@$(BIN)/python -m demo $(ARGS)

# The demo in real time, with dead letters to try `bustriage dlq` on. Needs a C compiler.
demo-listen: $(VENV)/.app
	$(PIP) install python-qpid-proton
	@$(BIN)/python -m demo --listen $(ARGS)

# The web console, on the demo after a bad night. Needs a C compiler.
demo-console: $(VENV)/.app
	$(PIP) install --no-compile --constraint $(VENV)/pins.txt --editable '.[amqp,console]'
	@$(BIN)/python -m demo --console $(ARGS)

test:
	@$(MAKE) --no-print-directory --jobs 3 test-setup
	$(BIN)/pytest -n $(WORKERS) $(ARGS)

test-setup: $(VENV)/.dev $(VENV)/.downloads $(VENV)/.node
	@true

# On Microsoft's own host and emulator. Needs Docker, func and ACCEPT_EULA=Y.
test-host: $(VENV)/.dev
	@for program in docker func; do command -v $$program >/dev/null || { echo "$$program is not installed"; exit 1; }; done
	@test "$$ACCEPT_EULA" = Y || { echo "Set ACCEPT_EULA=Y once you accept the emulator and SQL Server licences"; exit 1; }
	ON_MICROSOFTS_HOST=1 $(BIN)/pytest tests/host -v $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# ARGS=--long adds the runs that take over an hour.
bench: $(VENV)/.dev
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint $(VENV)/pins.txt --group peers --group unseen
	$(BIN)/python -m benchmarks $(ARGS)

# requirements.txt is what Azure's remote build installs: the pinned dependencies, then this project.
lock: $(VENV)/.dev
	$(BIN)/uv pip compile pyproject.toml --extra extractor --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --quiet --output-file requirements.txt $(ARGS)
	echo . >> requirements.txt

$(VENV)/.app: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	grep -vx '\.' requirements.txt > $(VENV)/pins.txt
	$(PIP) install --upgrade 'pip>=25.1'
	$(PIP) install --no-compile --constraint $(VENV)/pins.txt --editable '.[extractor]'
	touch $@

# uv installs many packages far sooner than pip.
$(VENV)/.uv: $(VENV)/.app
	$(PIP) install uv
	touch $@

$(VENV)/.dev: $(VENV)/.uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint $(VENV)/pins.txt --group dev
	@# Only for its generated protobuf classes. Its own dependencies do not build everywhere.
	$(PIP) install --no-deps azurefunctions-extensions-bindings-servicebus==1.0.0b2
	@# Compiles what the tests import, which each worker would otherwise do at the same time.
	-$(BIN)/pytest --collect-only -q >/dev/null
	touch $@

$(VENV)/.downloads: $(VENV)/.uv
	@# Runtimes that an app may get if it pins none.
	for version in 1.1.1 1.2.1; do \
		$(PIP) install --no-deps --no-compile --ignore-requires-python --upgrade \
			--target $(VENV)/runtimes/$$version azure-functions-runtime==$$version || exit 1; \
	done
	@# The installation tests take their packages from here, so that no test needs the network.
	for version in 3.11 3.13; do \
		$(BIN)/uv pip compile $(VENV)/pins.txt pyproject.toml --extra console \
			--python-version $$version --quiet > $(VENV)/wanted.txt && \
		$(PIP) download --python-version $$version --only-binary :all: --dest $(VENV)/wheels \
			--requirement $(VENV)/wanted.txt hatchling || exit 1; \
	done
	touch $@

# Without npm, the tests that need these skip.
$(VENV)/.node: Makefile
	mkdir -p $(VENV)/node
	if command -v npm >/dev/null; then npm install --silent --no-audit --no-fund --prefix $(VENV)/node \
		azurite@3.37.0 @kusto/language-service-next@12.4.1 pyright@1.1.414 && touch $@; fi
