// Combining values into a table from many threads at once.
#pragma once

#include "cuda/stream.cuh"
#include "functors/reductions.h"

namespace tfgrad::cuda {

// The unsigned type of V's size that CUDA's atomics take.
template <class V>
using AtomicBits = std::conditional_t<sizeof(V) == 4, unsigned, unsigned long long>;

template <class Policy, class V>
TFGRAD_DEVICE void atomic_combine(V* place, V value) {
  constexpr bool kAdds = std::is_same_v<Policy, functors::Sum>;
  using Bits = AtomicBits<V>;
  Bits* const bits = reinterpret_cast<Bits*>(place);
  if constexpr (std::is_integral_v<V>) {
    static_assert(kAdds);
    atomicAdd(bits, static_cast<Bits>(value));
  } else if constexpr (kAdds && std::is_same_v<V, double>) {
    atomicAdd(place, value);
  } else {
    if constexpr (kAdds) {
      // The float32 instruction flushes subnormals, which changes no sum with a term this large.
      if (std::fabs(value) >= 0x1p-100f) return void(atomicAdd(place, value));
    }
    for (Bits seen = platform::load_relaxed(bits);;) {
      const Bits wanted = bit_cast<Bits>(Policy::combine(bit_cast<V>(seen), value));
      const Bits found = wanted == seen ? seen : atomicCAS(bits, seen, wanted);
      if (found == seen) return;
      seen = found;
    }
  }
}

// A block's cache in front of a table. The first slot to use a line keeps it, and other slots go
// straight to the table. A crowded slot is nearly always first, and then costs the table one atomic
// for each block. Every thread of the block must call `clear` and `flush`.
template <class Policy, class V>
struct BlockCache {
  static constexpr int kLines = 1024;

  unsigned long long owners[kLines];  // A slot plus one.
  V values[kLines];

  TFGRAD_DEVICE void clear(V start) {
    for (int line = threadIdx.x; line < kLines; line += kThreads) {
      owners[line] = 0;
      values[line] = start;
    }
    __syncthreads();
  }

  template <class Stored>
  TFGRAD_DEVICE void add(Stored* table, int64_t slot, V value) {
    const int line = (slot ^ slot >> 10) & (kLines - 1);
    const unsigned long long me = slot + 1;
    unsigned long long owner = platform::load_relaxed(owners + line);
    if (owner == 0) owner = atomicCAS(owners + line, 0ull, me);
    if (owner == 0 || owner == me) {
      atomic_combine<Policy>(values + line, value);
    } else {
      atomic_combine<Policy, Stored>(table + slot, value);
    }
  }

  template <class Stored>
  TFGRAD_DEVICE void flush(Stored* table) {
    __syncthreads();
    for (int line = threadIdx.x; line < kLines; line += kThreads) {
      if (owners[line] != 0)
        atomic_combine<Policy, Stored>(table + (owners[line] - 1), values[line]);
    }
  }
};

}  // namespace tfgrad::cuda
