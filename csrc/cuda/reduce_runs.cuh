// Reduces the runs of equal ids in an order of rows, with no atomics and so always alike.
//
// Work is shared out by rows, not by segments, so a huge segment costs what many small ones do. A
// block reduces the runs inside its tile. Its first and last run may go on in other tiles, so it
// passes them on as two rows for the next level, until one tile is left.
#pragma once

#include "core/calls.h"
#include "cuda/block.cuh"
#include "cuda/ids.cuh"

namespace tfgrad::cuda {

// Where the reduced rows go. Runs whose id is not below `size` are dropped.
struct RunTargets {
  void* rows;
  ScalarType dtype;
  int64_t size;
  uint8_t* written;  // If given, gets a 1 for each row that is written.
};

// The input rows that a carried row stands for.
struct Span {
  int64_t begin, end;
};

struct RunLevel {
  static constexpr int kTileBytes = 36 << 10;

  Order order;
  const char* rows;
  int64_t stride;
  ScalarType dtype;
  int element_size;
  RunTargets targets;
  Word16 start;
  bool skips_marked;    // For a gradient's `rest`.
  const uint8_t* gate;  // If given, nothing is done unless it is set.

  // Set by `reduce_runs`.
  Tiling tiling;
  int thread_rows;
  const Span* spans;  // Null at the first level.
  // Two rows for each tile; null at the last level.
  int64_t* carried_ids;
  Span* carried_spans;
  void* carried_rows;

  // A tile holds its entries of the order, and then its elements.
  TFGRAD_HD int entry_bytes() const { return (tiling.tile_rows + 1) / 2 * sizeof(Word16); }

  TFGRAD_DEVICE void load_tile(const Tile& tile, int64_t* entries, char* elements) const {
    if (!order.is_permuted()) start_copy(tile, entries, elements);
    order.entries.for_each(
        tile.first_row + threadIdx.x, tile.first_row + tile.rows, kThreads,
        [&](int64_t at, int64_t entry) { entries[at - tile.first_row] = entry; });
    if (order.is_permuted()) {
      __syncthreads();
      start_copy(tile, entries, elements);
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
  }

  TFGRAD_DEVICE void start_copy(const Tile& tile, const int64_t* entries, char* elements) const {
    const char* const from = rows + tile.first_column * element_size;
    int lines = tile.rows, line_bytes = tile.columns * element_size;
    uint64_t alignment = address(from) | stride;
    // Rows with no gap between them are copied as one line, however narrow they are.
    if (!order.is_permuted() && stride == line_bytes) {
      line_bytes *= lines;
      lines = 1;
      alignment = address(from + tile.first_row * stride);
    }
    const int word_bytes = widest_word(alignment | line_bytes),
              line_words = line_bytes / word_bytes;
    const Divisor by_line(line_words);
    TFGRAD_NO_UNROLL
    for (int item = threadIdx.x; item < lines * line_words; item += kThreads) {
      const int line = item / by_line;
      const int64_t row = order.is_permuted() ? order.row(entries[line], 0) : tile.first_row + line;
      const char* source = from + row * stride + (item - line * line_words) * word_bytes;
      char* const target = elements + item * word_bytes;
      visit_word(word_bytes, [&](auto type) {
        using Word = typename decltype(type)::type;
        if constexpr (sizeof(Word) >= 4) {
          __pipeline_memcpy_async(target, source, sizeof(Word));
        } else {
          *reinterpret_cast<Word*>(target) = *reinterpret_cast<const Word*>(source);
        }
      });
    }
  }
};

// Each thread walks down `thread_rows` rows of one column, and a scan joins the threads' runs.
// Rows are regrouped but never reordered.
template <class Policy, class T>
struct ReduceRuns : RunLevel {
  // The start of a run, or a stretch of one.
  struct Open {
    T value;
    int first_row;  // -1 if the run began before the stretch.
  };

  struct Shared {
    Word16 tile[kTileBytes / sizeof(Word16)];
    Open slots[kThreads];
  };

  static TFGRAD_DEVICE Open join(Open a, Open b) {
    return b.first_row >= 0 ? b : Open{Policy::combine(a.value, b.value), a.first_row};
  }

