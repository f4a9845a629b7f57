// Vector loops, with the instruction set chosen at run time.
#pragma once

#include <type_traits>

// Put before a loop whose turns are independent. It stays a loop, which is what vectorises.
#ifdef __clang__
#define TFGRAD_SIMD _Pragma("clang loop vectorize(assume_safety)")
#else
#define TFGRAD_SIMD _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#endif

namespace tfgrad::cpu {

enum class Isa { kDefault, kAvx2, kAvx512 };

// The best that the processor has, or less if ATEN_CPU_CAPABILITY says so.
extern const Isa kIsa;

#ifdef __x86_64__
#ifdef __clang__
#define TFGRAD_FULL_WIDTH ""
#else
#define TFGRAD_FULL_WIDTH ",prefer-vector-width=512"
#endif

template <class Body>
__attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,bmi,bmi2,popcnt" TFGRAD_FULL_WIDTH),
               flatten, noinline)) void run_avx512(const Body& body) {
  body();
}

template <class Body>
__attribute__((target("avx2,bmi,bmi2,popcnt"), flatten, noinline)) void run_avx2(const Body& body) {
  body();
}
#endif

template <class Body>
__attribute__((flatten, noinline)) void run_default(const Body& body) {
  body();
}

// Runs `body`, with all that it calls inlined and compiled for kIsa. No path fuses a multiply
// with an add, so all give the same bits. Only loops over real floats, T, earn the extra copies.
template <class T, class Body>
void vectorised(const Body& body) {
#ifdef __x86_64__
  if constexpr (std::is_floating_point_v<T>) {
    if (kIsa == Isa::kAvx512) return run_avx512(body);
    if (kIsa == Isa::kAvx2) return run_avx2(body);
  }
#endif
  run_default(body);
}

// Combines kCount values, a power of two, half against half. It overwrites them.
template <int kCount, class T, class Combine>
T fold_lanes(T* lanes, const Combine& combine) {
  if constexpr (kCount == 1) {
    return lanes[0];
  } else {
    TFGRAD_SIMD
    for (int k = 0; k < kCount / 2; ++k) lanes[k] = combine(lanes[k], lanes[k + kCount / 2]);
    return fold_lanes<kCount / 2>(lanes, combine);
  }
}

}  // namespace tfgrad::cpu
