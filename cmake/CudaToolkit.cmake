# Decides whether this machine can build the CUDA kernels, and with which flags.
include(CudaArchitectures)

# Sets `nvcc` (a command with its flags), `cudart` and `architectures`, or else `problem`.
function(tfgrad_find_cuda)
  macro(give_up)
    string(CONCAT reason ${ARGV})
    set(problem "${reason}" PARENT_SCOPE)
    return()
  endmacro()

  find_program(program nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
    PATH_SUFFIXES bin NO_CACHE)
  if(NOT program)
    give_up("nvcc was not found on PATH or under CUDA_HOME")
  endif()
  execute_process(COMMAND "${program}" --version OUTPUT_VARIABLE banner ERROR_QUIET)
  if(NOT banner MATCHES "release (([0-9]+)\\.[0-9]+)")
    give_up("${program} does not state its version")
  endif()
  set(version ${CMAKE_MATCH_1})
  set(major ${CMAKE_MATCH_2})
  if(major LESS 12)
    give_up("${program} is of CUDA ${version}, but C++20 needs CUDA 12 or later")
  endif()
  # The driver that runs PyTorch runs an older release's code, but need not run a newer one's.
  file(STRINGS "${TORCH_ROOT}/version.py" torch_facts REGEX "^(cuda|hip)")
  if(torch_facts MATCHES "hip[^=;]*= '")
    give_up("PyTorch is built for ROCm")
  elseif(torch_facts MATCHES "cuda[^=;]*= '(([0-9]+)[0-9.]*)'" AND CMAKE_MATCH_2 LESS major)
    give_up("${program} is of CUDA ${version}, but PyTorch is built for CUDA ${CMAKE_MATCH_1}")
  endif()

  tfgrad_choose_architectures("${program}")
  if(problem)
    give_up("${problem}")
  endif()
  # No fused multiply-adds, so that the functors round as they do on the CPU.
  set(command "${program}" -x cu -std=c++20 -ccbin "${CMAKE_CXX_COMPILER}" ${gencode}
    --expt-relaxed-constexpr -fmad=false -Xcompiler=-fPIC,-fvisibility=hidden
    "-I${PROJECT_SOURCE_DIR}/csrc" -isystem "${TORCH_ROOT}/include" -D${TFGRAD_TORCH_TARGET}
    -D__CUDA_NO_HALF_OPERATORS__ -D__CUDA_NO_HALF_CONVERSIONS__ -D__CUDA_NO_HALF2_OPERATORS__
    -D__CUDA_NO_BFLOAT16_CONVERSIONS__)

  # This finds a host compiler that is too new, and missing headers.
  set(probe "${PROJECT_BINARY_DIR}/cuda_probe.cu")
  file(WRITE "${probe}" "#include <cuda_pipeline_primitives.h>\n#include <bit>\n"
    "#include <cub/version.cuh>\n__global__ void probe(const __grid_constant__ int) {}\n")
  execute_process(COMMAND ${command} -v -c "${probe}" -o "${probe}.o"
    RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(failed)
    string(REGEX REPLACE "#\\$ [^\n]*\n" "" log "${log}")
    set(problem "${program} cannot compile for ${names}:\n${log}" PARENT_SCOPE)
    return()
  endif()
  # The static run time lets the library load on a machine with no CUDA at all.
  string(REGEX MATCH "#\\$ TOP=([^\n]*)" top "${log}")
  find_library(runtime cudart_static HINTS "${CMAKE_MATCH_1}" PATH_SUFFIXES lib64 lib NO_CACHE)
  if(NOT runtime)
    give_up("the toolkit of ${program} has no libcudart_static.a")
  endif()
  set(nvcc ${command} PARENT_SCOPE)
  set(cudart "${runtime}" PARENT_SCOPE)
  set(architectures "${names}" PARENT_SCOPE)
endfunction()
