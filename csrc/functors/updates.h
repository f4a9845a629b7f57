// The optimizers' update rules for one element, for host and device.
//
// Each has a twin of the same name in tfgrad_torch/optimizers, with the same numbers in the same
// order. `s` holds the element's slots.
#pragma once

#include "core/numbers.h"

namespace tfgrad::functors {

inline constexpr int kMostSlots = 3;

template <class T, int kSlots>
struct Descent {
  T gain, rate, momentum, nesterov;

  TFGRAD_HD void operator()(T& w, T g, T* s) const {
    T step = g * gain;
    if constexpr (kSlots == 1) {
      s[0] = s[0] * momentum + step;
      const T ahead = s[0] * momentum + step;
      step = nesterov != 0 ? ahead : s[0];
    }
    w += step * rate;
  }
};

template <class T, int kSlots>
struct AdamRule {
  T rate, m_gain, v_gain, epsilon;

  TFGRAD_HD void operator()(T& w, T g, T* s) const {
    s[0] += (g - s[0]) * m_gain;
    s[1] += (g * g - s[1]) * v_gain;
    if constexpr (kSlots == 3) s[2] = (s[2] >= s[1]) | (s[2] != s[2]) ? s[2] : s[1];
    w -= s[0] * rate / (std::sqrt(s[kSlots - 1]) + epsilon);
  }
};

template <class T, int kSlots>
struct AdamaxRule {
  T rate, m_gain, beta_2, epsilon;

  TFGRAD_HD void operator()(T& w, T g, T* s) const {
    s[0] += (g - s[0]) * m_gain;
    const T old = s[1] * beta_2, size = std::fabs(g);
    s[1] = (old >= size) | (old != old) ? old : size;
    w -= s[0] * rate / (s[1] + epsilon);
  }
};

template <class T, int kSlots>
struct NadamRule {
  T m_rate, g_rate, m_gain, v_gain, v_scale, epsilon;

  TFGRAD_HD void operator()(T& w, T g, T* s) const {
    s[0] += (g - s[0]) * m_gain;
    s[1] += (g * g - s[1]) * v_gain;
    w -= (s[0] * m_rate + g * g_rate) / (std::sqrt(s[1] * v_scale) + epsilon);
  }
};

template <class T, int kSlots, bool kCentered>
struct RMSpropRule {
  T rate, rho, gain, momentum, centered, inner_epsilon, outer_epsilon;

  TFGRAD_HD void operator()(T& w, T g, T* s) const {
    T spread = s[0] = s[0] * rho + g * g * gain;
    if constexpr (kCentered) {
      s[1] = s[1] * rho + g * gain;
      spread -= s[1] * s[1];
    }
    T step = g * rate / (std::sqrt(spread + inner_epsilon) + outer_epsilon);
    if constexpr (kSlots == 2 + kCentered) step = s[kSlots - 1] = s[kSlots - 1] * momentum + step;
    w -= step;
  }
};
template <class T, int kSlots>
using PlainRMSprop = RMSpropRule<T, kSlots, false>;
template <class T, int kSlots>
using CenteredRMSprop = RMSpropRule<T, kSlots, true>;

template <class T, int kSlots>
struct AdagradRule {
  T rate, inner_epsilon, outer_epsilon;

  TFGRAD_HD void operator()(T& w, T g, T* s) const {
    s[0] += g * g;
    w -= g * rate / (std::sqrt(s[0] + inner_epsilon) + outer_epsilon);
  }
};

template <class T, int kSlots>
struct AdadeltaRule {
  T rate, rho, gain, epsilon;

  TFGRAD_HD void operator()(T& w, T g, T* s) const {
    s[0] = s[0] * rho + g * g * gain;
    const T ratio = (s[1] + epsilon) / (s[0] + epsilon);
    s[1] = s[1] * rho + ratio * (g * g) * gain;
    w -= std::sqrt(ratio) * g * rate;
  }
};

template <class T, int kSlots, bool kIsRoot>
struct FtrlRule {
  T rate, power, l1, l2, shrinkage, guards;

  TFGRAD_HD T raised(T x) const { return kIsRoot ? std::sqrt(x) : std::pow(x, power); }
  TFGRAD_HD void operator()(T& w, T g, T* s) const {
    const T before = raised(s[0]), after = raised(s[0] += g * g);
    s[1] += g + 2 * shrinkage * w - (after - before) / rate * w;
    const T excess = (s[1] > l1 ? l1 : s[1] < -l1 ? -l1 : s[1]) - s[1];
    const T quotient = excess / (after / rate + 2 * l2);
    w = (guards != 0) & (excess == 0) ? 0 : quotient;
  }
};
template <class T, int kSlots>
using RootFtrl = FtrlRule<T, kSlots, true>;
template <class T, int kSlots>
using AnyFtrl = FtrlRule<T, kSlots, false>;

// Every kernel, as X(rule, slots, functor, when). `n` is the rule's numbers; the first match
// serves.
#define TFGRAD_UPDATE_RULES(X)                    \
  X("Descent", 0, Descent, true)                  \
  X("Descent", 1, Descent, true)                  \
  X("AdamRule", 2, AdamRule, true)                \
  X("AdamRule", 3, AdamRule, true)                \
  X("AdamaxRule", 2, AdamaxRule, true)            \
  X("NadamRule", 2, NadamRule, true)              \
  X("RMSpropRule", 1, PlainRMSprop, n[4] == 0)    \
  X("RMSpropRule", 2, PlainRMSprop, n[4] == 0)    \
  X("RMSpropRule", 2, CenteredRMSprop, true)      \
  X("RMSpropRule", 3, CenteredRMSprop, n[4] != 0) \
  X("AdagradRule", 1, AdagradRule, true)          \
  X("AdadeltaRule", 2, AdadeltaRule, true)        \
  X("FtrlRule", 2, RootFtrl, n[1] == 0.5)         \
  X("FtrlRule", 2, AnyFtrl, true)

// One weight tensor with its slots, which are laid out alike, and `count` elements of gradient.
// With `ids`, those are rows of `width` for the distinct rows of the table that the ids name.
template <class T>
struct Weights {
  T* w;
  const T* g;
  T* slots[kMostSlots];
  int64_t count;
  const int64_t* ids;
  int64_t width, rows;
  // Whether `g` is one number, which serves for every element.
  bool is_uniform;
};

// Weight decay comes first, as in Keras.
template <int kSlots, class T, class Rule>
TFGRAD_HD void update_element(const Rule& rule, T decay, const Weights<T>& at, int64_t i, T g) {
  T w = at.w[i], s[kMostSlots];
  if constexpr (kSlots > 0) s[0] = at.slots[0][i];
  if constexpr (kSlots > 1) s[1] = at.slots[1][i];
  if constexpr (kSlots > 2) s[2] = at.slots[2][i];
  const T decayed = w - w * decay;
  w = decay != 0 ? decayed : w;
  rule(w, g, s);
  if constexpr (kSlots > 0) at.slots[0][i] = s[0];
  if constexpr (kSlots > 1) at.slots[1][i] = s[1];
  if constexpr (kSlots > 2) at.slots[2][i] = s[2];
  at.w[i] = w;
}

}  // namespace tfgrad::functors
