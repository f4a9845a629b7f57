#include <dlfcn.h>

#include "cuda/stream.cuh"

namespace tfgrad::cuda {

void Stream::check(cudaError_t status) const {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  const bool wrong_build = status == cudaErrorNoKernelImageForDevice ||
                           status == cudaErrorInsufficientDriver ||
                           status == cudaErrorUnsupportedPtxVersion;
  fail<RuntimeError>(op_, "CUDA error: ", cudaGetErrorString(status),
                     wrong_build ? ". Reinstall tfgrad_torch on this machine, or with "
                                   "TFGRAD_CUDA=0 to use the portable kernels."
                                 : "");
}

unsigned Stream::checked_grid(int64_t blocks) const {
  if (blocks > INT32_MAX) {
    fail<RuntimeError>(op_, "the input needs ", blocks, " blocks, more than a CUDA grid holds");
  }
  return blocks;
}

void Stream::read_bytes(void* to, const void* from, int64_t bytes) const {
  if (is_capturing()) {
    fail<RuntimeError>(op_,
                       "the output's size depends on the ids, so a CUDA graph cannot capture "
                       "this call; pass size or num_segments, if the op takes one");
  }
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, handle_));
  check(cudaStreamSynchronize(handle_));
}

bool Stream::is_capturing() const {
  cudaStreamCaptureStatus status;
  check(cudaStreamIsCapturing(handle_, &status));
  return status != cudaStreamCaptureStatusNone;
}

int64_t Stream::multiprocessors() const {
  int count;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, beside_.get_device_index()));
  return count;
}

// The stable ABI does not tell, so this looks for at::globalContext().deterministicAlgorithms() at
// run time. A PyTorch that has renamed either gets the deterministic kernels.
bool must_be_deterministic() {
  static void* const torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (torch == nullptr) return true;
  static const auto context =
      reinterpret_cast<void* (*)()>(dlsym(torch, "_ZN2at13globalContextEv"));
  static const auto flag = reinterpret_cast<bool (*)(const void*)>(
      dlsym(torch, "_ZNK2at7Context23deterministicAlgorithmsEv"));
  return context == nullptr || flag == nullptr || flag(context());
}

}  // namespace tfgrad::cuda

// For show_config().
extern "C" __attribute__((visibility("default"))) const char* tfgrad_cuda_architectures() {
  return TFGRAD_CUDA_ARCHITECTURES;
}
