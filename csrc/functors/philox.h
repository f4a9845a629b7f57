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
  // As constants, GCC would turn their vector products into slower shifts and sums.
  uint32_t a_multiplier = 0xD2511F53, c_multiplier = 0xCD9E8D57;

  TFGRAD_HD Words operator()(uint64_t offset) const {
    const uint64_t at = low + offset, top = high + (at < low);
    // Each word is the low half of 64 bits, so that no vector has to be widened for a product.
    constexpr uint64_t kWord = 0xFFFFFFFF;
    uint64_t a = at, b = at >> 32, c = top, d = top >> 32, k0 = key, k1 = key >> 32;
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
    for (int round = 0; round < 10; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
      const uint64_t p = (a & kWord) * a_multiplier, q = (c & kWord) * c_multiplier;
      a = (q >> 32) ^ b ^ k0, b = q, c = (p >> 32) ^ d ^ k1, d = p;
    }
    return {uint32_t(a), uint32_t(b), uint32_t(c), uint32_t(d)};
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
