# The wheel, and the other compilers and processors. See docs/install.md.
.PHONY: wheel test-clang test-aarch64

LIBRARY_TESTS := -k "not portable-" tests/ops/test_values.py tests/ops/test_kernels.py tests/kernels \
  tests/optimizers/test_kernels.py tests/bad_input

# $(call library_build,folder,compiler,torch)
define library_build
CXX=$2 cmake -S . -B build/$1 -G Ninja -DTORCH_ROOT=$3 -DTFGRAD_CUDA=0 --log-level=WARNING
cmake --build build/$1 -t tfgrad -j $$(nproc)
endef

test-clang: tools
	$(call library_build,clang,clang++,$(TORCH_ROOT))
	TFGRAD_LIBRARY=$(CURDIR)/build/clang/libtfgrad.so $(PARALLEL_PYTEST) $(LIBRARY_TESTS)

# On Debian 12, with g++-aarch64-linux-gnu and qemu-user-static. qemu starts no second Python.
ARM ?= $(VENV)/aarch64
test-aarch64: $(ARM)/.installed
	$(call library_build,aarch64,aarch64-linux-gnu-g++,$(ARM)/site/torch)
	TFGRAD_LIBRARY=$(CURDIR)/build/aarch64/libtfgrad.so PYTHONPATH=$(ARM)/site \
	qemu-aarch64-static -cpu neoverse-n1 -L $(ARM)/root $(ARM)/root/usr/bin/python3.11 -m pytest -q $(PYTEST_OPTIONS) \
	  --deselect tests/kernels/test_numerics.py::test_every_instruction_set_gives_the_same_bits $(LIBRARY_TESTS)

# Debian's Python for that processor, unpacked but not installed, and a torch of 5 GB.
ARM_APT = apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o Dir::Cache=$(ARM)/apt/cache \
  -o Dir::State::Lists=$(ARM)/apt/lists -o Dir::State::status=/dev/null
$(ARM)/.installed: | $(VENV)/.torch
	mkdir -p $(ARM)/apt/lists/partial $(ARM)/apt/cache/archives/partial
	$(ARM_APT) update
	$(ARM_APT) install --download-only --no-install-recommends python3 libstdc++6
	for package in $(ARM)/apt/cache/archives/*.deb; do dpkg -x $$package $(ARM)/root; done
	$(PIP) --target $(ARM)/site --python-version 3.11 --only-binary :all: \
	  $(patsubst %,--platform manylinux%_aarch64,_2_28 _2_27 _2_25 _2_18 2014) torch==2.11.0 numpy pytest expecttest hypothesis
	touch $@

# conda and mamba take the same arguments.
CONDA ?= micromamba
MACHINE := $(shell uname -m)
CONDA_PLATFORM := linux-$(MACHINE:x86_64=64)
TOOLCHAIN ?= $(VENV)/manylinux
WHEEL_BUILD := $(CURDIR)/build/wheel
TFGRAD_CUDA ?= 0

# An sdist, and from it a wheel for glibc 2.28. The C++ library of such a system is older than the
# compiler's, so the wheel carries a private one.
wheel: $(VENV)/.wheel-tools $(TOOLCHAIN)/.installed
	rm -rf $(WHEEL_BUILD) dist
	TFGRAD_NATIVE=1 TFGRAD_CUDA=$(TFGRAD_CUDA) CXX=$(TOOLCHAIN)/bin/$(MACHINE)-conda-linux-gnu-g++ \
	LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL -s" \
	$(PYTHON) -m build --no-isolation --outdir $(WHEEL_BUILD)
	auditwheel repair --plat manylinux_2_28_$(MACHINE) --only-plat --exclude libtorch_cpu.so \
	  --wheel-dir dist $(WHEEL_BUILD)/*.whl
	cp $(WHEEL_BUILD)/*.tar.gz dist

$(VENV)/.wheel-tools: | $(VENV)/.torch
	$(PIP) build auditwheel patchelf
	touch $@

# Its `specs` would write this folder into the library's search path.
$(TOOLCHAIN)/.installed: | $(VENV)/.torch
	@command -v $(CONDA) >/dev/null || { echo "The compiler comes from conda-forge: install micromamba, or set CONDA to conda or mamba." >&2; exit 1; }
	$(CONDA) create --yes --quiet --prefix $(@D) --override-channels --channel conda-forge \
	  gxx_$(CONDA_PLATFORM)=12 sysroot_$(CONDA_PLATFORM)=2.28
	rm $(@D)/lib/gcc/*/*/specs
	touch $@
