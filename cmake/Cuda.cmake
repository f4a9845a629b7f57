# Adds the CUDA kernels to libtfgrad.so. It calls nvcc itself: enabling CMake's CUDA language would
# turn a toolkit that does not fit into a fatal error.
include(CudaToolkit)

tfgrad_find_cuda()
if(problem AND TFGRAD_CUDA STREQUAL "auto")
  message(WARNING "Building without CUDA kernels, so CUDA tensors take the portable path: ${problem}")
  return()
elseif(problem)
  message(FATAL_ERROR "TFGRAD_CUDA is 1, but ${problem}")
endif()
message(STATUS "Building CUDA kernels for ${architectures}")

if(TFGRAD_CUDA_STRICT)
  list(APPEND nvcc -Werror=all-warnings -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
endif()
foreach(unit IN LISTS TFGRAD_CUDA_UNITS)
  cmake_path(GET unit STEM name)
  add_custom_command(OUTPUT "${unit}.o"
    COMMAND ${nvcc} ${TFGRAD_OPTIMIZE} -lineinfo "-DTFGRAD_CUDA_ARCHITECTURES=\"${architectures}\""
      -MD -MF "${unit}.d" -c "${unit}" -o "${unit}.o"
    DEPENDS "${unit}" DEPFILE "${unit}.d" COMMENT "Compiling ${name} with nvcc" VERBATIM)
  target_sources(tfgrad PRIVATE "${unit}.o")
endforeach()
target_link_libraries(tfgrad PRIVATE "${cudart}" ${CMAKE_DL_LIBS} rt pthread)
# Our copy of the run time and PyTorch's must not stand in for each other.
target_link_options(tfgrad PRIVATE LINKER:--exclude-libs,libcudart_static.a)
