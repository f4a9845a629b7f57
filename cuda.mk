# The CUDA targets. All but `gpu` run without one. See docs/cuda.md.
.PHONY: test-cuda test-nvcc test-emulated rehearse-gpu sanitize-cuda sanitize-cuda-address sanitize-cuda-thread gpu

CUDA_BUILD := $(CURDIR)/build/cuda
CUDA_JOBS ?= $(shell nproc)
CUDA_PYTEST = OMP_NUM_THREADS=1 $(PYTEST) -n $(CUDA_JOBS) --maxprocesses 8
NVCC := $(shell PATH="$$CUDA_HOME/bin:$$CUDA_PATH/bin:$$PATH:/usr/local/cuda/bin" command -v nvcc)
CHECKED_ARCHITECTURES := TORCH_CUDA_ARCH_LIST="8.0;9.0"
KERNEL_TESTS := tests/cuda/test_paths.py tests/cuda/test_bad_ids.py

# $(call cuda_build,folder,target,CMake options)
define cuda_build
$(CHECKED_ARCHITECTURES) cmake -S . -B $(CUDA_BUILD)/$1 -G Ninja -DTORCH_ROOT=$(TORCH_ROOT) --log-level=WARNING $3
$(CHECKED_ARCHITECTURES) cmake --build $(CUDA_BUILD)/$1 -t $2 -j $(CUDA_JOBS)
endef
emulated_build = $(call cuda_build,$1,tfgrad_emulated,-DTFGRAD_CUDA=0 -DTFGRAD_EMULATE_CUDA=1 -DTFGRAD_OPTIMIZE=-O1 -DTFGRAD_SANITIZE=$2)
emulated = TFGRAD_EMULATED_LIBRARY=$(CUDA_BUILD)/$1/libtfgrad_emulated.so
# Python is not built with a sanitizer, so its run time goes first, and C++'s for the exceptions.
preloading = LD_PRELOAD="$$($(CXX) -print-file-name=$1) $$($(CXX) -print-file-name=libstdc++.so)"

test-cuda: test-nvcc test-emulated
	@echo "GPU tests and compute-sanitizer: not run. They need a GPU and \`make gpu\`."
ifeq ($(NVCC),)
	@echo "nvcc was not found, so the CUDA kernels ran under emulation but were NOT compiled for a GPU."
endif

# Only the device code is of interest here, so the host code is left unoptimised.
test-nvcc: tools
ifneq ($(NVCC),)
	$(call cuda_build,nvcc,tfgrad,-DTFGRAD_CUDA=1 -DTFGRAD_CUDA_STRICT=1 -DTFGRAD_OPTIMIZE=-O0)
	TFGRAD_LIBRARY=$(CUDA_BUILD)/nvcc/libtfgrad.so $(PYTEST) tests/cuda/nvcc_library.py
else ifeq ($(CI),true)
	@echo "CI must compile the CUDA kernels, but nvcc was not found." >&2; exit 1
endif

# glibc fills fresh memory with rubbish, which shows an element that no thread writes.
test-emulated: tools
	$(call emulated_build,emulated)
	$(call emulated,emulated) MALLOC_PERTURB_=165 $(CUDA_PYTEST) -k "emulated or cuda" tests/cuda \
	  tests/ops/test_values.py tests/ops/test_kernels.py tests/ops/test_modes.py tests/kernels tests/optimizers/test_kernels.py

# tests/cuda/rehearsal hides what a GPU machine may lack.
rehearse-gpu: test-nvcc test-emulated
	$(call emulated,emulated) $(CHECKED_ARCHITECTURES) \
	PYTHONPATH=tests/cuda/rehearsal $(PYTHON) -m benchmarks.gpu --rehearse --logs $(CUDA_BUILD)/rehearsal \
	  $(if $(NVCC),--build $(CUDA_BUILD)/nvcc,--build tfgrad_torch --stages test sanitize bench)

sanitize-cuda: sanitize-cuda-address sanitize-cuda-thread

sanitize-cuda-address: CHECKS := address,alignment,bounds,shift,signed-integer-overflow
sanitize-cuda-address: tools
	$(call emulated_build,address,$(CHECKS))
	$(call emulated,address) $(call preloading,libasan.so) ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0 \
	$(CUDA_PYTEST) -x --capture=sys -k emulated $(KERNEL_TESTS) tests/cuda/test_direct_calls.py \
	  tests/ops/test_kernels.py

# Given disordered ids, a sorted op may write one output row from two threads.
sanitize-cuda-thread: tools
	$(call emulated_build,thread,thread)
	$(call emulated,thread) $(call preloading,libtsan.so) TSAN_OPTIONS=halt_on_error=1 \
	$(CUDA_PYTEST) -x --capture=sys -k "emulated and not disordered" $(KERNEL_TESTS)

# A GPU machine has a CUDA build of PyTorch and perhaps no network, so this leaves .venv alone.
GPU_PYTHON ?= $(shell PATH="$(subst $(CURDIR)/.venv/bin:,,$(PATH))" command -v python3)
gpu:
	$(GPU_PYTHON) -m benchmarks.gpu $(GPU)
