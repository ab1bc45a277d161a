# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet

.PHONY: demo test test-arm test-gpu test-tensorflow lint bench sanitize fuzz leaks packaging clean

demo: $(VENV)/.built $(VENV)/.demo
	$(BIN)/python docs/examples/flights.py

test: $(VENV)/.built $(VENV)/.test
	$(BIN)/python -m pytest -q

# The objects are only compiled, so the host's Python headers serve.
test-arm: $(VENV)/.build
	CC=aarch64-linux-gnu-gcc LDSHARED=true $(BIN)/python setup.py --quiet build_ext \
		--build-lib build/arm --build-temp build/arm

test-gpu: $(VENV)/.built $(VENV)/.test
	$(INSTALL) "cupy-cuda13x[ctk]"
	OGIVE_TEST_GPU=1 $(BIN)/python -m pytest -q tests/gpu

# TF1 and TF2 are interpreters that have TensorFlow 1.15 and 2.
test-tensorflow: $(VENV)/.built $(VENV)/.test
	$(BIN)/python tests/interop/exchange.py --tensorflow1 $(TF1) --tensorflow2 $(TF2)
	$(BIN)/python tests/compare_summary_ops.py $(TF2)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint pyx/*.pyx pyx/*.pxd
	$(BIN)/mypy src

bench: $(VENV)/.built $(VENV)/.bench
	$(BIN)/python bench/engine.py

sanitize: $(VENV)/.test $(VENV)/.build
	tests/sanitize.sh $(abspath $(BIN))/python

fuzz: $(VENV)/.built $(VENV)/.test
	PYTHONPATH=tests $(BIN)/python -m faults.fuzz checkpoints --seconds 600
	PYTHONPATH=tests $(BIN)/python -m faults.fuzz messages --seconds 600

leaks: $(VENV)/.built $(VENV)/.test
	PYTHONPATH=tests $(BIN)/python -m faults.leaks --updates 1000000 --creations 100000

packaging:
	tests/packaging.sh $(foreach minor,11 12 13,python3.$(minor):gcc python3.$(minor):clang)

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
