// Formulas in three operands, which the op `term` computes in one pass and may sum on the way.
// For host and device. Their portable twins are in tfgrad_torch/_kernels/terms.py.
#pragma once

#include "core/exponential.h"
#include "functors/pointwise.h"

// Every formula, as X(name).
#define TFGRAD_TERMS(X) \
  X(abs_dx)             \
  X(sqrt_dx)            \
  X(rsqrt_dx)           \
  X(reciprocal_dx)      \
  X(square_dx)          \
  X(cube_dx)            \
  X(relu6_dx)           \
  X(kept)               \
  X(product)            \
  X(tie)                \
  X(deviation)          \
  X(square)             \
  X(exponential)        \
  X(logistic_loss)      \
  X(logistic_loss_dx)

namespace tfgrad::functors::terms {

template <class T>
TFGRAD_HD T abs_dx(T g, T x, T) {
  const T zero_or_nan = x == 0 ? T(0) : x, unless_positive = x < 0 ? T(-1) : zero_or_nan;
  return g * (x > 0 ? T(1) : unless_positive);
}

template <class T>
TFGRAD_HD T sqrt_dx(T g, T out, T) {
  return Xdivy<T>::value(T(0.5) * g, out);
}

// g comes in early, since the cube can overflow where the gradient does not.
template <class T>
TFGRAD_HD T rsqrt_dx(T g, T out, T) {
  return MulNoNan<T>::value(T(-0.5) * out * out, MulNoNan<T>::value(out, g));
}

template <class T>
TFGRAD_HD T reciprocal_dx(T g, T out, T) {
  return MulNoNan<T>::value(-out * out, g);
}

template <class T>
TFGRAD_HD T square_dx(T g, T x, T) {
  return x * (g * 2);
}

template <class T>
TFGRAD_HD T cube_dx(T g, T x, T) {
  return (x * x) * (g * 3);
}

template <class T>
TFGRAD_HD T relu6_dx(T g, T x, T) {
  return g * ((x > 0) & (x < 6) ? T(1) : T(0));
}

template <class T>
TFGRAD_HD T kept(T a, T x, T margin) {
  return margin >= 0 ? a * x : T(0);
}

template <class T>
TFGRAD_HD T product(T a, T x, T y) {
  return a * (x * y);
}

template <class T>
TFGRAD_HD T tie(T a, T x, T y) {
  return a * (x == y ? T(1) : T(0));
}

template <class T>
TFGRAD_HD T deviation(T a, T x, T y) {
  return a * (x - y);
}

template <class T>
TFGRAD_HD T square(T, T x, T y) {
  return (x - y) * (x - y);
}

template <class T>
TFGRAD_HD T exponential(T a, T x, T y) {
  return a * tfgrad::exp(x - y);
}

template <class T>
TFGRAD_HD T logistic_loss(T, T logit, T label) {
  // The large terms cancel first, so that a small loss keeps its digits.
  const T large = (logit < 0 ? T(0) : logit) - logit * label;
  return large + tfgrad::log1p(tfgrad::exp(-std::fabs(logit)));
}

// sigmoid(logit) - label, from whichever end keeps the digits.
template <class T>
TFGRAD_HD T logistic_loss_dx(T g, T logit, T label) {
  const T small = tfgrad::exp(-std::fabs(logit)), tail = small / (1 + small);
  return g * (logit < 0 ? tail - label : (1 - label) - tail);
}

}  // namespace tfgrad::functors::terms
