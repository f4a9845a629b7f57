// All that needs a real GPU or a CUDA build of PyTorch. The tests replace this one header with a
// host shim, and compile every other file here unchanged.
#pragma once

#include <cuda_pipeline_primitives.h>
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <torch/csrc/stable/accelerator.h>

#include "core/tensor.h"

#define TFGRAD_CUDA_LIBRARY(library) STABLE_TORCH_LIBRARY_IMPL(tfgrad, CUDA, library)
#define TFGRAD_DEVICE __device__ __forceinline__
#define TFGRAD_UNROLL _Pragma("unroll")
#define TFGRAD_NO_UNROLL _Pragma("unroll 1")

namespace tfgrad::cuda::platform {

using DeviceGuard = torch::stable::accelerator::DeviceGuard;

inline constexpr bool kPinsHostMemory = true;

// Naming this function outright would stop the library from loading under a CPU-only PyTorch.
inline cudaStream_t current_stream(int32_t device) {
  using Function = AOTITorchError (*)(int32_t, void**);
  static const auto function = [] {
    void* library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    return reinterpret_cast<Function>(
        dlsym(library != nullptr ? library : RTLD_DEFAULT, "aoti_torch_get_current_cuda_stream"));
  }();
  void* stream = nullptr;
  if (function == nullptr || function(device, &stream) != 0) {
    throw std::runtime_error(
        "tfgrad_torch: this PyTorch gives no CUDA stream. Reinstall tfgrad_torch with "
        "TFGRAD_CUDA=0 to use the portable kernels.");
  }
  return static_cast<cudaStream_t>(stream);
}

// How many blocks must fit on a multiprocessor, if a kernel says. With 0 the compiler chooses.
template <class Kernel, class = void>
inline constexpr int kResidentBlocks = 0;
template <class Kernel>
inline constexpr int kResidentBlocks<Kernel, std::void_t<decltype(Kernel::kResidentBlocks)>> =
    Kernel::kResidentBlocks;

#if __CUDA_ARCH__ >= 800
inline constexpr int kMostResidentThreads = 1536;
#else
inline constexpr int kMostResidentThreads = 1024;
#endif

template <int kThreads, class Kernel>
__global__ void __launch_bounds__(kThreads, std::min(kResidentBlocks<Kernel>,
                                                     kMostResidentThreads / kThreads))
    run(const __grid_constant__ Kernel kernel) {
  if constexpr (std::is_invocable_v<Kernel>) {
    kernel();
  } else {
    __shared__ typename Kernel::Shared shared;
    kernel(shared);
  }
}

template <int kThreads, class Kernel>
cudaError_t start(unsigned blocks, cudaStream_t stream, const Kernel& kernel) {
  run<kThreads><<<blocks, kThreads, 0, stream>>>(kernel);
  return cudaGetLastError();
}

// Left to itself, the compiler splits some of these stores in two.
TFGRAD_DEVICE void store_16_bytes(void* to, uint64_t low, uint64_t high) {
  __stwb(static_cast<ulonglong2*>(to), make_ulonglong2(low, high));
}

// For data that passes once, and should not push a table out of the L2 cache.
template <class Word>
TFGRAD_DEVICE Word load_streaming(const Word* from) {
  return __ldcs(from);
}
template <class Word>
TFGRAD_DEVICE void store_streaming(Word* to, Word value) {
  if constexpr (sizeof(Word) == 16) {
    __stcs(reinterpret_cast<ulonglong2*>(to), make_ulonglong2(value.low, value.high));
  } else {
    __stcs(to, value);
  }
}

// Keeps the compiler from taking a loaded word apart any earlier than here, which would make the
// thread wait for that load before it starts the next.
TFGRAD_DEVICE void keep_whole(uint64_t& word) { asm volatile("" : "+l"(word)); }

// For words that other threads may be changing.
template <class T>
TFGRAD_DEVICE T load_relaxed(const T* from) {
  return *static_cast<const volatile T*>(from);
}
template <class T>
TFGRAD_DEVICE void store_relaxed(T* to, T value) {
  *static_cast<volatile T*>(to) = value;
}

}  // namespace tfgrad::cuda::platform
