// Stands in for csrc/cuda/platform.cuh, so that a C++ compiler builds the CUDA kernels and their
// launch logic for CPU tensors, under the namespace `tfgrad_emulated`.
#pragma once

#include "core/tensor.h"
#include "intrinsics.h"
#include "runtime.h"

#define TFGRAD_CUDA_LIBRARY(library) STABLE_TORCH_LIBRARY_IMPL(tfgrad_emulated, CPU, library)
#define TFGRAD_DEVICE inline
#define TFGRAD_UNROLL
#define TFGRAD_NO_UNROLL

namespace tfgrad::cuda::platform {

struct DeviceGuard {
  explicit DeviceGuard(int32_t) {}
};

inline constexpr bool kPinsHostMemory = false;

inline cudaStream_t current_stream(int32_t) { return nullptr; }

template <int kThreads, class Kernel>
cudaError_t start(unsigned blocks, cudaStream_t, const Kernel& kernel) {
  static_assert(kThreads == shim::kBlockThreads);
  static_assert(std::is_trivially_copyable_v<Kernel>, "arguments reach a GPU as bytes");
  if constexpr (std::is_invocable_v<Kernel>) {
    return shim::launch(blocks, 0, &kernel,
                        [](const void* self, void*) { (*static_cast<const Kernel*>(self))(); });
  } else {
    using Shared = typename Kernel::Shared;
    return shim::launch(blocks, sizeof(Shared), &kernel, [](const void* self, void* shared) {
      (*static_cast<const Kernel*>(self))(*static_cast<Shared*>(shared));
    });
  }
}

inline void store_16_bytes(void* to, uint64_t low, uint64_t high) {
  struct alignas(16) Aligned {
    uint64_t low, high;
  };
  *static_cast<Aligned*>(to) = {low, high};
}

template <class Word>
Word load_streaming(const Word* from) {
  return *from;
}
template <class Word>
void store_streaming(Word* to, Word value) {
  *to = value;
}

inline void keep_whole(uint64_t&) {}

template <class T>
T load_relaxed(const T* from) {
  return __atomic_load_n(from, __ATOMIC_RELAXED);
}
template <class T>
void store_relaxed(T* to, T value) {
  __atomic_store_n(to, value, __ATOMIC_RELAXED);
}

}  // namespace tfgrad::cuda::platform
