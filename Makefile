# Every target does its own set-up in .venv. See docs/development.md.
SYSTEM_PYTHON ?= python3
TORCH_VERSION := 2.13.0
OTHER_TORCHES := 2.11.0 2.16.0
TF_VERSIONS := 2.21.0 2.22.0

VENV := $(CURDIR)/.venv
PYTHON := $(VENV)/bin/python
PIP := $(PYTHON) -m pip install --quiet --no-compile
PYTEST := $(PYTHON) -m pytest -q $(PYTEST_OPTIONS)
TORCH_ROOT = $(shell $(PYTHON) -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])")
export PATH := $(VENV)/bin:$(PATH)
# Python compiles only the modules that get imported. Uncached, TensorFlow's take 10 s in each process.
unexport PYTHONDONTWRITEBYTECODE
# Test workers share the cores, so idle threads must not spin.
PARALLEL_PYTEST := OMP_WAIT_POLICY=passive $(PYTEST) -n auto --maxprocesses 8
CORE_TESTS := tests --ignore tests/parity --ignore tests/install

.PHONY: demo test sweep test-torch lint api format test-core test-pure test-pure-sample test-parity test-install sanitize sanitize-cpu bench install tools clean
.DEFAULT_GOAL := demo
.NOTPARALLEL:

demo: install
	$(PYTHON) examples/demo.py

test: lint test-core test-pure-sample test-parity test-cuda

# Every case of the tests that `make test` samples.
sweep:
	$(MAKE) test PYTEST_OPTIONS=--sweep

# The core tests on the oldest and the newest torch, with the one library. Each takes 5 GB.
test-torch: tools $(OTHER_TORCHES:%=$(VENV)/torch/%/.installed)
	set -e; for version in $(OTHER_TORCHES); do \
	  PYTHONPATH=$(CURDIR) $(subst $(PYTHON),$(VENV)/torch/$$version/bin/python,$(PARALLEL_PYTEST)) $(CORE_TESTS); \
	done

lint: tools
	ruff check .
	ruff format --check .
	mypy
	find csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh' | xargs clang-format --dry-run --Werror

api: tools
	$(PYTHON) -m tools

format: tools
	ruff format .
	ruff check --fix .
	find csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh' | xargs clang-format -i

# With no TensorFlow in sight, as for a user.
test-core: tools
	$(PARALLEL_PYTEST) $(CORE_TESTS)

# The same as a package installed with no compiler runs them.
test-pure: tools
	TFGRAD_NATIVE=0 $(PARALLEL_PYTEST) $(CORE_TESTS)

# The errors alone, since `test-core` has the portable kernels' values.
test-pure-sample: tools
	TFGRAD_NATIVE=0 $(PYTEST) tests/bad_input/test_indexing.py tests/bad_input/test_native_ops.py

parity_with = TFGRAD_TF_VERSION=$1 PYTHONPATH=$(VENV)/tensorflow/$1 $(PARALLEL_PYTEST) tests/parity
test-parity: tools $(TF_VERSIONS:%=$(VENV)/tensorflow/%/.installed)
	$(call parity_with,$(lastword $(TF_VERSIONS)))
	$(call parity_with,$(firstword $(TF_VERSIONS))) --most 4

# Every way to install. Each builds the library afresh, so `make test` leaves this out.
test-install: tools
	$(PYTEST) tests/install

sanitize: sanitize-cpu sanitize-cuda

# Python is not built with the sanitizer, so its run time goes first, and C++'s for the exceptions.
sanitize-cpu: tools
	cmake -S . -B build/sanitize -G Ninja -DTORCH_ROOT=$(TORCH_ROOT) -DTFGRAD_CUDA=0 -DTFGRAD_SANITIZE=address,undefined
	cmake --build build/sanitize -t tfgrad -j $$(nproc)
	TFGRAD_LIBRARY=$(CURDIR)/build/sanitize/libtfgrad.so ASAN_OPTIONS=detect_leaks=0 KINETO_LOG_LEVEL=6 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	$(PARALLEL_PYTEST) --capture=sys -k "not portable-" tests/ops/test_values.py tests/ops/test_kernels.py \
	  tests/ops/test_properties.py tests/kernels tests/bad_input

bench: tools $(VENV)/tensorflow/2.22.0/.installed $(VENV)/peers/.installed
	PYTHONPATH=$(VENV)/tensorflow/2.22.0:$(VENV)/peers $(PYTHON) -m benchmarks.race $(BENCH)
	OMP_PROC_BIND=true $(PYTHON) -m benchmarks.optimizers
	PYTHONPATH=$(VENV)/tensorflow/2.22.0 $(PYTHON) -m benchmarks.ported
	PYTHONPATH=$(VENV)/tensorflow/2.22.0 $(PYTHON) -m benchmarks.frozen_backbone
	$(PYTHON) -m benchmarks.gradients_overhead

install: tfgrad_torch/libtfgrad.so

tfgrad_torch/libtfgrad.so: $(VENV)/.torch setup.py CMakeLists.txt $(wildcard csrc/core/* csrc/cpu/* csrc/functors/*)
	TFGRAD_CUDA=0 TFGRAD_BUILD_DIR=build/dev $(PIP) --no-build-isolation --editable .
	touch $@

$(VENV)/.torch:
	$(SYSTEM_PYTHON) -m venv $(VENV)
	$(PIP) torch==$(TORCH_VERSION) numpy 'setuptools>=77' 'cmake>=3.24' ninja
	touch $@

tools: install $(VENV)/.tools

$(VENV)/.tools: pyproject.toml | install
	TFGRAD_CUDA=0 TFGRAD_BUILD_DIR=build/dev $(PIP) --no-build-isolation --editable '.[test,lint,plot]'
	touch $@

$(VENV)/torch/%/.installed: | $(VENV)/.torch
	$(SYSTEM_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile torch==$* numpy pytest pytest-xdist expecttest hypothesis matplotlib onnxscript onnxruntime
	touch $@

# Each release in a folder of its own, since two cannot share site-packages.
$(VENV)/tensorflow/%/.installed: | $(VENV)/.torch
	$(PIP) --upgrade --target $(@D) tensorflow-cpu==$* scipy
	$(PIP) --upgrade --target $(@D) --no-deps tf_keras==$*
	touch $@

$(VENV)/peers/.installed: | $(VENV)/.torch
	$(PIP) --no-build-isolation --no-deps --upgrade --target $(@D) torch_scatter==2.1.2 && touch $@ \
	  || echo "torch_scatter did not build, so the benchmark leaves it out."

clean:
	rm -rf build dist *.egg-info tfgrad_torch/libtfgrad.so

include cuda.mk platforms.mk
