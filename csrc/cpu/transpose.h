// Transposes a block that fits the cache.
#pragma once

#include <cstdint>
#include <cstring>

namespace tfgrad::cpu {

// Four rows of four words become four columns.
template <class Word>
void transpose_square(const Word* from, int64_t from_stride, Word* to, int64_t to_stride) {
  typedef Word Four __attribute__((vector_size(4 * sizeof(Word))));
  Four rows[4];
  for (int k = 0; k < 4; ++k) std::memcpy(&rows[k], from + k * from_stride, sizeof(Four));
  const auto& [a, b, c, d] = rows;
  for (int k = 0; k < 4; ++k) {
    const Four column = {a[k], b[k], c[k], d[k]};
    std::memcpy(to + k * to_stride, &column, sizeof(Four));
  }
}

// `from` has `height` rows of `width` words. A stride is the distance between two rows.
template <class Word>
void transpose_block(const Word* from, int64_t from_stride, Word* to, int64_t to_stride,
                     int64_t height, int64_t width) {
  const int64_t whole_height = height - height % 4, whole_width = width - width % 4;
  for (int64_t column = 0; column < whole_width; column += 4) {
    for (int64_t row = 0; row < whole_height; row += 4) {
      transpose_square(from + row * from_stride + column, from_stride,
                       to + column * to_stride + row, to_stride);
    }
  }
  for (int64_t column = 0; column < width; ++column) {
    for (int64_t row = column < whole_width ? whole_height : 0; row < height; ++row) {
      to[column * to_stride + row] = from[row * from_stride + column];
    }
  }
}

}  // namespace tfgrad::cpu
