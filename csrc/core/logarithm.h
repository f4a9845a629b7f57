// log and log1p. The host's are branch-free, so that they vectorise, and within one ulp.
#pragma once

#include "core/numbers.h"

namespace tfgrad {
namespace detail {

// log(x) + tail, where tail is a correction far smaller than 1.
//
// With x = 2^k (1 + f) and s = f / (2 + f), log(1 + f) = 2 atanh(s). Summing its series as a
// correction to f - f²/2 keeps the leading terms exact.
template <class T>
TFGRAD_HD T log_plus(T x, T tail) {
  constexpr bool kSingle = std::is_same_v<T, float>;
  using Bits = std::conditional_t<kSingle, uint32_t, uint64_t>;
  using Limits = std::numeric_limits<T>;
  constexpr int kFractionBits = Limits::digits - 1, kBias = Limits::max_exponent - 1;
  constexpr int kTerms = kSingle ? 4 : 10;
  // ln 2 in two parts, the first so short that its product with k is exact.
  constexpr T kLn2High = kSingle ? 0x1.62e4p-1 : 0x1.62e42feep-1;
  constexpr T kLn2Low = kSingle ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33;
  const Bits one = bit_cast<Bits>(T(1)), root_half = bit_cast<Bits>(T(0.70710678118654752));

  const bool subnormal = x < Limits::min();
  const Bits bits = bit_cast<Bits>(x * (subnormal ? T(0x1p64) : T(1))) + (one - root_half);
  const T k =
      T(static_cast<int32_t>(bits >> kFractionBits)) - (subnormal ? T(kBias + 64) : T(kBias));
  const T f = bit_cast<T>((bits & ((Bits(1) << kFractionBits) - 1)) + root_half) - 1;

  const T s = f / (2 + f), z = s * s, half_square = T(0.5) * f * f;
  T series = T(2) / (2 * kTerms + 1);
#ifndef __CUDACC__
#pragma GCC unroll 16
#endif
  for (int n = kTerms - 1; n > 0; --n) series = series * z + T(2) / (2 * n + 1);
  const T low = s * (half_square + series * z) + (k * kLn2Low + tail);
  const T result = k * kLn2High + (f - (half_square - low));

  const T outside = x == 0 ? -Limits::infinity() : Limits::quiet_NaN();
  const T inside = x == Limits::infinity() ? x : result;
  return x > 0 ? inside : outside;
}

}  // namespace detail

template <class T>
TFGRAD_HD T log(T x) {
#ifdef __CUDA_ARCH__
  return std::log(x);
#else
  return detail::log_plus(x, T(-0.0));
#endif
}

template <class T>
TFGRAD_HD T log1p(T x) {
#ifdef __CUDA_ARCH__
  return std::log1p(x);
#else
  // The tail puts back what rounding 1 + x lost.
  const T u = 1 + x, result = detail::log_plus(u, (x - (u - 1)) / u);
  return x == 0 ? x : result;
#endif
}

template <class R>
TFGRAD_HD Complex<R> log(Complex<R> z) {
  const R big = std::fmax(std::fabs(z.re), std::fabs(z.im));
  const R little = std::fmin(std::fabs(z.re), std::fabs(z.im));
  const R modulus = std::hypot(z.re, z.im), angle = std::atan2(z.im, z.re);
  // Near the unit circle, rounding the modulus would lose most of its logarithm.
  if (modulus > R(0.75) && modulus < R(1.25)) {
    return {std::log1p((big - 1) * (big + 1) + little * little) / 2, angle};
  }
  return {std::log(modulus), angle};
}

template <class R>
TFGRAD_HD Complex<R> log1p(Complex<R> z) {
  if (std::fabs(z.re) < R(0.5) && std::fabs(z.im) < R(0.5)) {
    return {std::log1p(z.re * (2 + z.re) + z.im * z.im) / 2, std::atan2(z.im, 1 + z.re)};
  }
  return log(Complex<R>(1 + z.re, z.im));
}

}  // namespace tfgrad
