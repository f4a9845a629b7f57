// What the sorted and the unsorted segment loops do to one row.
#pragma once

#include "cpu/isa.h"
#include "cpu/row_moves.h"
#include "cpu/streams.h"
#include "functors/reductions.h"

namespace tfgrad::cpu {

using functors::Count;

// Calls visit(index) for each bit that is set, lowest first.
template <class Visit>
void for_each_bit(uint64_t bits, const Visit& visit) {
  for (; bits != 0; bits &= bits - 1) visit(__builtin_ctzll(bits));
}

template <class Policy, class T>
void combine_row(T* value, const T* row, int64_t width) {
  TFGRAD_SIMD
  for (int64_t c = 0; c < width; ++c) value[c] = Policy::combine(value[c], row[c]);
}

// The first pass of a gradient that reads the data. `rest` is used only if the policy needs it.
template <class Policy, class T>
void tally_row(Count<T>* marked, T* rest, const T* row, const T* out, int64_t width) {
  TFGRAD_SIMD
  for (int64_t c = 0; c < width; ++c) {
    const bool marks = Policy::marks(row[c], out[c]);
    marked[c] += marks;
    if constexpr (Policy::kNeedsRest) rest[c] = Policy::combine(rest[c], marks ? T(1) : row[c]);
  }
}

template <class Policy, class T>
void gradient_row(T* to, const T* share, const T* row, const T* out, const T* rest, int64_t width) {
  TFGRAD_SIMD
  for (int64_t c = 0; c < width; ++c) {
    to[c] = Policy::gradient(share[c], row[c], out[c], Policy::kNeedsRest ? rest[c] : T(0));
  }
}

template <class Policy, class T>
bool may_mark_any(const T* out, int64_t count) {
  Count<T> any = 0;
  for (int64_t c = 0; c < count; ++c) any |= Policy::may_mark(out[c]);
  return any != 0;
}

// What each row of a segment gets of the gradient of a mean, for sorted or unsorted ids.
template <class Policy>
Tensor mean_shares(const RowsCall& call, const Tensor& grad, const Tensor& ids);

// The backward op of a policy; `gradient` is the loop for a rule that reads the data.
template <class Policy, class Gradient>
Tensor segment_backward(const char* op, const Tensor& grad, const Tensor& ids,
                        const std::optional<Tensor>& data, const std::optional<Tensor>& out,
                        const Gradient& gradient) {
  constexpr unsigned kFamilies = kGradientFamilies<Policy>;
  const RowsCall call =
      check_segment_backward(op, grad, ids, data, out, Policy::kReadsData, kFamilies);
  if (call.count == 0 || grad.numel() == 0)
    return gather_rows(call, grad, ids);  // Empty, or zeros.
  if constexpr (Policy::kReadsData) {
    const Tensor result = empty_gathered(call, ids);
    dispatch<kFamilies>(grad.scalar_type(), [&](auto type) {
      gradient(Type<Wide<typename decltype(type)::type>>(), call, result);
    });
    return result;
  } else {
    return gather_rows(call, mean_shares<Policy>(call, grad, ids), ids);
  }
}

}  // namespace tfgrad::cpu
