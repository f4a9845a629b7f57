// Reduces rows by id with atomics. For narrow rows that moves fewer bytes than sorting their ids.
#pragma once

#include "cuda/atomics.cuh"
#include "cuda/block.cuh"
#include "cuda/ids.cuh"

namespace tfgrad::cuda {

template <class T>
struct Elements {
  const char* rows;
  int64_t stride;
  ScalarType dtype;

  TFGRAD_DEVICE T operator()(int64_t row, int64_t column) const {
    return load_element<T>(dtype, rows + row * stride, column);
  }
};

struct Ones {
  TFGRAD_DEVICE uint32_t operator()(int64_t, int64_t) const { return 1; }
};

// Combines terms(row, column), of type V, into table[ids[row], column].
template <class Policy, class V, class Terms, class Stored>
struct Scatter {
  static constexpr int kInFlight = 4;

  Terms terms;
  Ids ids;
  Tiling tiling;
  V start;
  Stored* table;
  int64_t size;

  using Shared = BlockCache<Policy, V>;

  TFGRAD_DEVICE void operator()(Shared& cache) const {
    const Tile tile = tiling.tile();
    const Divisor by_columns(tile.columns);
    cache.clear(start);
    // Terms for one slot in succession are combined in a register.
    int64_t held_slot = -1;
    V held = start;
    for (int first = threadIdx.x; first < tile.items(); first += kInFlight * kThreads) {
      int64_t segments[kInFlight];
      int columns[kInFlight];
      V values[kInFlight];
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        const int item = first + k * kThreads, r = item / by_columns;
        segments[k] = -1, columns[k] = item - r * tile.columns, values[k] = start;
        if (item >= tile.items()) continue;
        segments[k] = ids[tile.first_row + r];
        values[k] = terms(tile.first_row + r, tile.first_column + columns[k]);
      }
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        if (!is_below(segments[k], size)) continue;
        const int64_t slot = segments[k] * tiling.columns + tile.first_column + columns[k];
        if (slot != held_slot && held_slot >= 0) cache.add(table, held_slot, held);
        held = slot == held_slot ? Policy::combine(held, values[k]) : values[k];
        held_slot = slot;
      }
    }
    if (held_slot >= 0) cache.add(table, held_slot, held);
    cache.flush(table);
  }
};

// The table must hold `start`.
template <class Policy, class V, class Terms, class Stored>
void scatter(const Stream& stream, const Terms& terms, const Ids& ids, int64_t count, int64_t width,
             V start, Stored* table, int64_t size) {
  // Larger tiles make more of the cache, as long as there are enough to fill the device.
  const int64_t items =
      std::clamp<int64_t>(count * width / (16 * stream.multiprocessors()), 1024, 16384);
  const auto tiling = Tiling::of_items(count, width, items, items);
  stream.launch(tiling.blocks(),
                Scatter<Policy, V, Terms, Stored>{terms, ids, tiling, start, table, size});
}

// The number of rows in each segment.
inline Scratch<int64_t> count_rows(const Stream& stream, const Ids& ids, int64_t count,
                                   int64_t size) {
  auto counts = stream.zeros<int64_t>(size);
  scatter<functors::Sum>(stream, Ones(), ids, count, 1, uint32_t{0}, counts.data(), size);
  return counts;
}

// out = Policy::finish(table, counts), for dense matrices that may be one and the same.
template <class Policy, class T>
struct Finish {
  static constexpr int kInFlight = 4;

  const void* table;
  ScalarType table_dtype;
  const int64_t* counts;
  void* out;
  ScalarType out_dtype;
  Tiling tiling;

  TFGRAD_DEVICE void operator()() const {
    const Tile tile = tiling.tile();
    const Divisor by_columns(tile.columns);
    const int64_t first = tile.first_row * tiling.columns + tile.first_column;
    T values[kInFlight];
    TFGRAD_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      const int item = threadIdx.x + k * kThreads;
      values[k] = item < tile.items() ? load_element<T>(table_dtype, table, first + item) : T(0);
    }
    TFGRAD_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      const int item = threadIdx.x + k * kThreads;
      if (item >= tile.items()) return;
      const int64_t count = Policy::kNeedsCount ? counts[tile.first_row + item / by_columns] : 0;
      store_element(out_dtype, out, first + item, Policy::finish(values[k], count));
    }
  }
};

template <class Policy, class T>
void finish(const Stream& stream, const void* table, ScalarType table_dtype, const int64_t* counts,
            const Tensor& out) {
  using Kernel = Finish<Policy, T>;
  constexpr int kItems = Kernel::kInFlight * kThreads;
  const auto tiling = Tiling::of_items(out.size(0), out.numel() / out.size(0), kItems, kItems);
  stream.launch(tiling.blocks(), Kernel{table, table_dtype, counts, out.mutable_data_ptr(),
                                        out.scalar_type(), tiling});
}

}  // namespace tfgrad::cuda
