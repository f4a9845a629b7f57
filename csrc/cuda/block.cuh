// What the threads of a block do together: share out a tile, and scan.
#pragma once

#include "cuda/stream.cuh"

namespace tfgrad::cuda {

// Divides by a multiplication. Exact while dividend times divisor is below 2^31.
class Divisor {
 public:
  TFGRAD_DEVICE explicit Divisor(uint32_t divisor) : factor_((1u << 31) / divisor + 1) {}
  friend TFGRAD_DEVICE int operator/(int dividend, Divisor divisor) {
    return __umulhi(2 * dividend, divisor.factor_);
  }

 private:
  uint32_t factor_;
};

struct Tile {
  int64_t first_row, first_column;
  int rows, columns;

  TFGRAD_DEVICE int items() const { return rows * columns; }
};

// Cuts a matrix into tiles, one for each block.
struct Tiling {
  int64_t rows, columns;
  int tile_rows, tile_columns;
  unsigned column_tiles;

  static Tiling of_tiles(int64_t rows, int64_t columns, int64_t tile_rows, int64_t tile_columns) {
    return {rows, columns, static_cast<int>(tile_rows), static_cast<int>(tile_columns),
            static_cast<unsigned>(ceil_div(columns, tile_columns))};
  }
  // Tiles of at most `items`: whole rows, or one stretch of a longer row.
  static Tiling of_items(int64_t rows, int64_t columns, int64_t items, int64_t most_rows) {
    return of_tiles(rows, columns, std::clamp<int64_t>(items / columns, 1, most_rows),
                    std::min(columns, items));
  }

  int64_t row_tiles() const { return ceil_div(rows, tile_rows); }
  int64_t blocks() const { return product({row_tiles(), ceil_div(columns, tile_columns)}); }

  TFGRAD_DEVICE int64_t row_tile() const { return blockIdx.x / column_tiles; }
  TFGRAD_DEVICE Tile tile() const { return tile_at(row_tile() * tile_rows, rows); }
  // This block's columns of the rows from `row` on, short of `end`.
  TFGRAD_DEVICE Tile tile_at(int64_t row, int64_t end) const {
    const int64_t column = int64_t{blockIdx.x % column_tiles} * tile_columns;
    return {row, column, static_cast<int>(end - row < tile_rows ? end - row : tile_rows),
            static_cast<int>(columns - column < tile_columns ? columns - column : tile_columns)};
  }
};

// Scans the values of threads `stride` apart, in order, and returns what precedes this thread's.
// `slots` is left holding the inclusive results. Every thread of the block must call it.
template <class V, class Combine>
TFGRAD_DEVICE V scan_before(V (&slots)[kThreads], V value, V nothing, int stride,
                            const Combine& combine) {
  const int thread = threadIdx.x;
  slots[thread] = value;
  __syncthreads();
  for (int reach = stride; reach < kThreads; reach *= 2) {
    if (thread >= reach) value = combine(slots[thread - reach], value);
    __syncthreads();
    slots[thread] = value;
    __syncthreads();
  }
  return thread >= stride ? slots[thread - stride] : nothing;
}

}  // namespace tfgrad::cuda
