// Memory as a kernel reads it: words of up to 16 bytes, and elements of a run-time dtype.
#pragma once

#include <bit>
#include <tuple>

#include "core/dispatch.h"
#include "cuda/platform.cuh"

namespace tfgrad::cuda {

struct alignas(16) Word16 {
  uint64_t low, high;
};

// The word of V's size.
template <class V>
using WordOf = std::tuple_element_t<std::bit_width(sizeof(V)) - 1,
                                    std::tuple<uint8_t, uint16_t, uint32_t, uint64_t, Word16>>;

// The widest word that divides all of some addresses, strides and lengths, given their bitwise or.
TFGRAD_HD int widest_word(uint64_t bits) {
  bits |= sizeof(Word16);
  return static_cast<int>(bits & (~bits + 1));
}

TFGRAD_HD uint64_t address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

template <class Visit>
TFGRAD_DEVICE void visit_word(int bytes, const Visit& visit) {
  if (bytes == 16) return visit(Type<Word16>());
  if (bytes == 8) return visit(Type<uint64_t>());
  if (bytes == 4) return visit(Type<uint32_t>());
  if (bytes == 2) return visit(Type<uint16_t>());
  visit(Type<uint8_t>());
}

// An access that streams asks the cache to drop its line first.
template <bool kStreams, class V>
TFGRAD_DEVICE V load_word(const V* from) {
  if constexpr (kStreams && sizeof(V) <= sizeof(uint64_t)) {
    return bit_cast<V>(platform::load_streaming(reinterpret_cast<const WordOf<V>*>(from)));
  } else {
    return *from;
  }
}
template <bool kStreams, class V>
TFGRAD_DEVICE void store_word(V* to, V value) {
  if constexpr (kStreams) {
    platform::store_streaming(reinterpret_cast<WordOf<V>*>(to), bit_cast<WordOf<V>>(value));
  } else {
    *to = value;
  }
}

// A word filled with copies of `value`.
template <class V>
Word16 repeated(V value) {
  V copies[sizeof(Word16) / sizeof(V)];
  for (V& copy : copies) copy = value;
  Word16 word;
  memcpy(&word, copies, sizeof word);
  return word;
}

template <class V>
TFGRAD_DEVICE V first_of(Word16 word) {
  V value;
  memcpy(&value, &word, sizeof value);
  return value;
}

template <class S>
inline constexpr int kLanes = sizeof(Word16) / sizeof(S);

// Neighbouring elements that one thread moves in one access, aligned as a word.
template <class S>
struct Pack {
  S lanes[kLanes<S>];

  static TFGRAD_DEVICE Pack load(const void* from) {
    return bit_cast<Pack>(*static_cast<const Word16*>(from));
  }
  static TFGRAD_DEVICE Pack of(Word16 word) {
    platform::keep_whole(word.low);
    platform::keep_whole(word.high);
    return bit_cast<Pack>(word);
  }
  static TFGRAD_DEVICE Pack narrowed(const Wide<S> (&values)[kLanes<S>]) {
    Pack pack;
    TFGRAD_UNROLL
    for (int k = 0; k < kLanes<S>; ++k) pack.lanes[k] = narrow<S>(values[k]);
    return pack;
  }
  TFGRAD_DEVICE void store(void* to) const {
    const Word16 word = bit_cast<Word16>(*this);
    platform::store_16_bytes(to, word.low, word.high);
  }
};

// Calls visit(Type<S>()) for the S that stores `dtype`, which must be computed in T. Kernels that
// settle this at run time are compiled once for all such dtypes.
template <class T, class Visit>
TFGRAD_DEVICE void visit_stored(ScalarType dtype, const Visit& visit) {
#define TFGRAD_STORED_CASE(scalar_type, stored, name, families)                  \
  if constexpr (std::is_same_v<Wide<stored>, T> && !std::is_same_v<stored, T> && \
                (families) != kBool) {                                           \
    if (dtype == ScalarType::scalar_type) return visit(Type<stored>());          \
  }
  TFGRAD_DTYPES(TFGRAD_STORED_CASE)
#undef TFGRAD_STORED_CASE
  visit(Type<T>());
}

// Tells `visit_stored` that elements are stored as they are computed.
inline constexpr ScalarType kWideDType = ScalarType::Undefined;

template <class T>
TFGRAD_DEVICE T load_element(ScalarType dtype, const void* elements, int64_t index) {
  T value;
  visit_stored<T>(dtype, [&](auto type) {
    value = widen(static_cast<const typename decltype(type)::type*>(elements)[index]);
  });
  return value;
}

template <class T>
TFGRAD_DEVICE void store_element(ScalarType dtype, void* elements, int64_t index, T value) {
  visit_stored<T>(dtype, [&](auto type) {
    using S = typename decltype(type)::type;
    static_cast<S*>(elements)[index] = narrow<S>(value);
  });
}

}  // namespace tfgrad::cuda
