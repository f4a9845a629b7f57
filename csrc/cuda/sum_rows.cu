// out[targets[i]] += weights[i] * table[sources[i]], without the gathered rows.
//
// The entries are sorted by target. Level n cuts them into stretches of 32^n, and sums those that
// have one target. A target's sum then takes a few dozen terms from each level, however many
// entries it has. No atomics are used, so the result is always the same.
#include <bit>

#include "core/calls.h"
#include "cuda/sort.cuh"

namespace tfgrad::cuda {
namespace {

constexpr int kLevelBits = 5, kMostLevels = 64 / kLevelBits;

TFGRAD_HD int64_t stretch_length(int level) { return int64_t{1} << level * kLevelBits; }

template <class S, class T = Wide<S>>
struct RowTerms {
  const S* table;
  const int64_t *sources, *targets;
  const T* weights;
  T* out;
  int64_t rows, width;
  Order order;
  int64_t count;
  // A row for each whole stretch of a level. Level 0 is the entries themselves.
  T* stretch_sums[kMostLevels + 1];

  TFGRAD_DEVICE int64_t target_at(int64_t at) const { return order.id(order.entries[at]); }

  // The sum of the entries [begin, end), which have one target, from stretches up to `top_level`.
  TFGRAD_DEVICE T sum(int64_t begin, int64_t end, int64_t column, int top_level) const {
    T total = 0;
    TFGRAD_NO_UNROLL
    for (int64_t at = begin; at < end;) {
      int level = 0;
      while (level < top_level && starts_stretch(at, end, level + 1)) ++level;
      total += level == 0 ? term(at, column)
                          : stretch_sums[level][(at >> level * kLevelBits) * width + column];
      at += stretch_length(level);
    }
    return total;
  }

  static TFGRAD_DEVICE bool starts_stretch(int64_t at, int64_t end, int level) {
    const int64_t length = stretch_length(level);
    return (at & (length - 1)) == 0 && length <= end - at;
  }

  TFGRAD_DEVICE T term(int64_t at, int64_t column) const {
    const int64_t i = order.row(order.entries[at], at);
    if (!is_below(sources[i], rows)) return 0;
    return widen(table[sources[i] * width + column]) * (weights == nullptr ? T(1) : weights[i]);
  }
};

// A thread for each column of each stretch of one level.
template <class S>
struct SumStretches {
  RowTerms<S> terms;
  int level;

  TFGRAD_DEVICE void operator()() const {
    const int64_t element = grid_thread(), length = stretch_length(level);
    const int64_t begin = element / terms.width * length, end = begin + length;
    if (end > terms.count || terms.target_at(begin) != terms.target_at(end - 1)) return;
    terms.stretch_sums[level][element] = terms.sum(begin, end, element % terms.width, level - 1);
  }
};

// A thread for each element of the result.
template <class S>
struct SumTargets {
  RowTerms<S> terms;
  int64_t size;
  int levels;

  TFGRAD_DEVICE void operator()() const {
    const int64_t element = grid_thread(), target = element / terms.width;
    if (target >= size) return;
    const int64_t begin = terms.order.start_of(target, 0, terms.count);
    // Most runs are short, so the search for the end first looks near by.
    int64_t reach = 1;
    while (begin + reach < terms.count && terms.target_at(begin + reach) == target) reach *= 2;
    const int64_t end =
        terms.order.start_of(target + 1, begin + reach / 2, std::min(begin + reach, terms.count));
    terms.out[element] = terms.sum(begin, end, element % terms.width, levels);
  }
};

Tensor sum_rows(Tensor table, Tensor sources, Tensor targets, std::optional<Tensor> weights,
                int64_t size) {
  const SumRowsCall call(table, sources, targets, weights, size);
  if (call.out.numel() == 0) return call.out;
  const Stream stream("sum_rows", table);
  const SortedRows sorted(stream, {call.targets.const_data_ptr(), 1, true}, call.count, size);
  const int levels = (std::bit_width<uint64_t>(call.count | 1) - 1) / kLevelBits;
  dispatch<kFloats>(table.scalar_type(), [&](auto type) {
    using S = typename decltype(type)::type;
    auto terms = call.arguments<RowTerms<S>>();
    terms.order = *sorted, terms.count = call.count;
    Scratch<Wide<S>> memory[kMostLevels + 1];
    for (int level = 1; level <= levels; ++level) {
      const int64_t elements = call.count / stretch_length(level) * terms.width;
      memory[level] = stream.scratch<Wide<S>>(elements);
      terms.stretch_sums[level] = memory[level].data();
      stream.launch_threads(elements, SumStretches<S>{terms, level});
    }
    stream.launch_threads(call.out.numel(), SumTargets<S>{terms, size, levels});
  });
  return call.out;
}

}  // namespace

TFGRAD_CUDA_LIBRARY(m) { m.impl("sum_rows", boxed<sum_rows>); }

}  // namespace tfgrad::cuda
