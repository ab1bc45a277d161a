# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet

.PHONY: demo test test-gpu lint bench sanitize clean

demo: $(VENV)/.built $(VENV)/.demo
	$(BIN)/python docs/examples/flights.py

test: $(VENV)/.built $(VENV)/.test
	$(BIN)/python -m pytest -q

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint pyx/*.pyx pyx/*.pxd
	$(BIN)/mypy src

bench: $(VENV)/.built $(VENV)/.bench
	$(BIN)/python bench/engine.py

sanitize: $(VENV)/.test $(VENV)/.build
	tests/sanitize.sh $(abspath $(BIN))/python

clean:
	rm -rf $(VENV) build dist src/*.egg-info src/ogive/_kernels/*.so

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	touch $@

$(VENV)/.built: $(VENV)/.created pyproject.toml setup.py $(wildcard pyx/*)
	@echo "Compiling the kernels; this takes a minute or two."
	$(INSTALL) --editable .
	touch $@

# One stamp for each dependency group in pyproject.toml.
$(addprefix $(VENV)/.,demo test lint bench build): $(VENV)/.%: $(VENV)/.created pyproject.toml
	$(INSTALL) --group $*
	touch $@
