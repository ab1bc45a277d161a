# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
OLDEST ?= $(VENV)-oldest
HARDWARE ?= $(VENV)-hardware
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet
APT = $(if $(filter 0,$(shell id -u)),,sudo) apt-get --quiet --yes
INSTALL_OLDEST = $(OLDEST)/bin/uv pip install --quiet --python $(OLDEST)/bin/python \
	--resolution lowest-direct --requirements pyproject.toml

.PHONY: demo docs test test-oldest test-arm test-avx512 test-gpu test-tensorflow test-spark lint \
	test-systems test-torch hardware-report bench sanitize tsan fuzz leaks packaging clean

demo: $(VENV)/.built $(VENV)/.demo
	$(BIN)/python docs/examples/flights.py
	mkdir -p build
	$(BIN)/python docs/examples/monthly.py build/monthly.png

test: $(VENV)/.built $(VENV)/.test
	$(BIN)/python -m pytest -q --numprocesses logical --maxprocesses 4 --dist loadfile

# Any warning fails the build, and a broken link or anchor is one.
docs: $(VENV)/.built $(VENV)/.docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env --write-all docs build/docs

# CuPy 13 finds NVRTC only on the library path.
test-oldest: OLD = $(abspath $(OLDEST))
test-oldest: $(OLDEST)/.built
	rm -rf $(OLDEST)/src
	cp -R src $(OLDEST)
	cp -R $(OLDEST)/project/compiled/ogive $(OLDEST)/src
	LD_LIBRARY_PATH=$(OLD)/lib/python3.11/site-packages/nvidia/cu13/lib PYTHONPATH=$(OLD)/src \
		$(OLD)/bin/python -m pytest -q
	LD_LIBRARY_PATH=$(OLD)/cuda12/nvidia/cuda_nvrtc/lib PYTHONPATH=$(OLD)/src:$(OLD)/cuda12 \
		$(OLD)/bin/python -m pytest -q tests/compute/gpu/test_compilation.py

# The objects are only compiled, so the host's Python headers serve.
test-arm: $(VENV)/.build
	CC=aarch64-linux-gnu-gcc LDSHARED=true $(BIN)/python setup.py --quiet build_ext \
		--build-lib build/arm --build-temp build/arm

test-avx512: $(VENV)/.test $(VENV)/.build
	CFLAGS="-O1 -Wno-psabi -mavx2 -Ipyx -include tests/kernels/emulation.h" \
		$(BIN)/python setup.py --quiet build --build-lib build/emulated \
		--build-temp build/emulated.objects
	PYTHONPATH=$(abspath build/emulated) $(BIN)/python -m pytest -q \
		tests/kernels tests/binning tests/sketch/test_long_batches.py

test-gpu: $(VENV)/.built $(VENV)/.test
	$(INSTALL) "cupy-cuda13x[ctk]"
	OGIVE_TEST_GPU=1 $(BIN)/python -m pytest -q tests/compute/gpu

# A small environment of its own, since XGBoost's CUDA build cannot share one with the tests' build.
# The report names the steps that a failed installation leaves it to skip.
# Newer drivers print "CUDA UMD Version". Only CUDA 13's wheel of the sanitizer can be run.
hardware-report: CUDA = $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA [A-Z ]*Version: *\([0-9]*\).*/\1/p')
hardware-report:
	$(PYTHON) -m venv $(HARDWARE)
	$(HARDWARE)/bin/python -m pip install --quiet .
	-$(if $(CUDA),$(HARDWARE)/bin/python -m pip install --quiet "cupy-cuda$(CUDA)x[ctk]" \
		$(if $(filter 13,$(CUDA)),"cuda-toolkit[sanitizer]==13.*") pyarrow pytest pytest-xdist xgboost)
	$(HARDWARE)/bin/python bench/hardware_report.py build/hardware-report.md

test-torch: $(VENV)/.built $(VENV)/.test $(VENV)/.torch
	$(BIN)/python -m pytest -q tests/interop/tensors.py

