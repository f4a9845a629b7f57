// Keeping memory busy. Most of these loops do so little arithmetic that they wait on nothing else.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace tfgrad::cpu {

inline constexpr int64_t kLine = 64;

// Asks for what lies 2 KiB past [address, address + bytes), or past the first KiB of it. The
// hardware's own prefetcher stops at every page, and gives up in a loop that also jumps around.
inline void prefetch_ahead(const void* address, int64_t bytes = kLine) {
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(address) + 2048;
  for (int64_t at = 0; at < bytes && at < 1024; at += kLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + at));
  }
}

// A row's address, for prefetching: it may lie outside the tensor.
inline const char* row_address(const void* data, int64_t row, int64_t stride) {
  const uintptr_t offset = static_cast<uintptr_t>(row) * stride;
  return reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(data) + offset);
}

// Asks for the start of a row of a dense table.
template <class V>
void prefetch_row(const V* table, int64_t row, int64_t width) {
  const int64_t bytes = width * sizeof(V);
  for (int64_t at = 0; at < bytes && at < 256; at += kLine) {
    __builtin_prefetch(row_address(row_address(table, row, bytes), at, 1));
  }
}

// The C library writes zeros twice as fast as a loop can, since it need not read a line first.
template <class V>
void fill(V* to, int64_t count, V value) {
  constexpr char kZeros[sizeof(V)] = {};
  if (count > 0 && std::memcmp(&value, kZeros, sizeof(V)) == 0) {
    std::memset(static_cast<void*>(to), 0, count * sizeof(V));
  } else {
    std::fill_n(to, count, value);
  }
}

// Whether an output is so large that it would only pass through the cache. Writing around the
// cache then spares reading each line before it is overwritten.
inline bool is_streamed(const void* data, int64_t bytes) {
#ifdef __SSE2__
  return bytes >= (12 << 20) && reinterpret_cast<uintptr_t>(data) % kLine == 0;
#else
  return (void)data, (void)bytes, false;
#endif
}

// Copies whole lines to a line's start, around the cache.
inline void stream_lines(void* to, const void* from, int64_t bytes) {
#ifdef __SSE2__
  __m128i* target = static_cast<__m128i*>(to);
  const __m128i* source = static_cast<const __m128i*>(from);
  for (; bytes > 0; bytes -= kLine) {
    for (int k = 0; k < 4; ++k) _mm_stream_si128(target++, _mm_loadu_si128(source++));
  }
#else
  std::memcpy(to, from, bytes);
#endif
}

// Makes streamed lines visible to other threads.
inline void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace tfgrad::cpu
