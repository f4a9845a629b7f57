// The number types that tensors store, for host and device. Conversions are branch-free, so that
// loops over them vectorise.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#ifdef __CUDACC__
#define TFGRAD_HD __host__ __device__ __forceinline__
#else
#define TFGRAD_HD inline __attribute__((always_inline))
#endif

namespace tfgrad {

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

// Unlike std::complex it works on the device, and rounds as PyTorch's own operators do.
template <class R>
struct Complex {
  R re, im;

  Complex() = default;
  TFGRAD_HD constexpr Complex(R real, R imaginary = 0) : re(real), im(imaginary) {}

  friend TFGRAD_HD bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
  friend TFGRAD_HD bool operator!=(Complex a, Complex b) { return !(a == b); }
  friend TFGRAD_HD Complex operator-(Complex a) { return {-a.re, -a.im}; }
  friend TFGRAD_HD Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend TFGRAD_HD Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  // Smith's method, which never squares the divisor.
  friend TFGRAD_HD Complex operator/(Complex a, Complex b) {
    if (b.re == 0 && b.im == 0) return {a.re / std::fabs(b.re), a.im / std::fabs(b.im)};
    if (std::fabs(b.re) >= std::fabs(b.im)) {
      const R ratio = b.im / b.re, scale = 1 / (b.re + b.im * ratio);
      return {(a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale};
    }
    const R ratio = b.re / b.im, scale = 1 / (b.im + b.re * ratio);
    return {(a.re * ratio + a.im) * scale, (a.im * ratio - a.re) * scale};
  }
};

template <class T>
inline constexpr bool kIsComplex = false;
template <class R>
inline constexpr bool kIsComplex<Complex<R>> = true;

template <class S>
inline constexpr bool kIsNarrowFloat = std::is_same_v<S, Half> || std::is_same_v<S, BFloat16>;

// The type that a stored type S is computed in.
template <class S>
using Wide = std::conditional_t<
    kIsNarrowFloat<S>, float,
    std::conditional_t<std::is_integral_v<S> && !std::is_same_v<S, uint64_t>, int64_t, S>>;

template <class To, class From>
TFGRAD_HD To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class T>
TFGRAD_HD T conj(T x) {
  if constexpr (kIsComplex<T>) {
    return {x.re, -x.im};
  } else {
    return x;
  }
}

TFGRAD_HD float half_to_float(uint32_t bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<uint16_t>(bits)));
  return value;
#else
  const uint32_t magnitude = bits & 0x7fff;
  const uint32_t rebias = magnitude >= 0x7c00 ? (255 - 31) << 23 : (127 - 15) << 23;
  const uint32_t subnormal = bit_cast<uint32_t>(static_cast<int32_t>(magnitude) * 0x1p-24f);
  return bit_cast<float>((bits & 0x8000) << 16 |
                         (magnitude < 0x400 ? subnormal : (magnitude << 13) + rebias));
#endif
}

TFGRAD_HD uint32_t float_to_half(float value) {
#ifdef __CUDA_ARCH__
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const uint32_t bits = bit_cast<uint32_t>(value), magnitude = bits & 0x7fffffff;
  const uint32_t normal = (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Adding 0.5 leaves multiples of 2^-24, correctly rounded, in the low bits.
  const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(magnitude) + 0.5f) - 0x3f000000;
  uint32_t result = magnitude < (127 - 14) << 23 ? subnormal : normal;
  result = magnitude >= (127 + 16) << 23 ? 0x7c00 : result;
  result = magnitude > 0x7f800000 ? 0x7e00 : result;
  return result | (bits >> 16 & 0x8000);
#endif
}

// The nearest bfloat16, in the high half of the result.
TFGRAD_HD uint32_t float_to_high_bfloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint32_t bits;  // The first operand goes to the high half.
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(value), "f"(0.0f));
  return bits;
#else
  const uint32_t bits = bit_cast<uint32_t>(value);
  return value != value ? 0x7fc00000 : (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
#endif
}

template <class S>
TFGRAD_HD Wide<S> widen(S x) {
  if constexpr (std::is_same_v<S, Half>) {
    return half_to_float(x.bits);
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    return bit_cast<float>(static_cast<uint32_t>(x.bits) << 16);
  } else {
    return x;
  }
}

template <class S>
TFGRAD_HD S narrow(Wide<S> x) {
  if constexpr (std::is_same_v<S, Half>) {
    return {static_cast<uint16_t>(float_to_half(x))};
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    return {static_cast<uint16_t>(float_to_high_bfloat16(x) >> 16)};
  } else {
    return static_cast<S>(x);
  }
}

// widen(narrow<S>(x)), without leaving 32-bit lanes.
template <class S>
TFGRAD_HD Wide<S> round_to(Wide<S> x) {
  if constexpr (std::is_same_v<S, Half>) {
    return half_to_float(float_to_half(x));
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    return bit_cast<float>(float_to_high_bfloat16(x));
  } else {
    return x;
  }
}

template <class S>
TFGRAD_HD Wide<S> largest_finite() {
  if constexpr (kIsNarrowFloat<S>) {
    return widen(S{std::is_same_v<S, Half> ? 0x7bff : 0x7f7f});
  } else {
    return std::numeric_limits<S>::max();
  }
}

template <class S>
TFGRAD_HD Wide<S> lowest_finite() {
  if constexpr (kIsNarrowFloat<S>) {
    return -largest_finite<S>();
  } else {
    return std::numeric_limits<S>::lowest();
  }
}

}  // namespace tfgrad
