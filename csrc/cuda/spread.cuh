// The gradient of a segment reduction whose rule reads the data: min, max and prod.
//
// Ties and zeros are rare. So a first pass writes every gradient as if there were none, and counts
// the elements that the rule marks. A second pass redoes only the segments where that was wrong.
#pragma once

#include "core/calls.h"
#include "cuda/atomics.cuh"
#include "cuda/reduce_runs.cuh"

namespace tfgrad::cuda {

// The count of marked elements that the first pass assumes: no zero, or one extreme.
template <class Policy>
inline constexpr unsigned kUsualMarks = Policy::kNeedsRest ? 0 : 1;

struct SpreadPass {
  static constexpr int kInFlight = 4, kTileItems = 4096;

  struct Rows {
    const char* data;
    int64_t stride;
  };

  Order order;
  Rows data, grad, out;
  void* result;
  int64_t size;
  Tiling tiling;
  void* marks;  // By element of the output, as is `rest`.
  const void* rest;
  const uint8_t* redo;  // By segment, and then whether any; null in the first pass.
};

template <class Policy, class S>
struct Spread : SpreadPass {
  using T = Wide<S>;
  using Count = functors::Count<T>;
  using Shared = BlockCache<functors::Sum, uint32_t>;

  // An element of the data.
  struct Item {
    int64_t row, column;
    int64_t id;  // Negative if the row is dropped.
  };

  TFGRAD_DEVICE void operator()(Shared& cache) const {
    if (redo != nullptr) {
      if (redo[size]) for_items([&](const auto& items, int count) { mend(items, count); });
      return;
    }
    cache.clear(0);
    for_items([&](const auto& items, int count) { guess(cache, items, count); });
    cache.flush(static_cast<Count*>(marks));
  }

  // Calls visit(items, count) with a few of the tile's items at a time.
  template <class Visit>
  TFGRAD_DEVICE void for_items(const Visit& visit) const {
    const Tile tile = tiling.tile();
    const Divisor by_columns(tile.columns);
    TFGRAD_NO_UNROLL
    for (int first = threadIdx.x; first < tile.items(); first += kInFlight * kThreads) {
      const int count = (tile.items() - first + kThreads - 1) / kThreads;
      int64_t positions[kInFlight], entries[kInFlight];
      Item items[kInFlight];
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        const int item = k < count ? first + k * kThreads : first, r = item / by_columns;
        positions[k] = tile.first_row + r;
        items[k].column = tile.first_column + (item - r * tile.columns);
      }
      order.entries.load_at<true>(entries, positions);
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        items[k].row = order.row(entries[k], positions[k]);
        items[k].id = is_below(order.id(entries[k]), size) ? order.id(entries[k]) : -1;
      }
      visit(items, count);
    }
  }

  template <bool kStreams = false>
  static TFGRAD_DEVICE S at(const Rows& rows, int64_t row, int64_t column) {
    return load_word<kStreams>(reinterpret_cast<const S*>(rows.data + row * rows.stride) + column);
  }
  TFGRAD_DEVICE void store(const Item& item, T value) const {
    S* const to = static_cast<S*>(result) + item.row * tiling.columns + item.column;
    store_word<sizeof(S) <= sizeof(uint64_t)>(to, narrow<S>(value));
  }

  TFGRAD_DEVICE void guess(Shared& cache, const Item (&items)[kInFlight], int count) const {
    S xs[kInFlight] = {}, outs[kInFlight] = {}, gs[kInFlight] = {};
    TFGRAD_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      if (items[k].id < 0) continue;
      xs[k] = at<true>(data, items[k].row, items[k].column);
      outs[k] = at(out, items[k].id, items[k].column);
    }
    TFGRAD_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      // An element that is no extreme gets 0 whatever g is.
      const bool needs_g = Policy::kNeedsRest || Policy::marks(widen(xs[k]), widen(outs[k]));
      if (items[k].id >= 0 && needs_g) gs[k] = at(grad, items[k].id, items[k].column);
    }
    TFGRAD_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      if (k >= count) continue;
      const T x = widen(xs[k]), value = widen(outs[k]);
      const T share = Policy::share(widen(gs[k]), kUsualMarks<Policy>);
      store(items[k], items[k].id < 0 ? T(0) : Policy::gradient(share, x, value, T(1)));
      if (items[k].id >= 0 && Policy::marks(x, value)) {
        cache.add(static_cast<Count*>(marks), items[k].id * tiling.columns + items[k].column, 1);
      }
    }
  }

  TFGRAD_DEVICE void mend(const Item (&items)[kInFlight], int count) const {
    uint8_t is_wrong[kInFlight];
    TFGRAD_UNROLL
    for (int k = 0; k < kInFlight; ++k) is_wrong[k] = items[k].id < 0 ? 0 : redo[items[k].id];
    TFGRAD_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      if (k >= count || !is_wrong[k]) continue;
      const auto [row, column, id] = items[k];
      const int64_t slot = id * tiling.columns + column;
      const T g = widen(at(grad, id, column)), value = widen(at(out, id, column));
      const T others = Policy::kNeedsRest ? static_cast<const T*>(rest)[slot] : T(1);
      const T share = Policy::share(g, static_cast<const Count*>(marks)[slot]);
      store(items[k], Policy::gradient(share, widen(at(data, row, column)), value, others));
    }
  }
};

// Flags the segments with more marks than usual, and redo[size] if there is any.
template <class Count>
struct FlagUnusual {
  const Count* marks;  // Padded with zeros to whole packs.
  int64_t numel, width, size;
  Count usual;
  uint8_t* redo;

  TFGRAD_DEVICE void operator()() const {
    const int64_t first = grid_thread() * kLanes<Count>;
    if (first >= numel) return;
    const auto counts = Pack<Count>::load(marks + first);
    TFGRAD_UNROLL
    for (int k = 0; k < kLanes<Count>; ++k) {
      if (counts.lanes[k] <= usual) continue;
      platform::store_relaxed<uint8_t>(redo + (first + k) / width, 1);
      if (!platform::load_relaxed(redo + size)) platform::store_relaxed<uint8_t>(redo + size, 1);
    }
  }
};

// A policy and a dtype, for host code that is compiled once.
struct Spreader {
  void (*launch)(const Stream&, const SpreadPass&);
  int count_size;
  unsigned usual_marks;
  std::optional<RunReducer> rest;

  template <class Policy, class S>
  static Spreader of() {
    Spreader spreader{launch_pass<Policy, S>, sizeof(functors::Count<Wide<S>>), kUsualMarks<Policy>,
                      std::nullopt};
    if constexpr (Policy::kNeedsRest) {
      spreader.rest = RunReducer::of<Policy>(Policy::template start<S>(true));
    }
    return spreader;
  }
  template <class Policy, class S>
  static void launch_pass(const Stream& stream, const SpreadPass& pass) {
    stream.launch(pass.tiling.blocks(), Spread<Policy, S>{pass});
  }
};

// A backward call, once its result exists.
struct Spreading {
  const Stream& stream;
  const RowsCall& call;
  bool sorted;
  Ids ids;
  int64_t size;
  ByteRows grad, data, out;
  void* result;
};

void spread(const Spreading& spreading, const Spreader& spreader);

}  // namespace tfgrad::cuda
