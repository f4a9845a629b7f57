# Builds libtfgrad.so against libtorch's stable ABI, so that one build loads on every torch >= 2.11.
cmake_minimum_required(VERSION 3.24)

project(tfgrad LANGUAGES NONE)
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)
  message(FATAL_ERROR
    "tfgrad_torch needs a C++20 compiler, and found none that works. Install g++ 10 or later "
    "(on Debian and Ubuntu: apt install g++) or clang, or set CXX to your compiler.")
endif()
enable_language(CXX)

set(TORCH_ROOT "" CACHE PATH "The folder of the torch package")
set(TFGRAD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(TFGRAD_OPTIMIZE "" CACHE STRING "An optimisation flag for host code, in place of the default")
set(TFGRAD_CUDA auto CACHE STRING "Whether to build the CUDA kernels: auto, 0 or 1")
option(TFGRAD_CUDA_STRICT "Fail on any warning of nvcc, register spills included")
option(TFGRAD_EMULATE_CUDA "Offer the target tfgrad_emulated, which the tests use")
if(NOT TFGRAD_CUDA MATCHES "^(auto|0|1)$")
  message(FATAL_ERROR "TFGRAD_CUDA is '${TFGRAD_CUDA}', but must be auto, 0 or 1.")
endif()

# find_package(Torch) would demand a CUDA toolkit from anyone who has a CUDA build of PyTorch.
find_library(TORCH_CPU torch_cpu PATHS "${TORCH_ROOT}/lib" NO_DEFAULT_PATH NO_CACHE)
if(NOT TORCH_CPU OR NOT EXISTS "${TORCH_ROOT}/include/torch/csrc/stable/tensor.h")
  message(FATAL_ERROR
    "No libtorch with the stable ABI under TORCH_ROOT='${TORCH_ROOT}'. "
    "Run `pip install 'torch>=2.11'`, then build with `pip install .`.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_SHARED_MODULE_SUFFIX .so)
# Importing torch has loaded libtorch already, wherever it is installed.
set(CMAKE_SKIP_RPATH ON)

add_library(tfgrad_options INTERFACE)
target_include_directories(tfgrad_options INTERFACE csrc)
target_include_directories(tfgrad_options SYSTEM INTERFACE "${TORCH_ROOT}/include")
set(TFGRAD_TORCH_TARGET TORCH_TARGET_VERSION=0x020b000000000000)
target_compile_definitions(tfgrad_options INTERFACE ${TFGRAD_TORCH_TARGET})
target_link_libraries(tfgrad_options INTERFACE "${TORCH_CPU}")
# No traps, so that both sides of a select may be computed. No fused multiply-adds, so that every
# instruction set rounds alike. Never -ffast-math: NaN and infinity are the point of these ops.
target_compile_options(tfgrad_options INTERFACE
  -Wall -Wextra -fno-trapping-math -fno-math-errno -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  # The loops join conditions with & and | so as not to branch, and ask for vectors of any type.
  target_compile_options(tfgrad_options INTERFACE -Wno-unknown-warning-option -Wno-pass-failed
    -Wno-bitwise-instead-of-logical -Wno-bitwise-conditional-parentheses -Wno-for-loop-analysis)
endif()
if(TFGRAD_SANITIZE)
  target_compile_options(tfgrad_options INTERFACE
    -g1 -fsanitize=${TFGRAD_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(tfgrad_options INTERFACE -fsanitize=${TFGRAD_SANITIZE})
endif()
if(NOT TFGRAD_OPTIMIZE AND TFGRAD_SANITIZE)
  set(TFGRAD_OPTIMIZE -O1)
elseif(NOT TFGRAD_OPTIMIZE)
  set(TFGRAD_OPTIMIZE -O3)
endif()
target_compile_options(tfgrad_options INTERFACE ${TFGRAD_OPTIMIZE})

add_library(tfgrad_core OBJECT csrc/core/calls.cpp csrc/core/checks.cpp csrc/core/tensor.cpp)
target_link_libraries(tfgrad_core PUBLIC tfgrad_options)

add_library(tfgrad MODULE
  csrc/cpu/batch_product.cpp
  csrc/cpu/gather.cpp
  csrc/cpu/indexed.cpp
  csrc/cpu/isa.cpp
  csrc/cpu/lines.cpp
  csrc/cpu/partition.cpp
  csrc/cpu/philox.cpp
  csrc/cpu/pointwise.cpp
  csrc/cpu/segment_sorted.cpp
  csrc/cpu/segment_unsorted.cpp
  csrc/cpu/stitch.cpp
  csrc/cpu/streams.cpp
  csrc/cpu/sum_rows.cpp
  csrc/cpu/suppress.cpp
  csrc/cpu/totals.cpp
  csrc/cpu/transpose.cpp
  csrc/cpu/update.cpp)
target_link_libraries(tfgrad PRIVATE tfgrad_core)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(CudaSources)
if(NOT TFGRAD_CUDA STREQUAL "0")
  include(Cuda)
endif()
if(TFGRAD_EMULATE_CUDA)
  include(CudaEmulation)
endif()
