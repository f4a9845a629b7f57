// The maths of the segment reductions, for host and device. The loops are written once over these.
//
// Forward: a segment's value starts at `start`, takes in each row by `combine`, and ends with
// `finish`. Backward: if the rule does not read the data, each row gets `finish(g, count)`.
// Otherwise a first pass counts the elements that the rule `marks` (and, if it `kNeedsRest`,
// combines the others into `rest`), and each element then gets `gradient`.
#pragma once

#include "core/numbers.h"

// Every op, as X(name, policy). Each backend registers `name`, and `name_backward` for all but the
// sums, whose backward is `segment_gather`.
#define TFGRAD_SORTED_SEGMENT_OPS(X) \
  X(segment_sum, Sum)                \
  X(segment_mean, Mean)              \
  X(segment_prod, Prod)              \
  X(segment_min, Min)                \
  X(segment_max, Max)

#define TFGRAD_UNSORTED_SEGMENT_OPS(X) \
  X(unsorted_segment_sum, Sum)         \
  X(unsorted_segment_mean, FloatMean)  \
  X(unsorted_segment_sqrt_n, SqrtN)    \
  X(unsorted_segment_prod, Prod)       \
  X(unsorted_segment_min, Min)         \
  X(unsorted_segment_max, Max)

namespace tfgrad::functors {

// A count as wide as T, so that both fill the same vector lanes.
template <class T>
using Count = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

struct Reduction {
  static constexpr bool kTakesComplex = true;
  static constexpr bool kTakesIntegers = true;
  static constexpr bool kNeedsCount = false;
  static constexpr bool kReadsData = false;
  static constexpr bool kNeedsRest = false;
  // Whether regrouping the rows changes no more than the rounding.
  static constexpr bool kRegroups = true;
  // The value of an empty sorted segment.
  static constexpr int kEmpty = 0;

  template <class T>
  static TFGRAD_HD T finish(T value, int64_t) {
    return value;
  }
};

struct Sum : Reduction {
  template <class S>
  static TFGRAD_HD Wide<S> start(bool /*sorted*/) {
    return 0;
  }
  template <class T>
  static TFGRAD_HD T combine(T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));  // Wraps.
    } else {
      return a + b;
    }
  }
};

struct Mean : Sum {
  static constexpr bool kNeedsCount = true;

  template <class T>
  static TFGRAD_HD T finish(T value, int64_t count) {
    count = count > 1 ? count : 1;
    if constexpr (kIsComplex<T>) {
      return {value.re / count, value.im / count};
    } else {
      return value / static_cast<T>(count);
    }
  }
};

struct FloatMean : Mean {
  static constexpr bool kTakesComplex = false;
  static constexpr bool kTakesIntegers = false;
};

struct SqrtN : FloatMean {
  template <class T>
  static TFGRAD_HD T finish(T value, int64_t count) {
    return value / std::sqrt(static_cast<T>(count > 1 ? count : 1));
  }
};

struct Prod : Reduction {
  static constexpr bool kReadsData = true;
  static constexpr bool kNeedsRest = true;
  // [1e30, 1e-30, 1e30, 1e-30] is 1 in order, but inf times 0 in two lanes.
  static constexpr bool kRegroups = false;
  static constexpr int kEmpty = 1;

  template <class S>
  static TFGRAD_HD Wide<S> start(bool /*sorted*/) {
    return 1;
  }
  template <class T>
  static TFGRAD_HD T combine(T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));  // Wraps.
    } else {
      return a * b;
    }
  }

  // A zero leaves its trace in the product, so most segments need no first pass.
  template <class T>
  static TFGRAD_HD bool may_mark(T out) {
    return (out == T(0)) | (out != out);
  }
  template <class T>
  static TFGRAD_HD bool marks(T x, T /*out*/) {
    return x == T(0);
  }
  template <class T>
  static TFGRAD_HD T share(T g, Count<T> zeros) {
    return zeros > 1 ? T(0) : g;
  }
  template <class T>
  static TFGRAD_HD T gradient(T share, T x, T out, T rest) {
    const T others = out / x;
    return share * conj(x == T(0) ? rest : others);
  }
};

template <bool kIsMax>
struct Extreme : Reduction {
  static constexpr bool kTakesComplex = false;
  static constexpr bool kReadsData = true;

  // An unsorted segment starts from a finite value, which takes part in the result.
  template <class S>
  static TFGRAD_HD Wide<S> start(bool sorted) {
    using Limits = std::numeric_limits<Wide<S>>;
    if constexpr (Limits::has_infinity) {
      if (sorted) return kIsMax ? -Limits::infinity() : Limits::infinity();
    }
    return kIsMax ? lowest_finite<S>() : largest_finite<S>();
  }
  // NaN wins from either side.
  template <class T>
  static TFGRAD_HD T combine(T a, T b) {
    const T better = (kIsMax ? b > a : b < a) ? b : a;
    return b != b ? b : better;
  }

  template <class T>
  static TFGRAD_HD bool may_mark(T /*out*/) {
    return true;
  }
  template <class T>
  static TFGRAD_HD bool marks(T x, T out) {
    return x == out;
  }
  template <class T>
  static TFGRAD_HD T share(T g, Count<T> ties) {
    return g / static_cast<T>(ties);
  }
  template <class T>
  static TFGRAD_HD T gradient(T share, T x, T out, T /*rest*/) {
    return x == out ? share : T(0);
  }
};

using Min = Extreme<false>;
using Max = Extreme<true>;

template <class Policy>
inline constexpr bool kHasBackward = Policy::kNeedsCount || Policy::kReadsData;

}  // namespace tfgrad::functors
