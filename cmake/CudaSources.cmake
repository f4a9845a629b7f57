# Sets TFGRAD_CUDA_UNITS to two files that include every CUDA source between them. Parsing PyTorch's
# headers costs more than most sources do, and two units of about equal cost keep two cores busy.
function(tfgrad_cuda_unit name)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"cuda/\\1.cu\"\n")
  string(JOIN "" text ${ARGN})
  set(unit "${PROJECT_BINARY_DIR}/cuda_${name}.cpp")
  file(CONFIGURE OUTPUT "${unit}" CONTENT "${text}")
  set(TFGRAD_CUDA_UNITS ${TFGRAD_CUDA_UNITS} "${unit}" PARENT_SCOPE)
endfunction()

tfgrad_cuda_unit(moves gather partition parts pointwise pointwise_loop sort stitch stream update upload)
tfgrad_cuda_unit(segments lines philox reduce_runs segment spread sum_rows walk)
