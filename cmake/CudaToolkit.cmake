# Decides whether this machine can build the CUDA kernels, and with which flags.

# Turns a list in the style of TORCH_CUDA_ARCH_LIST into `gencode` flags and their `names`, or sets
# `problem`.
function(tfgrad_parse_architectures text)
  set(Turing 7.5+PTX)
  set(Ampere 8.0 8.6+PTX)
  set(Ada 8.9+PTX)
  set(Hopper 9.0+PTX)
  set(Blackwell 10.0 12.0+PTX)
  string(REGEX MATCHALL "[^ ;,]+" words "${text}")
  set(entries "")
  foreach(word IN LISTS words)
    if(word MATCHES "^(Turing|Ampere|Ada|Hopper|Blackwell)(\\+PTX)?$")
      list(APPEND entries ${${CMAKE_MATCH_1}})
    else()
      list(APPEND entries ${word})
    endif()
  endforeach()
  set(gencode "")
  set(names "")
  foreach(entry IN LISTS entries)
    if(NOT entry MATCHES "^([0-9]+)\\.([0-9][af]?)(\\+PTX)?$")
      set(problem "TORCH_CUDA_ARCH_LIST holds '${entry}', not a form like 8.0 or 9.0+PTX" PARENT_SCOPE)
      return()
    endif()
    set(number ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
    list(APPEND names sm_${number})
    list(APPEND gencode -gencode=arch=compute_${number},code=sm_${number})
    if(CMAKE_MATCH_3)
      list(APPEND names compute_${number})
      list(APPEND gencode -gencode=arch=compute_${number},code=compute_${number})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES gencode)
  list(REMOVE_DUPLICATES names)
  list(JOIN names " " names)
  set(gencode ${gencode} PARENT_SCOPE)
  set(names "${names}" PARENT_SCOPE)
endfunction()

# The user's list, else this machine's GPUs, else what serves every GPU from Turing on.
function(tfgrad_wanted_architectures result)
  set(wanted "$ENV{TORCH_CUDA_ARCH_LIST}")
  if(wanted STREQUAL "")
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
      OUTPUT_VARIABLE found RESULT_VARIABLE failed ERROR_QUIET TIMEOUT 20)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" wanted "${found}")
    list(TRANSFORM wanted APPEND +PTX)
    if(failed OR wanted STREQUAL "")
      set(wanted 7.5 8.0 9.0+PTX)
    endif()
  endif()
  set(${result} "${wanted}" PARENT_SCOPE)
endfunction()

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
  # The driver that runs PyTorch need not run another major release's code.
  file(STRINGS "${TORCH_ROOT}/version.py" torch_facts REGEX "^(cuda|hip)")
  if(torch_facts MATCHES "hip[^=;]*= '")
    give_up("PyTorch is built for ROCm")
  elseif(torch_facts MATCHES "cuda[^=;]*= '(([0-9]+)[0-9.]*)'" AND NOT CMAKE_MATCH_2 EQUAL major)
    give_up("${program} is of CUDA ${version}, but PyTorch is built for CUDA ${CMAKE_MATCH_1}")
  endif()

  tfgrad_wanted_architectures(wanted)
  tfgrad_parse_architectures("${wanted}")
  if(problem)
    give_up("${problem}")
  endif()
  # No fused multiply-adds, so that the functors round as they do on the CPU.
  set(command "${program}" -x cu -std=c++20 -ccbin "${CMAKE_CXX_COMPILER}" ${gencode}
    --expt-relaxed-constexpr -fmad=false -Xcompiler=-fPIC,-fvisibility=hidden
    "-I${PROJECT_SOURCE_DIR}/csrc" -isystem "${TORCH_ROOT}/include" -D${TFGRAD_TORCH_TARGET}
    -D__CUDA_NO_HALF_OPERATORS__ -D__CUDA_NO_HALF_CONVERSIONS__ -D__CUDA_NO_HALF2_OPERATORS__
    -D__CUDA_NO_BFLOAT16_CONVERSIONS__)

  # This finds a host compiler that is too new, missing headers, and unknown architectures.
  set(probe "${PROJECT_BINARY_DIR}/cuda_probe.cu")
  file(WRITE "${probe}" "#include <cuda_pipeline_primitives.h>\n#include <bit>\n"
    "__global__ void probe(const __grid_constant__ int) {}\n")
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
