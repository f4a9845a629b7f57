// What a walk down the segments computes: their values, and their gradients.
#pragma once

#include "cuda/spread.cuh"
#include "cuda/walk.cuh"

namespace tfgrad::cuda {

template <class Policy, class S>
struct WalkValues : Walk {
  using T = Wide<S>;
  // The compiler would rather spill a register than give up a block.
  static constexpr int kResidentBlocks = sizeof(S) == 8 ? 4 : 0;

  struct alignas(16) Tally {
    T lanes[kLanes<S>];

    TFGRAD_DEVICE void add(const Tally& other) {
      TFGRAD_UNROLL
      for (int k = 0; k < kLanes<S>; ++k) lanes[k] = Policy::combine(lanes[k], other.lanes[k]);
    }
  };

  PackedRows data, out;
  T start, empty;

  TFGRAD_DEVICE void operator()() const {
    const Place at = place();
    if (at.id < 0) return;
    Tally tally;
    TFGRAD_UNROLL
    for (T& lane : tally.lanes) lane = start;
    for_rows(
        share(at, at.segment, 0), [&](int64_t row) { return *data.at(row, at.pack); },
        [&](int64_t, Word16 word) {
          const auto x = Pack<S>::of(word);
          TFGRAD_UNROLL
          for (int k = 0; k < kLanes<S>; ++k) {
            tally.lanes[k] = Policy::combine(tally.lanes[k], widen(x.lanes[k]));
          }
        });
    if (!complete(at, tally)) return;
    const int64_t rows = at.segment.end - at.segment.begin;
    Pack<S> value;
    TFGRAD_UNROLL
    for (int k = 0; k < kLanes<S>; ++k) {
      value.lanes[k] = narrow<S>(rows > 0 ? Policy::finish(tally.lanes[k], rows) : empty);
    }
    value.store(out.at(at.id, at.pack));
  }
};

struct GradientRows {
  PackedRows data, grad, out, result;
};

// At level 1, gives zeros to the rows of no segment.
TFGRAD_DEVICE void clear_dropped(const Walk& walk, const Walk::Place& at, PackedRows result) {
  if (at.group >= walk.groups || !*walk.any_dropped) return;
  const Stretch chunk = Stretch{0, walk.count}.chunk(at.group);
  walk.order.entries.for_each(chunk.begin, chunk.end, 1, [&](int64_t position, int64_t entry) {
    if (is_below(walk.order.id(entry), walk.size)) return;
    *result.at(walk.order.row(entry, position), at.pack) = {};
  });
}

// The gradient of a mean, at levels 0 and 1.
template <class Policy, class S>
struct WalkShares : Walk {
  GradientRows rows;

  TFGRAD_DEVICE void operator()() const {
    const Place at = place();
    if (level == 1) clear_dropped(*this, at, rows.result);
    if (at.id < 0) return;
    auto shares = Pack<S>::load(rows.grad.at(at.id, at.pack));
    TFGRAD_UNROLL
    for (S& lane : shares.lanes) {
      lane = narrow<S>(Policy::finish(widen(lane), at.segment.end - at.segment.begin));
    }
    for_rows(
        share(at, at.segment, 0), [](int64_t) { return Word16{}; },
        [&](int64_t row, Word16) { shares.store(rows.result.at(row, at.pack)); });
  }
};

// The gradient of a rule that reads the data. Ties and zeros are rare, so each row is written as if
// there were none while they are counted. A thread that finds some goes down its rows again; the
// chunks of a long segment do so in a last launch, which `mends`.
template <class Policy, class S>
struct WalkGradients : Walk {
  using T = Wide<S>;
  static constexpr int kCount = kLanes<S>;

  struct alignas(16) Tally {
    functors::Count<T> marks[kCount];
    T rest[Policy::kNeedsRest ? kCount : 1];

    TFGRAD_DEVICE void add(const Tally& other) {
      TFGRAD_UNROLL
      for (int k = 0; k < kCount; ++k) {
        marks[k] += other.marks[k];
        if constexpr (Policy::kNeedsRest) rest[k] = Policy::combine(rest[k], other.rest[k]);
      }
    }
    TFGRAD_DEVICE bool is_usual() const {
      bool usual = true;
      TFGRAD_UNROLL
      for (int k = 0; k < kCount; ++k) usual &= marks[k] <= kUsualMarks<Policy>;
      return usual;
    }
  };

  GradientRows rows;
  bool mends;

  TFGRAD_DEVICE void operator()() const {
    const Place at = place();
    if (mends) clear_dropped(*this, at, rows.result);
    if (at.id < 0) return;
    const auto g = Pack<S>::load(rows.grad.at(at.id, at.pack));
    const auto out = Pack<S>::load(rows.out.at(at.id, at.pack));
    // A long segment's whole tally takes the place of its first chunk's.
    const auto whole = [&]() -> Tally& {
      return tally_at<Tally>(1, at.segment.chunks().begin, at.pack);
    };
    Tally tally;
    if (mends) {
      tally = whole();
    } else {
      tally = guess(at, g, out);
      if (!complete(at, tally)) return;
      if (at.segment.is_long()) whole() = tally;
    }
    if (!tally.is_usual()) mend(at, g, out, tally);
  }

  // Gives each element gradient(lane, x).
  template <class Gradient>
  TFGRAD_DEVICE void write(const Place& at, const Gradient& gradient) const {
    for_rows(
        share(at, at.segment, 0), [&](int64_t row) { return *rows.data.at(row, at.pack); },
        [&](int64_t row, Word16 word) {
          auto pack = Pack<S>::of(word);
          TFGRAD_UNROLL
          for (int k = 0; k < kCount; ++k) {
            pack.lanes[k] = narrow<S>(gradient(k, widen(pack.lanes[k])));
          }
          pack.store(rows.result.at(row, at.pack));
        });
  }

  TFGRAD_DEVICE Tally guess(const Place& at, const Pack<S>& g, const Pack<S>& out) const {
    Tally tally{};
    TFGRAD_UNROLL
    for (T& lane : tally.rest) lane = 1;
    write(at, [&](int k, T x) {
      const T value = widen(out.lanes[k]);
      const bool is_marked = Policy::marks(x, value);
      tally.marks[k] += is_marked;
      if constexpr (Policy::kNeedsRest) {
        if (!is_marked) tally.rest[k] = Policy::combine(tally.rest[k], x);
      }
      return Policy::gradient(Policy::share(widen(g.lanes[k]), kUsualMarks<Policy>), x, value,
                              T(1));
    });
    return tally;
  }

  TFGRAD_DEVICE void mend(const Place& at, const Pack<S>& g, const Pack<S>& out,
                          const Tally& tally) const {
    T shares[kCount];
    TFGRAD_UNROLL
    for (int k = 0; k < kCount; ++k) shares[k] = Policy::share(widen(g.lanes[k]), tally.marks[k]);
    write(at, [&](int k, T x) {
      const T rest = tally.rest[Policy::kNeedsRest ? k : 0];
      return Policy::gradient(shares[k], x, widen(out.lanes[k]), rest);
    });
  }
};

}  // namespace tfgrad::cuda
