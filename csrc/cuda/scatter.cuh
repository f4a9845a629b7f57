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

  template <int kCount>
  TFGRAD_DEVICE void load(T (&values)[kCount], const int64_t (&row)[kCount],
                          const int64_t (&column)[kCount]) const {
    visit_stored<T>(dtype, [&](auto type) {
      using S = typename decltype(type)::type;
      TFGRAD_UNROLL
      for (int k = 0; k < kCount; ++k) {
        const S* from = reinterpret_cast<const S*>(rows + row[k] * stride) + column[k];
        values[k] = widen(load_word<true>(from));
      }
    });
  }
};

struct Ones {
  template <int kCount>
  TFGRAD_DEVICE void load(uint32_t (&values)[kCount], const int64_t*, const int64_t*) const {
    TFGRAD_UNROLL
    for (uint32_t& value : values) value = 1;
  }
};

// Combines the term at each row and column, of type V, into table[ids[row], column].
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

  // A thread combines the terms of its commonest slot in a register. Added one by one to a huge
  // segment's sum, they would be rounded away.
  struct Held {
    int64_t slot;
    V value;
    int credit;  // How many terms of other slots it outlasts.

    // Returns what is to go to the table now, which is nothing if its slot is negative.
    TFGRAD_DEVICE Held offer(Held term) {
      if (term.slot == slot) {
        value = Policy::combine(value, term.value), credit += 8;
        term.slot = -1;
      } else if (credit-- == 0) {
        const Held evicted = *this;
        *this = term;
        term = evicted;
      }
      return term;
    }
  };

  TFGRAD_DEVICE void operator()(Shared& cache) const {
    const Tile tile = tiling.tile();
    const Divisor by_columns(tile.columns);
    cache.clear(start);
    Held held{-1, start, 0};
    for (int first = threadIdx.x; first < tile.items(); first += kInFlight * kThreads) {
      int64_t rows[kInFlight], columns[kInFlight], segments[kInFlight];
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        const int item = first + k * kThreads < tile.items() ? first + k * kThreads : first;
        const int r = item / by_columns;
        rows[k] = tile.first_row + r, columns[k] = tile.first_column + (item - r * tile.columns);
      }
      V values[kInFlight];
      terms.load(values, rows, columns);
      ids.load_at<true>(segments, rows);
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        if (first + k * kThreads >= tile.items() || !is_below(segments[k], size)) continue;
        const Held term = held.offer({segments[k] * tiling.columns + columns[k], values[k], 0});
        if (term.slot >= 0) cache.add(table, term.slot, term.value);
      }
    }
    if (held.slot >= 0) cache.add(table, held.slot, held.value);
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
