// Stands in for the one call of CUB that the kernels make. It keeps CUB's promises and no others.
#pragma once

#include <algorithm>
#include <cstring>

#include "runtime.h"

namespace cub {

template <class T>
struct DoubleBuffer {
  DoubleBuffer(T* current, T* alternate) : d_buffers{current, alternate} {}
  T* Current() { return d_buffers[selector]; }
  T* Alternate() { return d_buffers[selector ^ 1]; }

  T* d_buffers[2];
  int selector = 0;
};

struct DeviceRadixSort {
  static cudaError_t SortKeys(void* memory, size_t& bytes, DoubleBuffer<uint64_t>& keys,
                              int64_t count, int begin_bit, int end_bit, cudaStream_t stream) {
    const size_t needed = 1 + count / 8;
    if (memory == nullptr) return bytes = needed, cudaSuccess;
    if (bytes < needed || begin_bit < 0 || begin_bit >= end_bit || end_bit > 64) {
      return cudaErrorInvalidConfiguration;
    }
    const auto bits = [=](uint64_t key) {
      return key << (64 - end_bit) >> (64 - end_bit + begin_bit);
    };
    std::stable_sort(keys.Current(), keys.Current() + count,
                     [&](uint64_t a, uint64_t b) { return bits(a) < bits(b); });
    // Either buffer may end up with the keys, since each pass moves them to the other.
    if ((end_bit - begin_bit + 7) / 8 % 2 == 1) {
      std::copy_n(keys.Current(), count, keys.Alternate());
      keys.selector ^= 1;
    }
    std::memset(keys.Alternate(), 0xa5, count * sizeof(uint64_t));
    return cudaMemsetAsync(memory, 0xa5, needed, stream);  // It counts as one launch.
  }
};

}  // namespace cub
