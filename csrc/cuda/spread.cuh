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
  static constexpr int kMostRows = 1024;

  struct Rows {
    const char* data;
    int64_t stride;
  };

  Order order;
  Rows data, grad, out;
  void* result;
  int64_t size, width;
  Tiling tiling;  // Its columns are packs.
  void* marks;    // By element of the output, as is `rest`.
  const void* rest;
  const uint8_t* redo;  // By segment; null in the first pass.
};

template <class Policy, class S, int kCount>
struct Spread : SpreadPass {
  using T = Wide<S>;
  using Count = functors::Count<T>;
  using Lanes = Pack<S, kCount>;
  static constexpr int64_t kDropped = -1, kSkipped = -2;

  struct Shared {
    int64_t ids[kMostRows], rows[kMostRows];
    BlockCache<functors::Sum, uint32_t> cache;
  };

  TFGRAD_DEVICE void operator()(Shared& shared) const {
    const Tile tile = tiling.tile();
    bool has_work = false;
    const auto look_up = [&](int64_t at, int64_t entry) {
      int64_t id = is_below(order.id(entry), size) ? order.id(entry) : kDropped;
      if (redo != nullptr && (id == kDropped || !redo[id])) id = kSkipped;
      shared.ids[at - tile.first_row] = id;
      shared.rows[at - tile.first_row] = order.row(entry, at);
      has_work |= id != kSkipped;
    };
    order.entries.for_each(tile.first_row + threadIdx.x, tile.first_row + tile.rows, kThreads,
                           look_up);
    if (!__syncthreads_or(has_work)) return;

    if (redo == nullptr) shared.cache.clear(0);
    const Divisor by_columns(tile.columns);
    TFGRAD_NO_UNROLL
    for (int item = threadIdx.x; item < tile.items(); item += kThreads) {
      const int r = item / by_columns;
      const int64_t id = shared.ids[r], row = shared.rows[r];
      if (id == kSkipped) continue;
      const int64_t column = (tile.first_column + (item - r * tile.columns)) * kCount;
      const Lanes lanes = id == kDropped ? Lanes{} : gradients(shared, id, row, column);
      lanes.store(static_cast<S*>(result) + row * width + column);
    }
    if (redo == nullptr) shared.cache.flush(static_cast<Count*>(marks));
  }

  TFGRAD_DEVICE Lanes gradients(Shared& shared, int64_t id, int64_t row, int64_t column) const {
    const auto load = [&](const Rows& rows, int64_t at) {
      return Lanes::load(rows.data + at * rows.stride + column * sizeof(S));
    };
    const Lanes xs = load(data, row), gs = load(grad, id), outs = load(out, id);
    const int64_t slot = id * width + column;
    Lanes lanes;
    unsigned marked = 0;
    TFGRAD_UNROLL
    for (int k = 0; k < kCount; ++k) {
      const T x = widen(xs.lanes[k]), g = widen(gs.lanes[k]), value = widen(outs.lanes[k]);
      T share = Policy::share(g, kUsualMarks<Policy>), others = 1;
      if (redo == nullptr) {
        marked |= static_cast<unsigned>(Policy::marks(x, value)) << k;
      } else {
        share = Policy::share(g, static_cast<const Count*>(marks)[slot + k]);
        if constexpr (Policy::kNeedsRest) others = static_cast<const T*>(rest)[slot + k];
      }
      lanes.lanes[k] = narrow<S>(Policy::gradient(share, x, value, others));
    }
    for (; marked != 0; marked &= marked - 1) {
      shared.cache.add(static_cast<Count*>(marks), slot + __ffs(marked) - 1, 1);
    }
    return lanes;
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
  using Launch = void (*)(const Stream&, const SpreadPass&);

  Launch by_element, by_pack;
  int count_size;
  unsigned usual_marks;
  std::optional<RunReducer> rest;

  template <class Policy, class S>
  static Spreader of() {
    Spreader spreader{launch<Policy, S, 1>, launch<Policy, S, kLanes<S>>,
                      sizeof(functors::Count<Wide<S>>), kUsualMarks<Policy>, std::nullopt};
    if constexpr (Policy::kNeedsRest) {
      spreader.rest = RunReducer::of<Policy>(Policy::template start<S>(true));
    }
    return spreader;
  }
  template <class Policy, class S, int kCount>
  static void launch(const Stream& stream, const SpreadPass& pass) {
    stream.launch(pass.tiling.blocks(), Spread<Policy, S, kCount>{pass});
  }
};

void spread(const Stream& stream, const Spreader& spreader, const RowsCall& call, bool sorted,
            const Tensor& grad, const Tensor& ids, const Tensor& data, const Tensor& out,
            const Tensor& result);

}  // namespace tfgrad::cuda
