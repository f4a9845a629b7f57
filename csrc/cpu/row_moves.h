// Moving whole rows as bytes, so that one loop serves every dtype.
#pragma once

#include <utility>

#include "cpu/ids.h"
#include "cpu/memory.h"
#include "cpu/parallel.h"

namespace tfgrad::cpu {

// The size of a row that is whole cache lines, bound for memory that `is_streamed`.
struct StreamedBytes {
  operator int64_t() const { return bytes; }
  int64_t bytes;
};

// Calls body(bytes), with a type that picks the best overload of the functions below.
template <class Body>
auto with_row_bytes(int64_t bytes, bool streamed, const Body& body) {
  if (bytes == 2) return body(Constant<2>());
  if (bytes == 4) return body(Constant<4>());
  if (bytes == 8) return body(Constant<8>());
  return streamed && bytes % kLine == 0 ? body(StreamedBytes{bytes}) : body(bytes);
}

// Calls body(width), as a constant for rows of one element, whose loops then vanish.
template <class Body>
auto with_width(int64_t width, const Body& body) {
  return width == 1 ? body(Constant<1>()) : body(width);
}

// Whether outputs are to be streamed, judged together.
inline bool are_streamed(const std::vector<Tensor>& outputs) {
  int64_t bytes = 0;
  for (const Tensor& out : outputs) bytes += out.numel() * out.element_size();
  return std::all_of(outputs.begin(), outputs.end(),
                     [&](const Tensor& out) { return is_streamed(out.const_data_ptr(), bytes); });
}

template <class Bytes>
void copy_row(char* to, const char* from, Bytes bytes) {
  std::memcpy(to, from, bytes);
}
inline void copy_row(char* to, const char* from, StreamedBytes bytes) {
  stream_lines(to, from, bytes);
}

// Leaves a row as it is, or zeroes it. For a row of one element a mask replaces the branch.
inline void keep_row_if(bool condition, char* row, int64_t bytes) {
  if (!condition) std::memset(row, 0, bytes);
}
template <int64_t kBytes>
void keep_row_if(bool condition, char* row, Constant<kBytes>) {
  uint64_t value = 0;
  std::memcpy(&value, row, kBytes);
  value &= -static_cast<uint64_t>(condition);
  std::memcpy(row, &value, kBytes);
}

// Prefetches ahead of a row that is about to be written, unless it goes around the cache.
template <class Bytes>
void prefetch_target(const char* row, Bytes bytes) {
  if constexpr (!std::is_same_v<Bytes, StreamedBytes>) prefetch_ahead(row, bytes);
}

// Calls visit(i) in order until it says false, and returns where it stopped. It calls prefetch(i)
// before every row, or before every eighth if rows are one element: a line of int64 ids.
//
// The callables are taken by value, and should capture so. A store through char* might change
// anything that is not a local, which would have it loaded again for every row.
template <class Bytes, class Prefetch, class Visit>
__attribute__((noinline, flatten)) int64_t for_each_row(Range rows, Bytes,
                                                        const Prefetch& any_prefetch,
                                                        const Visit& any_visit) {
  const Prefetch prefetch = any_prefetch;
  const Visit visit = any_visit;
  constexpr int64_t kBatch = std::is_empty_v<Bytes> ? 8 : 1;
  int64_t i = rows.begin;
  for (; i + kBatch <= rows.end; i += kBatch) {
    prefetch(i);
#pragma GCC unroll 8
    for (int64_t k = 0; k < kBatch; ++k) {
      if (__builtin_expect(!visit(i + k), 0)) return i + k;
    }
  }
  while (kBatch > 1 && i < rows.end && visit(i)) ++i;
  return i;
}

// Calls visit(i) in order wherever is_chosen(i), and prefetch(i) `kAhead` turns before. Listing
// those first spares a branch that cannot be predicted.
template <int64_t kAhead = 16, class IsChosen, class Prefetch, class Visit>
void for_each_chosen(Range positions, const IsChosen is_chosen, const Prefetch prefetch,
                     const Visit visit) {
  constexpr int64_t kBatch = 1024;
  int64_t chosen[kBatch];
  for (int64_t at = positions.begin; at < positions.end; at += kBatch) {
    int64_t count = 0;
    for (int64_t i = at; i < std::min(at + kBatch, positions.end); count += is_chosen(i++))
      chosen[count] = i;
    for (int64_t k = -kAhead; k < count; ++k) {
      if (k + kAhead < count) prefetch(chosen[k + kAhead]);
      if (k >= 0) visit(chosen[k]);
    }
  }
}

// Calls fill(i, place) to write each of `rows` of `out`, in order, and prefetch(i) as above. Rows
// of one element that are to be streamed are first put together into lines.
template <class Bytes, class Prefetch, class Fill>
void write_rows(char* out, Range rows, Bytes bytes, bool streamed, const Prefetch& prefetch,
                const Fill& fill) {
  const auto write_in_place = [&](Range some) {
    for_each_row(
        some, bytes, [=](int64_t i) { prefetch(i), prefetch_target(out + i * bytes, bytes); },
        [=](int64_t i) { return fill(i, out + i * bytes), true; });
  };
  if constexpr (std::is_empty_v<Bytes>) {
    constexpr int64_t kRows = kLine / Bytes::value;
    const Range lines{ceil_div(rows.begin, kRows), rows.end / kRows};
    if (streamed && lines.size() > 0) {
      write_in_place({rows.begin, lines.begin * kRows});
      for_each_row(
          lines, kLine, [](int64_t) {},
          [=](int64_t line) {
            char buffer[kLine];
#pragma GCC unroll 32
            for (int64_t k = 0; k < kRows; ++k) {
              if (k % 8 == 0) prefetch(line * kRows + k);
              fill(line * kRows + k, buffer + k * bytes);
            }
            return stream_lines(out + line * kLine, buffer, kLine), true;
          });
      rows.begin = lines.end * kRows;
    }
  }
  write_in_place(rows);
}

// table[ids], with zeros for each id outside the table. The first `depth` axes count its rows.
Tensor gather_rows(const RowsCall& call, const Tensor& table, const Tensor& ids, int64_t depth = 1);

}  // namespace tfgrad::cpu
