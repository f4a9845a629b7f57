# libtfgrad_emulated.so: the CUDA sources, compiled as C++ against the tests' host shim.
set(shim "${PROJECT_SOURCE_DIR}/tests/cuda/shim")

# It switches stacks, which sanitizers and control-flow protection must not see.
add_library(tfgrad_shim OBJECT "${shim}/runtime.cpp" "${shim}/scheduler.cpp")
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-fcf-protection=none TFGRAD_HAS_CF_PROTECTION)
target_compile_options(tfgrad_shim PRIVATE
  -O2 -Wall -Wextra $<$<BOOL:${TFGRAD_HAS_CF_PROTECTION}>:-fcf-protection=none>)

add_library(tfgrad_emulated MODULE ${TFGRAD_CUDA_UNITS})
target_include_directories(tfgrad_emulated BEFORE PRIVATE "${shim}")
target_compile_definitions(tfgrad_emulated PRIVATE TFGRAD_CUDA_ARCHITECTURES="emulation")
# Kernels read memory as words of any type, as CUDA code does.
target_compile_options(tfgrad_emulated PRIVATE -fno-strict-aliasing)
target_link_libraries(tfgrad_emulated PRIVATE tfgrad_core tfgrad_shim ${CMAKE_DL_LIBS})
