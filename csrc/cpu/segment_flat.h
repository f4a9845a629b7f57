// Sorted segments whose rows are one element. They are taken a block of lanes at a time, with those
// past the segment's end masked. Most then take one turn, and no branch depends on their length.
#pragma once

#include "cpu/segments.h"

namespace tfgrad::cpu {

template <class T>
inline constexpr int kLanes = std::is_floating_point_v<T> ? 128 / sizeof(T) : 4;

// A block of term(x[k]), with `start` from `count` on. Calls put(lane, that) for each lane.
template <class R, class T, class Term, class Put>
void load_lanes(R* lanes, const T* x, int count, R start, const Term& term, const Put& put) {
  prefetch_ahead(x, kLanes<T> * sizeof(T));
  TFGRAD_SIMD
  for (int k = 0; k < kLanes<T>; ++k) {
    const R next = term(x[k]);
    put(lanes[k], k < count ? next : start);
  }
}

inline constexpr auto kAsIs = [](auto value) { return value; };
inline constexpr auto kReplace = [](auto& lane, auto next) { lane = next; };

// Combines term(x[i]) for i < count into `value`. Combining with `start` must change nothing.
template <bool kRegroups, class R, class T, class Term, class Combine>
R fold(const T* x, int count, R value, R start, const Term& term, const Combine& combine) {
  if (!kRegroups || !std::is_floating_point_v<T> || count <= 4) {
    for (int i = 0; i < count; ++i) value = combine(value, term(x[i]));
    return value;
  }
  R lanes[kLanes<T>];
  load_lanes(lanes, x, count, start, term, kReplace);
  for (int at = kLanes<T>; at < count; at += kLanes<T>) {
    load_lanes(lanes, x + at, count - at, start, term,
               [&](R& lane, R next) { lane = combine(lane, next); });
  }
  return combine(value, fold_lanes<kLanes<T>>(lanes, combine));
}

// Reduces short runs, each in its own order. Several go side by side, since each step of one
// waits for the step before.
template <class Policy, class T>
void fold_side_by_side(T* values, const Runs& runs, const T* x, T start) {
  constexpr int kWays = 8;
  static_assert(Runs::kMost % kWays == 0);
  for_each_step({0, runs.count}, kWays, [&](int64_t first, int64_t some) {
    int offsets[kWays + 1], longest = 0;
    for (int w = 0; w <= kWays; ++w)
      offsets[w] = runs.starts[first + std::min<int64_t>(w, some)] - runs.starts[0];
    for (int w = 0; w < kWays; ++w) longest = std::max(longest, offsets[w + 1] - offsets[w]);
    T so_far[kWays], lanes[kWays][kLanes<T>];
    std::fill_n(so_far, kWays, start);
    for (int at = 0; at < longest; at += kLanes<T>) {
      for (int w = 0; w < kWays; ++w) {
        const int begin = std::min(offsets[w] + at, offsets[w + 1]);
        load_lanes(lanes[w], x + begin, offsets[w + 1] - begin, start, kAsIs, kReplace);
      }
      for (int k = 0; k < std::min(longest - at, kLanes<T>); ++k) {
#pragma GCC unroll 8
        for (int w = 0; w < kWays; ++w) so_far[w] = Policy::combine(so_far[w], lanes[w][k]);
      }
    }
#pragma GCC unroll 8
    for (int w = 0; w < kWays; ++w) values[first + w] = so_far[w];
  });
}

// Calls visit(values, count) on all the rows of short runs at once, or on each tile of a long one.
// A block of lanes may be read past them.
template <class T, class Visit>
void for_each_tile(const Runs& runs, Reader<T>& data, const Visit& visit) {
  const int64_t step = runs.is_long() ? kTile : runs.rows().size();
  for_each_step(runs.rows(), step, [&](int64_t at, int64_t count) {
    visit(data.read_without_prefetch(at, count + kLanes<T>), count);
  });
}

// Calls visit(run, offset, length) for each run's part of a tile of `count` rows.
template <class Visit>
void for_each_run_in_tile(const Runs& runs, int64_t count, const Visit& visit) {
  const int64_t* const starts = runs.starts;
  for (int64_t r = 0, first = starts[0], end = runs.count; r < end; ++r) {
    visit(r, starts[r] - first, std::min(starts[r + 1] - starts[r], count));
  }
}

// Writes one value for each run. `values` has room for Runs::kMost.
template <class Policy, class T>
void reduce_flat(T* values, const Runs& runs, Reader<T>& data, T start) {
  std::fill_n(values, runs.count, start);
  for_each_tile(runs, data, [&](const T* x, int64_t count) {
    if constexpr (!Policy::kRegroups && std::is_floating_point_v<T>) {
      if (runs.count > 2) return fold_side_by_side<Policy>(values, runs, x, start);
    }
    for_each_run_in_tile(runs, count, [=](int64_t r, int64_t offset, int length) {
      values[r] = fold<Policy::kRegroups>(x + offset, length, values[r], start, kAsIs,
                                          [](T a, T b) { return Policy::combine(a, b); });
    });
  });
  if constexpr (Policy::kNeedsCount) {
    for (int64_t r = 0; r < runs.count; ++r)
      values[r] = Policy::finish(values[r], runs.rows(r).size());
  }
}

// Writes the gradient of the runs' rows. Each pass covers all runs, so that their latencies
// overlap.
template <class Policy, class T>
void spread_flat(Writer<T>& writer, const Runs& runs, Reader<T>& data, const T* grads,
                 const T* outs) {
  T out[Runs::kMost], share[Runs::kMost], rest[Runs::kMost];
  Count<T> marked[Runs::kMost];
  for (int64_t r = 0; r < runs.count; ++r)
    out[r] = outs[runs.ids[r]], share[r] = grads[runs.ids[r]], rest[r] = 1, marked[r] = 0;

  if (may_mark_any<Policy>(out, runs.count)) {
    for_each_tile(runs, data, [&](const T* x, int64_t count) {
      for_each_run_in_tile(runs, count, [&, x](int64_t r, int64_t offset, int length) {
        const auto marks = [result = out[r]](T v) -> Count<T> { return Policy::marks(v, result); };
        marked[r] = fold<true, Count<T>>(x + offset, length, marked[r], 0, marks, std::plus<>());
        if constexpr (Policy::kNeedsRest) {
          if (!Policy::may_mark(out[r])) return;
          rest[r] = fold<Policy::kRegroups, T>(
              x + offset, length, rest[r], 1, [=](T v) { return marks(v) ? T(1) : v; },
              [](T a, T b) { return Policy::combine(a, b); });
        }
      });
    });
  }
  TFGRAD_SIMD
  for (int64_t r = 0; r < runs.count; ++r) share[r] = Policy::share(share[r], marked[r]);

  for_each_tile(runs, data, [&](const T* x, int64_t count) {
    T* const to = writer.reserve(count + kLanes<T>);
    // What a block writes past its run, the next run overwrites.
    for_each_run_in_tile(runs, count, [&, x, to](int64_t r, int64_t offset, int length) {
      const T its_share = share[r], its_out = out[r], its_rest = rest[r];
      for (int64_t at = offset; at < offset + length; at += kLanes<T>) {
        prefetch_ahead(x + at, kLanes<T> * sizeof(T));
        TFGRAD_SIMD
        for (int k = 0; k < kLanes<T>; ++k)
          to[at + k] = Policy::gradient(its_share, x[at + k], its_out, its_rest);
      }
    });
    writer.commit(count);
  });
}

}  // namespace tfgrad::cpu
