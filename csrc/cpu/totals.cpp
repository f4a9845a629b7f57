// Sums over the last axes, of the elements or of their squares.
#include <numeric>

#include "core/line_calls.h"
#include "cpu/isa.h"
#include "cpu/parallel.h"

namespace tfgrad::cpu {
namespace {

constexpr int kLanes = 16;
// A lane takes few enough elements of a block to keep its digits. Blocks add up in a double.
constexpr int64_t kBlock = 1024;

template <class T, class Term>
T block_total(const T* x, int64_t count, const Term& term) {
  T total = 0;
  int64_t at = 0;
  if (count >= kLanes) {
    T lanes[kLanes] = {};
    for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
      prefetch_ahead(x + at, 4 * kLanes * sizeof(T));
      TFGRAD_SIMD
      for (int k = 0; k < kLanes; ++k) {
        const T* const first = x + at + k;
        lanes[k] += (term(first[0]) + term(first[kLanes])) +
                    (term(first[2 * kLanes]) + term(first[3 * kLanes]));
      }
    }
    for (; at + kLanes <= count; at += kLanes) {
      TFGRAD_SIMD
      for (int k = 0; k < kLanes; ++k) lanes[k] += term(x[at + k]);
    }
    total = fold_lanes<kLanes>(lanes, std::plus<>());
  }
  for (; at < count; ++at) total += term(x[at]);
  return total;
}

template <class T, class Term>
void add_up(const T* x, T* out, int64_t rows, int64_t length, const Term& term) {
  if (length <= kBlock) {
    return parallel_ranges(rows, length, [=](Range mine) {
      vectorised<T>([=] {
        for (int64_t r = mine.begin; r < mine.end; ++r)
          out[r] = block_total(x + r * length, length, term);
      });
    });
  }
  // Threads share a long row in pieces, which its length alone decides.
  const int64_t pieces = ceil_div(length, kGrain);
  std::vector<double> partials(rows * pieces);
  parallel_ranges(rows * pieces, length / pieces, [&](Range mine) {
    vectorised<T>([&] {
      for (int64_t p = mine.begin; p < mine.end; ++p) {
        const T* const row = x + p / pieces * length;
        const int64_t first = p % pieces * kGrain;
        double total = 0;
        for_each_step(
            {first, std::min(first + kGrain, length)}, kBlock,
            [&](int64_t at, int64_t count) { total += block_total(row + at, count, term); });
        partials[p] = total;
      }
    });
  });
  for (int64_t r = 0; r < rows; ++r) {
    const double* const first = partials.data() + r * pieces;
    out[r] = static_cast<T>(std::accumulate(first, first + pieces, 0.0));
  }
}

Tensor totals(Tensor x, int64_t dim, bool keepdims, bool squares) {
  const Lines lines("totals", x, dim);
  const size_t kept = x.dim() + dim;
  Shape shape(x.sizes().begin(), x.sizes().begin() + kept);
  if (keepdims) shape.resize(x.dim(), 1);
  check_allocation("totals", "the number of sums is", lines.outer, lines.outer, {}, x, x);
  const Tensor out = empty(shape, x.scalar_type(), x);
  const int64_t length = product(drop_front(x.sizes(), kept));
  if (lines.outer == 0) return out;
  dispatch<kPrecise>(x.scalar_type(), [&]<class T>(Type<T>) {
    const T* const from = static_cast<const T*>(lines.x.const_data_ptr());
    T* const to = static_cast<T*>(out.mutable_data_ptr());
    if (squares) return add_up(from, to, lines.outer, length, [](T v) { return v * v; });
    add_up(from, to, lines.outer, length, [](T v) { return v; });
  });
  return out;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) { m.impl("totals", boxed<totals>); }

}  // namespace tfgrad::cpu