# TF1 and TF2 are interpreters that have TensorFlow 1.15 and 2.
test-tensorflow: $(VENV)/.built $(VENV)/.test
	$(BIN)/python tests/interop/exchange.py --tensorflow1 $(TF1) --tensorflow2 $(TF2)
	$(BIN)/python tests/interop/compare_summary_ops.py $(TF2)

test-spark: $(VENV)/.built $(VENV)/.test $(VENV)/.spark $(VENV)/.java
	$(BIN)/python -m pytest -q tests/interop/spark.py tests/interop/spark_frames.py

test-systems: $(VENV)/.built $(VENV)/.test $(VENV)/.systems $(VENV)/.java $(VENV)/.postgres
	$(BIN)/python -m pytest -q tests/interop/systems.py

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint pyx/*/*.pyx pyx/*/*.pxd
	$(BIN)/mypy src

bench: $(VENV)/.built $(VENV)/.bench
	$(BIN)/python bench/engine.py

sanitize: $(VENV)/.test $(VENV)/.build
	tests/sanitize.sh $(abspath $(BIN))/python

tsan: $(VENV)/.test $(VENV)/.build
	tests/tsan.sh $(abspath $(BIN))/python

fuzz: $(VENV)/.built $(VENV)/.test
	for target in checkpoints messages tables json times records pipes limits; do \
		PYTHONPATH=tests $(BIN)/python -m faults.fuzz $$target --seconds 600 || exit; \
	done
	OGIVE_HISTORIES=1000 $(BIN)/python -m pytest tests/cli/test_histories.py

leaks: $(VENV)/.built $(VENV)/.test
	PYTHONPATH=tests $(BIN)/python -m faults.leaks --updates 1000000 --creations 100000

packaging:
	tests/packaging.sh $(foreach minor,11 12 13 14,python3.$(minor):gcc python3.$(minor):clang)

clean:
	rm -rf $(VENV) $(OLDEST) $(HARDWARE) build dist src/*.egg-info src/ogive/_kernels/*.so \
		src/ogive/_kernels/*/*.so

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	touch $@

$(VENV)/.built: $(VENV)/.created pyproject.toml setup.py $(wildcard pyx/*/*)
	@echo "Compiling the kernels; this takes a minute or two."
	$(INSTALL) --editable .
	touch $@

# Spark needs Java 17 or later. Where there is no apt-get, install it yourself.
$(VENV)/.java: $(VENV)/.created
	"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" --version || \
		{ $(APT) update && $(APT) install default-jre-headless; }
	touch $@

# The tests start a server of their own, of version 14 or later.
$(VENV)/.postgres: $(VENV)/.created
	command -v initdb || ls /usr/lib/postgresql/*/bin/initdb || \
		{ $(APT) update && $(APT) install postgresql; }
	touch $@

# One stamp for each dependency group in pyproject.toml.
$(addprefix $(VENV)/.,demo docs test lint bench build spark systems torch): $(VENV)/.%: $(VENV)/.created pyproject.toml
	$(INSTALL) --group $*
	touch $@

# Only the oldest supported Python has wheels of these versions. The two CuPys share a name.
$(OLDEST)/.created: pyproject.toml
	python3.11 -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(INSTALL_OLDEST) --group build --group test $(addprefix --extra=,cli cuda13 dask grpc lakes onnx prometheus sklearn sql treelite urls)
	$(INSTALL_OLDEST) --group nvrtc12 --extra=cuda12 --target $(OLDEST)/cuda12
	touch $@

# Built in a copy, so that neither Cython takes the other's output for its own.
$(OLDEST)/.built: $(OLDEST)/.created setup.py $(wildcard pyx/*/*)
	rm -rf $(OLDEST)/project
	mkdir $(OLDEST)/project
	cp -R LICENSE README.md pyproject.toml setup.py pyx src $(OLDEST)/project
	cd $(OLDEST)/project && ../bin/python setup.py --quiet build_ext --build-lib compiled
	touch $@
