#include "runtime.h"

#include <cstring>
#include <mutex>

// What tests read and set; tests/cuda/emulator.py has the same fields.
struct Controls {
  int64_t launches;  // Kernels and memsets.
  int64_t waits;
  int64_t largest_grid;
  int64_t capturing;
  int64_t backwards;
  int64_t failing_launch;  // The value of `launches` at which one fails.
};

extern "C" {
__attribute__((visibility("default"))) Controls tfgrad_emulator_controls;
}

namespace {

Controls& controls = tfgrad_emulator_controls;

cudaError_t count_launch() {
  return ++controls.launches == controls.failing_launch ? cudaErrorNoKernelImageForDevice
                                                        : cudaSuccess;
}

}  // namespace

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorNoKernelImageForDevice ? "no kernel image" : "invalid configuration";
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t) {
  std::memset(to, value, bytes);
  return count_launch();
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t) {
  ++controls.waits;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = controls.capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

// So few that small inputs take the paths which fill a large device.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
  *value = 3;
  return cudaSuccess;
}

cudaError_t shim::launch(unsigned blocks, size_t shared_bytes, const void* kernel, Body body) {
  static std::mutex one_grid_at_a_time;
  const std::lock_guard lock(one_grid_at_a_time);
  if (blocks == 0 || shared_bytes > 48 << 10) return cudaErrorInvalidConfiguration;
  if (const cudaError_t error = count_launch()) return error;
  if (blocks > controls.largest_grid) controls.largest_grid = blocks;
  run_grid(blocks, shared_bytes, kernel, body, controls.backwards);
  return cudaSuccess;
}
