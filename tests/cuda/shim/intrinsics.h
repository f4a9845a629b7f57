// The device functions that the kernels use. They are inline, so that sanitizers see their
// accesses.
#pragma once

#include <atomic>
#include <cmath>
#include <cstring>
#include <iterator>

#include "scheduler.h"

#define threadIdx shim::thread_index
#define blockIdx shim::block_index

inline void __syncthreads(int line = __builtin_LINE()) {
  shim::meet(shim::Meeting::kBlockBarrier, false, line);
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return shim::meet(shim::Meeting::kBlockBarrier, vote, line);
}

inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }

namespace shim {

// Fibers take turns, so nothing comes between the load and the store.
template <class T, class Change>
T update(T* place, const Change& change) {
  const std::atomic_ref<T> atomic(*place);
  const T old = atomic.load(std::memory_order_relaxed);
  atomic.store(change(old), std::memory_order_relaxed);
  return old;
}

inline float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? 0 * x : x; }

}  // namespace shim

template <class T>
T atomicAdd(T* place, T value) {
  return shim::update(place, [=](T old) { return old + value; });
}
// As in a GPU's global memory, subnormal terms and sums become zero.
inline float atomicAdd(float* place, float value) {
  using shim::flushed;
  return shim::update(place, [=](float old) { return flushed(flushed(old) + flushed(value)); });
}
template <class T>
T atomicMax(T* place, T value) {
  return shim::update(place, [=](T old) { return old < value ? value : old; });
}
inline unsigned atomicOr(unsigned* place, unsigned bits) {
  return shim::update(place, [=](unsigned old) { return old | bits; });
}
template <class T>
T atomicCAS(T* place, T expected, T value) {
  return shim::update(place, [=](T old) { return old == expected ? value : old; });
}

inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes) {
  if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % bytes != 0) {
    shim::die("an asynchronous copy is misaligned");
  }
  shim::PendingCopies& pending = shim::pending_copies();
  if (pending.count == std::ssize(pending.copies)) shim::die("too many copies are pending");
  shim::PendingCopy& copy = pending.copies[pending.count++];
  copy.to = to, copy.bytes = bytes;
  std::memcpy(copy.value, from, bytes);
}
inline void __pipeline_commit() {}
inline void __pipeline_wait_prior(size_t) {
  for (shim::PendingCopies& pending = shim::pending_copies(); pending.count > 0;) {
    const shim::PendingCopy& copy = pending.copies[--pending.count];
    std::memcpy(copy.to, copy.value, copy.bytes);
  }
}
