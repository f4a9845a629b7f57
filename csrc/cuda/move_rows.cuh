// Moves rows as bytes, so that one kernel serves every dtype. A route says where each row goes.
#pragma once

#include "cuda/block.cuh"
#include "cuda/words.cuh"

namespace tfgrad::cuda {

// The step of a row whose elements are neighbours.
inline constexpr int32_t kDense = -1;

struct Move {
  const char* from;  // Null writes a blank row.
  char* to;          // Null skips the row.
  // The bytes between the elements of `from`. Unless all rows are dense, a word is one element.
  int32_t step = kDense;
};

template <class Route>
struct MoveRows {
  static constexpr int kMostRows = 1024, kTileWords = 2048, kInFlight = 4;

  Route route;
  Tiling tiling;
  int word_bytes;
  Word16 blank;

  struct Shared {
    const char* from[kMostRows];
    char* to[kMostRows];
    int32_t step[kMostRows];
  };

  // One thread looks each row up, and then all threads copy.
  TFGRAD_DEVICE void operator()(Shared& shared) const {
    const Tile tile = tiling.tile();
    bool moves_any = false;
    for (int r = threadIdx.x; r < tile.rows; r += kThreads) {
      const Move move = route(tile.first_row + r);
      shared.from[r] = move.from;
      shared.to[r] = move.to;
      shared.step[r] = move.step == kDense ? word_bytes : move.step;
      moves_any |= move.to != nullptr;
    }
    if (!__syncthreads_or(moves_any)) return;
    visit_word(word_bytes, [&](auto type) { copy<typename decltype(type)::type>(shared, tile); });
  }

  template <class Word>
  TFGRAD_DEVICE void copy(const Shared& shared, const Tile& tile) const {
    const Divisor by_columns(tile.columns);
    TFGRAD_NO_UNROLL
    for (int first = threadIdx.x; first < tile.items(); first += kInFlight * kThreads) {
      Word words[kInFlight];
      Word* targets[kInFlight];
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        const int item = first + k * kThreads, r = item / by_columns;
        const int64_t column = tile.first_column + (item - r * tile.columns);
        words[k] = first_of<Word>(blank);
        targets[k] = nullptr;
        if (item >= tile.items() || shared.to[r] == nullptr) continue;
        targets[k] = reinterpret_cast<Word*>(shared.to[r]) + column;
        if (const char* from = shared.from[r]) {
          words[k] = *reinterpret_cast<const Word*>(from + column * shared.step[r]);
        }
      }
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        if (targets[k] != nullptr) *targets[k] = words[k];
      }
    }
  }
};

// Calls route(i) for i below `rows`. `alignment` is the bitwise or of the addresses and strides
// that it uses, less those of fresh tensors, which are aligned to any word.
template <class Route>
void move_rows(const Stream& stream, const Route& route, int64_t rows, int64_t row_bytes,
               uint64_t alignment, Word16 blank = {}) {
  if (rows == 0 || row_bytes == 0) return;
  using Kernel = MoveRows<Route>;
  const int word = widest_word(alignment | row_bytes);
  const auto tiling =
      Tiling::of_items(rows, row_bytes / word, Kernel::kTileWords, Kernel::kMostRows);
  stream.launch(tiling.blocks(), Kernel{route, tiling, word, blank});
}

}  // namespace tfgrad::cuda
