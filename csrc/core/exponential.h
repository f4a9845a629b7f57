// exp. The host's is branch-free, so that it vectorises, and within one ulp.
#pragma once

#include "core/numbers.h"

namespace tfgrad {

// With x = k ln 2 + r, exp(x) = 2^k exp(r), and r is small enough for a short Taylor series.
template <class T>
TFGRAD_HD T exp(T x) {
#ifdef __CUDA_ARCH__
  return std::exp(x);
#else
  constexpr bool kSingle = std::is_same_v<T, float>;
  using Bits = std::conditional_t<kSingle, uint32_t, uint64_t>;
  using Limits = std::numeric_limits<T>;
  constexpr int kFractionBits = Limits::digits - 1, kBias = Limits::max_exponent - 1;
  constexpr int kTerms = kSingle ? 7 : 13;
  constexpr T kLn2High = kSingle ? 0x1.62e4p-1 : 0x1.62e42feep-1;
  constexpr T kLn2Low = kSingle ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33;
  constexpr T kLowest = kSingle ? -104 : -746, kHighest = kSingle ? 89 : 710;
  // Adding this rounds to a whole number, which is then in the low bits.
  constexpr T kRounder = kSingle ? 0x1.8p23 : 0x1.8p52;

  // A masked logit gives 0 without passing through the subnormals, which are slow.
  const Bits kept = -static_cast<Bits>(!(x < kLowest));
  const T safe = bit_cast<T>(bit_cast<Bits>(x > kHighest ? kHighest : x) & kept);
  const T rounded = safe * T(1.4426950408889634) + kRounder, k = rounded - kRounder;
  const T r = (safe - k * kLn2High) - k * kLn2Low;
  // The terms from r² on, as two series in r², so that the chain of steps is half as long.
  double factorial = kSingle ? 5040. : 6227020800.;
  const T square = r * r;
  T odd = T(1 / factorial), even = T(1 / (factorial /= kTerms));
#ifndef __CUDACC__
#pragma GCC unroll 16
#endif
  for (int n = kTerms - 1; n > 2; n -= 2) {
    odd = odd * square + T(1 / (factorial /= n));
    even = even * square + T(1 / (factorial /= n - 1));
  }

  // 2^k in two factors, since it may be out of range where the result is not.
  const Bits twice_biased = bit_cast<Bits>(rounded) - bit_cast<Bits>(kRounder) + 2 * kBias;
  const Bits first = twice_biased / 2, second = twice_biased - first;
  return (1 + (r + square * (even + r * odd))) * bit_cast<T>(first << kFractionBits) *
         bit_cast<T>(second << kFractionBits & kept);
#endif
}

}  // namespace tfgrad
