# Everything installs into .venv (and, for the real-component tests, .tools).
PYTHON ?= python3
BIN := .venv/bin
UV_INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt
PROJECTS := pyproject.toml constraints.txt $(wildcard */pyproject.toml libs/*/pyproject.toml \
	plugins/*/pyproject.toml plugins/*/*/pyproject.toml)
SOURCES := $(wildcard core/src engine/src libs/*/src plugins/*/src plugins/*/*/src)
# Editable sources are not compiled on install, and some systems forbid doing it on import.
COMPILE := $(BIN)/python -m compileall -q $(SOURCES)

# The demo prints one line about installing, and then only the eval.
.SILENT: demo $(BIN)/uv .venv/default.done

.PHONY: demo demo-model install test test-real test-release check bench constraints

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/default.done: $(PROJECTS)
	echo "Installing Trialrun into .venv ..."
	$(MAKE) --silent $(BIN)/uv
	$(UV_INSTALL) -e .
	$(COMPILE)
	touch $@

.venv/all.done: $(PROJECTS) | $(BIN)/uv
	$(UV_INSTALL) -e ".[all]" --group dev
	touch $@ .venv/default.done

install: .venv/all.done
	@$(COMPILE)

demo: .venv/default.done
	$(BIN)/trialrun eval -e examples/fix-a-bug
	@printf '\nThe agent above is a script. Open the report with:\n  %s\n' '$(BIN)/trialrun view'

# The model's packages get an environment of their own. pip, unlike uv, can take a CPU build
# of PyTorch from a local wheel folder.
.venv-model/done: examples/local-model/requirements.txt
	$(PYTHON) -m venv .venv-model
	.venv-model/bin/python -m pip install --quiet -r $<
	touch $@

demo-model: .venv/default.done .venv-model/done
	.venv-model/bin/python examples/local-model/agent.py --download
	PATH="$(CURDIR)/.venv-model/bin:$$PATH" $(BIN)/trialrun eval -e examples/local-model \
		--workers 2 --no-require-pass

test: install
	$(BIN)/pytest -q -n auto

test-real: install
	for script in .ci/install/*.sh; do bash $$script || exit 1; done
	$(BIN)/pytest -q -n 2 --dist loadfile -m real

test-release: install
	$(BIN)/pytest -q -m release

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(SOURCES)
	$(BIN)/lint-imports

# One that misses a goal does not stop the others.
bench: install
	missed=0; \
	for one in "overhead.py $(if $(VALLY),--vally $(VALLY))" cluster.py reports.py harbor_tasks.py \
		$$(command -v bwrap >/dev/null && echo sandboxes.py); do \
		$(BIN)/python benchmarks/$$one || missed=1; \
	done; exit $$missed

# Pins the development versions. uv.lock is not kept, since it records the index's address.
constraints: | $(BIN)/uv
	$(BIN)/uv export --quiet --upgrade --all-extras --no-hashes --no-emit-workspace --no-header \
		--no-annotate -o constraints.txt
	rm uv.lock
