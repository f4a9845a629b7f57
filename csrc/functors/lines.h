// What the kernels along one axis do with each element, for host and device.
#pragma once

#include "core/exponential.h"
#include "core/logarithm.h"

namespace tfgrad::functors {

// A running sum or product. The total is a double, so float32 results are rounded only once.
template <bool kMultiplies>
struct Scan {
  static constexpr double kIdentity = kMultiplies;

  // Takes x into the total, and returns the result at x's place.
  template <class T>
  static TFGRAD_HD T step(double& total, T x, bool exclusive) {
    const double before = total;
    total = kMultiplies ? before * x : before + x;
    return static_cast<T>(exclusive ? before : total);
  }
};

// An element of a row, in the order of `top_k`: NaN, then the largest, and the lowest place first.
template <class T>
struct Ranked {
  T value;
  int64_t place;

  static TFGRAD_HD bool exceeds(T a, T b) { return !(a <= b) & (b == b); }
  TFGRAD_HD bool precedes(const Ranked& other) const {
    return exceeds(value, other.value) || (!exceeds(other.value, value) && place < other.place);
  }
};

// The softmax cross-entropy of each row, and its slope, which is the softmax less the labels.
template <class T>
struct SoftmaxLoss {
  const T* logits;
  // One of these is null. A class that is out of range gives NaN.
  const T* labels;
  const int64_t* classes;
  T *losses, *slopes;

  // The team shares out the places [0, length) among its members, in the same way each time.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class Team>
  TFGRAD_HD void operator()(const Team& team, int64_t row, int64_t length) const {
    const T* const x = logits + row * length;
    T* const slope = slopes + row * length;
    const auto larger = [](T a, T b) { return a > b ? a : b; };
    const auto plus = [](T a, T b) { return a + b; };
    const T shift = team.reduce(length, T(-INFINITY), larger, [=](int64_t i) { return x[i]; });
    team.each(length, [=](int64_t i) { slope[i] = tfgrad::exp(x[i] - shift); });
    const T sum = team.reduce(length, T(0), plus, [=](int64_t i) { return slope[i]; });
    const T log_sum = tfgrad::log(sum), share = 1 / sum;
    if (labels != nullptr) {
      const T* const label = labels + row * length;
      const T loss = team.reduce(length, T(0), plus,
                                 [=](int64_t i) { return label[i] * (log_sum - (x[i] - shift)); });
      team.each(length, [=](int64_t i) { slope[i] = slope[i] * share - label[i]; });
      if (length > 0 && team.has(0)) losses[row] = loss;
    } else if (length > 0) {
      const bool is_valid = static_cast<uint64_t>(classes[row]) < static_cast<uint64_t>(length);
      const int64_t place = is_valid ? classes[row] : 0;
      team.each(length, [=, by = is_valid ? share : T(NAN)](int64_t i) { slope[i] *= by; });
      if (!team.has(place)) return;
      slope[place] -= 1;
      losses[row] = is_valid ? log_sum - (x[place] - shift) : T(NAN);
    }
  }
};

// The elements of each row at `count` indices, and a copy of the indices with -1 for each miss.
template <class T, class Index, class Place>
struct Pick {
  const T* x;
  const Index* indices;
  T* picks;
  Place* places;
  // From one row's indices to the next: `count`, or 0 if all rows share them.
  int64_t count, step;

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class Team>
  TFGRAD_HD void operator()(const Team& team, int64_t row, int64_t length) const {
    const Index* const ids = indices + row * step;
    const auto hits = [=](int64_t i) { return uint64_t(ids[i]) < uint64_t(length); };
    team.each(count, [=, from = x + row * length, to = picks + row * count](int64_t i) {
      to[i] = hits(i) ? from[ids[i]] : T(0);
    });
    team.each(row == 0 ? count : step, [=, to = places + row * step](int64_t i) {
      to[i] = hits(i) ? static_cast<Place>(ids[i]) : Place(-1);
    });
  }
};

// The transpose of `Pick`. Each member adds up its own places, so the order is fixed.
template <class T, class Place>
struct PutBack {
  const T* picks;
  const Place* places;
  T* sums;
  int64_t count, step;

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class Team>
  TFGRAD_HD void operator()(const Team& team, int64_t row, int64_t length) const {
    T* const to = sums + row * length;
    team.each(length, [=](int64_t i) { to[i] = 0; });
    for (int64_t i = 0; i < count; ++i) {
      const int64_t place = places[row * step + i];
      if (uint64_t(place) < uint64_t(length) && team.has(place))
        to[place] += picks[row * count + i];
    }
  }
};

// The row-major position of `depth` coordinates in a grid.
struct Grid {
  static constexpr int kMostAxes = 64;
  // It stays negative when a block's first row is added to it.
  static constexpr int64_t kDropped = -(int64_t{1} << 62);

  int64_t sizes[kMostAxes];
  int depth;

  TFGRAD_HD bool holds(int axis, int64_t coordinate) const {
    return static_cast<uint64_t>(coordinate) < static_cast<uint64_t>(sizes[axis]);
  }
  // A `kDepth` that is not 0 must be `depth`.
  template <int kDepth = 0, class Index>
  TFGRAD_HD int64_t position(const Index* coordinates) const {
    uint64_t at = 0;
    bool is_inside = true;
    for (int axis = 0; axis < (kDepth != 0 ? kDepth : depth); ++axis) {
      is_inside &= holds(axis, coordinates[axis]);
      at = at * sizes[axis] + coordinates[axis];
    }
    return is_inside ? static_cast<int64_t>(at) : kDropped;
  }
};

}  // namespace tfgrad::functors
