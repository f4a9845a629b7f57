// The maths of the pointwise ops, for host and device.
//
// A functor for the stored type S computes in Wide<S>. It states `value(x, y)`, and `dx` and `dy`,
// which multiply g by a partial; callers conjugate x and y for those. Each step is rounded to S,
// as it is in TensorFlow, so 16-bit floats overflow where they do there.
#pragma once

#include "core/logarithm.h"
#include "core/numbers.h"

// Every op, as X(name, functor). Each backend registers `name` and `name_backward`.
#define TFGRAD_POINTWISE_OPS(X)               \
  X(div_no_nan, DivNoNan)                     \
  X(mul_no_nan, MulNoNan)                     \
  X(xlogy, Xlogy)                             \
  X(xlogy_unguarded_dx, XlogyUnguardedDx)     \
  X(xlog1py, Xlog1py)                         \
  X(xlog1py_unguarded_dx, Xlog1pyUnguardedDx) \
  X(xdivy, Xdivy)                             \
  X(nextafter, Nextafter)

// Those whose value is PyTorch's own. Each backend registers `name_backward` only.
#define TFGRAD_POINTWISE_GRADIENTS(X) \
  X(maximum, Maximum)                 \
  X(minimum, Minimum)

namespace tfgrad::functors {

template <class T>
TFGRAD_HD T zero_where_zero(T guard, T value) {
#ifndef __CUDA_ARCH__
  // GCC merges several choices on one guard into branches, and may then not vectorise the loop.
  if constexpr (std::is_same_v<T, float>)
    return bit_cast<T>(bit_cast<uint32_t>(value) & -static_cast<uint32_t>(guard != 0));
#endif
  return guard == T(0) ? T(0) : value;
}

// a / b, and 0 where `guard` is 0.
template <class T>
TFGRAD_HD T guarded_quotient(T guard, T a, T b) {
#ifdef __CUDA_ARCH__
  // A zero on either side would send the whole warp through the slow path of division. Without the
  // empty statements, the compiler sees that those quotients are unused, and puts the zeros back.
  if (guard == T(0)) a = b = T(1);
  if constexpr (std::is_same_v<T, float>) asm("" : "+f"(a), "+f"(b));
  if constexpr (std::is_same_v<T, double>) asm("" : "+d"(a), "+d"(b));
#endif
  return zero_where_zero(guard, a / b);
}

template <class S>
struct Pointwise {
  static constexpr bool kTakesComplex = true;
  static constexpr const char* kXName = "x";
  static constexpr const char* kYName = "y";

  static TFGRAD_HD Wide<S> rounded(Wide<S> x) { return round_to<S>(x); }
};

template <class S, class T = Wide<S>>
struct DivNoNan : Pointwise<S> {
  using Pointwise<S>::rounded;
  static TFGRAD_HD T value(T x, T y) { return guarded_quotient(y, x, y); }
  static TFGRAD_HD T dx(T g, T, T y) { return value(g, y); }
  // Two divisions, since y * y can underflow to 0 where y is not 0.
  static TFGRAD_HD T dy(T g, T x, T y) { return g * rounded(value(rounded(value(-x, y)), y)); }
};

template <class S, class T = Wide<S>>
struct MulNoNan : Pointwise<S> {
  static TFGRAD_HD T value(T x, T y) { return zero_where_zero(y, x * y); }
  static TFGRAD_HD T dx(T g, T, T y) { return value(g, y); }
  static TFGRAD_HD T dy(T g, T x, T) { return value(x, g); }
};

template <class S, class T = Wide<S>>
struct Xlogy : Pointwise<S> {
  using Pointwise<S>::rounded;
  static TFGRAD_HD T value(T x, T y) { return zero_where_zero(x, x * rounded(log(y))); }
  static TFGRAD_HD T dx(T g, T x, T y) { return zero_where_zero(x, T(1) * rounded(log(y))) * g; }
  static TFGRAD_HD T dy(T g, T x, T y) { return rounded(guarded_quotient(x, x, y)) * g; }
};

template <class S, class T = Wide<S>>
struct XlogyUnguardedDx : Xlogy<S> {
  static TFGRAD_HD T dx(T g, T, T y) { return round_to<S>(log(y)) * g; }
};

template <class S, class T = Wide<S>>
struct Xlog1py : Pointwise<S> {
  using Pointwise<S>::rounded;
  static TFGRAD_HD T value(T x, T y) { return zero_where_zero(x, x * rounded(log1p(y))); }
  static TFGRAD_HD T dx(T g, T x, T y) { return zero_where_zero(x, T(1) * rounded(log1p(y))) * g; }
  static TFGRAD_HD T dy(T g, T x, T y) { return Xlogy<S>::dy(g, x, rounded(T(1) + y)); }
};

template <class S, class T = Wide<S>>
struct Xlog1pyUnguardedDx : Xlog1py<S> {
  static TFGRAD_HD T dx(T g, T, T y) { return round_to<S>(log1p(y)) * g; }
};

template <class S, class T = Wide<S>>
struct Xdivy : Pointwise<S> {
  using Pointwise<S>::rounded;
  static TFGRAD_HD T value(T x, T y) { return guarded_quotient(x, x, y); }
  static TFGRAD_HD T dx(T g, T x, T y) { return rounded(guarded_quotient(x, T(1), y)) * g; }
  static TFGRAD_HD T dy(T g, T x, T y) { return rounded(value(-x, rounded(y * y))) * g; }
};

template <class S, class T = Wide<S>>
struct Nextafter : Pointwise<S> {
  static constexpr bool kTakesComplex = false;
  static constexpr const char* kXName = "x1";
  static constexpr const char* kYName = "x2";

  // Floats of one sign are ordered as their bits are, so a step is an increment.
  static TFGRAD_HD T value(T x, T y) {
    using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    using Stored = std::conditional_t<kIsNarrowFloat<S>, uint16_t, Bits>;
    constexpr Bits kSign = Bits(1) << (8 * sizeof(S) - 1);
    const Bits bits = bit_cast<Stored>(narrow<S>(x));
    const Bits from_zero = y < 0 ? kSign + 1 : 1;
    const Bits toward_plus = x > 0 ? bits + 1 : bits - 1,
               toward_minus = x > 0 ? bits - 1 : bits + 1;
    const Bits moved = x < y ? toward_plus : toward_minus;
    const T stepped = widen(bit_cast<S>(static_cast<Stored>(x == 0 ? from_zero : moved)));
    const T unmoved = x == y ? y : x + y;  // The sum is NaN.
    return (x < y) | (x > y) ? stepped : unmoved;
  }
  static TFGRAD_HD T dx(T g, T, T) { return g; }
  static TFGRAD_HD T dy(T g, T, T) { return T(0) * g; }
};

template <class S, class T = Wide<S>>
struct Maximum : Pointwise<S> {
  static constexpr bool kTakesComplex = false;
  static TFGRAD_HD T dx(T g, T x, T y) { return x >= y ? g : T(0); }
  static TFGRAD_HD T dy(T g, T x, T y) { return x >= y ? T(0) : g; }
};

template <class S, class T = Wide<S>>
struct Minimum : Maximum<S> {
  static TFGRAD_HD T dx(T g, T x, T y) { return Maximum<S>::dx(g, y, x); }
  static TFGRAD_HD T dy(T g, T x, T y) { return Maximum<S>::dy(g, y, x); }
};

}  // namespace tfgrad::functors