  TFGRAD_DEVICE void operator()(Shared& shared) const {
    if (!is_open(gate)) return;
    const Tile tile = tiling.tile();
    int64_t* const entries = reinterpret_cast<int64_t*>(shared.tile);
    char* const elements = reinterpret_cast<char*>(shared.tile) + entry_bytes();
    load_tile(tile, entries, elements);

    const int column = threadIdx.x % tile.columns, begin = threadIdx.x / tile.columns * thread_rows;
    const int end = begin + thread_rows < tile.rows ? begin + thread_rows : tile.rows;
    const Open nothing{first_of<T>(start), -1};
    Open open = nothing, head = nothing;
    int head_end = -1;  // The last row of the first run that ends here.
    const auto walk = [&](const auto& element) {
      int64_t next = begin < end ? entries[begin] : 0;
      TFGRAD_NO_UNROLL
      for (int r = begin; r < end; ++r) {
        open.value = Policy::combine(open.value, term(element(r * tile.columns + column)));
        const int64_t entry = next;
        next = r + 1 < tile.rows ? entries[r + 1] : ~entry;  // The tile's end ends a run.
        if (((entry ^ next) & ~order.row_mask()) == 0) continue;
        if (head_end < 0) {
          head = open, head_end = r;
        } else {
          emit(tile, order.id(entry), open, r, column);
        }
        open = {nothing.value, r + 1};
      }
    };
    if constexpr (std::is_same_v<T, float>) {
      // The commonest dtypes are worth a loop each.
      visit_stored<T>(dtype, [&](auto type) {
        walk([&](int i) {
          return widen(reinterpret_cast<typename decltype(type)::type*>(elements)[i]);
        });
      });
    } else {
      walk([&](int i) { return load_element<T>(dtype, elements, i); });
    }

    const Open before = scan_before(shared.slots, open, nothing, tile.columns,
                                    [](Open a, Open b) { return join(a, b); });
    if (head_end >= 0)
      emit(tile, order.id(entries[head_end]), join(before, head), head_end, column);
  }

  TFGRAD_DEVICE T term(T x) const {
    if constexpr (Policy::kNeedsRest) {
      if (skips_marked && Policy::marks(x, x)) return first_of<T>(start);
    }
    return x;
  }

  TFGRAD_DEVICE void emit(const Tile& tile, int64_t id, Open run, int last_row, int column) const {
    const int64_t at = tile.first_column + column;
    const bool is_first = run.first_row < 0, is_last = last_row == tile.rows - 1;
    Span span{tile.first_row + (is_first ? 0 : run.first_row), tile.first_row + last_row + 1};
    if (Policy::kNeedsCount && spans != nullptr) {
      span = {spans[span.begin].begin, spans[span.end - 1].end};
    }
    if (carried_rows != nullptr && (is_first || is_last)) {
      // A run that fills the tile takes both rows, and leaves the second one neutral.
      const int64_t first_slot = 2 * tiling.row_tile() + !is_first;
      for (int k = 0; k <= (is_first && is_last); ++k) {
        const int64_t slot = first_slot + k;
        static_cast<T*>(carried_rows)[slot * tiling.columns + at] =
            k ? first_of<T>(start) : run.value;
        if (at > 0) continue;
        carried_ids[slot] = id;
        if constexpr (Policy::kNeedsCount) carried_spans[slot] = span;
      }
    } else if (is_below(id, targets.size)) {
      store_element(targets.dtype, targets.rows, id * tiling.columns + at,
                    Policy::finish(run.value, span.end - span.begin));
      if (at == 0 && targets.written != nullptr) targets.written[id] = 1;
    }
  }
};

// A policy and the type that it computes in, for host code that is compiled once.
struct RunReducer {
  void (*launch)(const Stream&, const RunLevel&);
  int wide_size;
  Word16 start;

  template <class Policy, class T>
  static RunReducer of(T start) {
    return {launch_level<Policy, T>, sizeof(T), repeated(start)};
  }
  template <class Policy, class T>
  static void launch_level(const Stream& stream, const RunLevel& level) {
    stream.launch(level.tiling.blocks(), ReduceRuns<Policy, T>{level});
  }
};

// Reduces the call's rows, after sorting an order that is not `sorted`. With a `gate`, it computes
// a gradient's `rest`, and only if the gate is open. The sort runs either way.
void reduce_runs(const Stream& stream, const RunReducer& reducer, const RowsCall& call,
                 const Order& order, bool sorted, const ByteRows& rows, const RunTargets& targets,
                 const uint8_t* gate = nullptr);

}  // namespace tfgrad::cuda
