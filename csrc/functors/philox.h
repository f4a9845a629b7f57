// Philox 4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"), and the way in
// which TensorFlow makes floats of its words. For host and device.
#pragma once

#include "core/numbers.h"

namespace tfgrad::functors {

struct Words {
  uint32_t a, b, c, d;
};

// A key, and a counter of 128 bits.
struct Philox {
  uint64_t key, low, high;

  TFGRAD_HD Words operator()(uint64_t offset) const {
    const uint64_t at = low + offset, top = high + (at < low);
    Words x{uint32_t(at), uint32_t(at >> 32), uint32_t(top), uint32_t(top >> 32)};
    uint32_t k0 = uint32_t(key), k1 = uint32_t(key >> 32);
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
    for (int round = 0; round < 10; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
      const uint64_t p = uint64_t{x.a} * 0xD2511F53, q = uint64_t{x.c} * 0xCD9E8D57;
      x = {uint32_t(q >> 32) ^ x.b ^ k0, uint32_t(q), uint32_t(p >> 32) ^ x.d ^ k1, uint32_t(p)};
    }
    return x;
  }
};

// How many numbers of type S a block gives.
template <class S>
inline constexpr int kPerBlock = sizeof(S) == 8 ? 2 : 4;

// Writes a block's numbers: the words themselves, or floats in [0, 1) from their low bits.
template <class S>
TFGRAD_HD void write_block(Words x, S* out) {
  if constexpr (std::is_same_v<S, double>) {
    const auto uniform = [](uint64_t high, uint32_t low) {
      return bit_cast<double>(uint64_t{1023} << 52 | (high & 0xfffff) << 32 | low) - 1;
    };
    out[0] = uniform(x.a, x.b), out[1] = uniform(x.c, x.d);
  } else {
    const auto number = [](uint32_t word) -> S {
      if constexpr (std::is_integral_v<S>) {
        return static_cast<S>(word);
      } else {
        constexpr int kBits = std::is_same_v<S, float> ? 23 : std::is_same_v<S, Half> ? 10 : 7;
        return narrow<S>(bit_cast<float>(0x3f800000 | (word << (32 - kBits)) >> 9) - 1);
      }
    };
    out[0] = number(x.a), out[1] = number(x.b), out[2] = number(x.c), out[3] = number(x.d);
  }
}

}  // namespace tfgrad::functors
