// Moves rows as bytes, so that one kernel serves every dtype. A route says where each row goes.
#pragma once

#include "cuda/block.cuh"
#include "cuda/ids.cuh"

namespace tfgrad::cuda {

// The step of a row whose elements are neighbours.
inline constexpr int32_t kDense = -1;

struct Move {
  const char* from;  // Null writes a blank row.
  char* to;          // Null skips the row.
  // The bytes between the elements of `from`. Unless all rows are dense, a word is one element.
  int32_t step = kDense;
};

struct RowMover {
  static constexpr int kInFlight = 4, kMostRows = kInFlight * kThreads;
  static constexpr int kTileWords = 2048, kMostTileWords = 32768;

  struct Shared {
    const char* from[kMostRows];
    char* to[kMostRows];
    int32_t step[kMostRows];
  };

  int word_bytes;
  Tiling tiling;
  Word16 blank{};

  // For rows that are not empty. `alignment` is the bitwise or of the addresses and strides that
  // the route uses, less those of fresh tensors, which are aligned to any word.
  RowMover(int64_t rows, int64_t row_bytes, uint64_t alignment)
      : word_bytes(widest_word(alignment | row_bytes)),
        tiling(Tiling::of_items(rows, row_bytes / word_bytes, kTileWords, kMostRows)) {}

  // The same in fewer blocks, for a route that will probably skip most rows.
  RowMover sparse(const Stream& stream) const {
    const int64_t share = tiling.rows * tiling.columns / (16 * stream.multiprocessors());
    const int64_t words = std::clamp<int64_t>(share, kTileWords, kMostTileWords);
    RowMover mover = *this;
    mover.tiling = Tiling::of_items(tiling.rows, tiling.columns, words, kMostRows);
    return mover;
  }

  // One thread calls route(row, keys[row]) for each row of the tile, and then all threads copy.
  // With kStreams, keys and copies leave the cache to what is read.
  template <bool kStreams, class Route>
  TFGRAD_DEVICE void move(Shared& shared, const Tile& tile, const Ids& keys,
                          const Route& route) const {
    const int64_t first = tile.first_row + threadIdx.x, end = tile.first_row + tile.rows;
    int64_t ids[kInFlight] = {};
    if (keys.data != nullptr) keys.load<kStreams>(ids, first, kThreads, end);
    Move moves[kInFlight];
    TFGRAD_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      const int r = threadIdx.x + k * kThreads;
      moves[k] = r < tile.rows ? route(tile.first_row + r, ids[k]) : Move{};
    }
    if (tiling.columns > 1 && !share_out(shared, tile, moves)) return;
    visit_word(word_bytes, [&](auto type) {
      using Word = typename decltype(type)::type;
      if (tiling.columns == 1) return copy<Word, kStreams>(moves);
      copy_tile<Word, kStreams>(shared, tile);
    });
  }

 private:
  // False if the whole tile is skipped.
  TFGRAD_DEVICE bool share_out(Shared& shared, const Tile& tile,
                               const Move (&moves)[kInFlight]) const {
    bool moves_any = false;
    TFGRAD_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      const int r = threadIdx.x + k * kThreads;
      if (r >= tile.rows) continue;
      shared.from[r] = moves[k].from;
      shared.to[r] = moves[k].to;
      shared.step[r] = moves[k].step == kDense ? word_bytes : moves[k].step;
      moves_any |= moves[k].to != nullptr;
    }
    return __syncthreads_or(moves_any);
  }

  template <class Word, bool kStreams>
  TFGRAD_DEVICE void copy_tile(const Shared& shared, const Tile& tile) const {
    const Divisor by_columns(tile.columns);
    TFGRAD_NO_UNROLL
    for (int first = threadIdx.x; first < tile.items(); first += kInFlight * kThreads) {
      Move words[kInFlight] = {};
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        const int item = first + k * kThreads, r = item / by_columns;
        const int64_t column = tile.first_column + (item - r * tile.columns);
        if (item >= tile.items() || shared.to[r] == nullptr) continue;
        words[k].to = shared.to[r] + column * sizeof(Word);
        if (const char* from = shared.from[r]) words[k].from = from + column * shared.step[r];
      }
      copy<Word, kStreams>(words);
    }
  }

  // Each move is of one word.
  template <class Word, bool kStreams>
  TFGRAD_DEVICE void copy(const Move (&moves)[kInFlight]) const {
    Word words[kInFlight];
    TFGRAD_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      const Word* from = reinterpret_cast<const Word*>(moves[k].from);
      words[k] = from != nullptr && moves[k].to != nullptr ? *from : first_of<Word>(blank);
    }
    TFGRAD_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      if (moves[k].to) store_word<kStreams>(reinterpret_cast<Word*>(moves[k].to), words[k]);
    }
  }
};

template <class Route>
struct MoveRows {
  static constexpr int kResidentBlocks = 6;
  using Shared = RowMover::Shared;

  RowMover mover;
  Ids keys;
  Route route;
  const uint8_t* gate;

  TFGRAD_DEVICE void operator()(Shared& shared) const {
    if (is_open(gate)) mover.move<Route::kStreams>(shared, mover.tiling.tile(), keys, route);
  }
};

// Without `keys`, each key is 0.
template <class Route>
void move_rows(const Stream& stream, const RowMover& mover, const Ids& keys, const Route& route,
               const uint8_t* gate = nullptr) {
  stream.launch(mover.tiling.blocks(), MoveRows<Route>{mover, keys, route, gate});
}

}  // namespace tfgrad::cuda
