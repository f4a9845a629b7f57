// What the sorted and the unsorted segment loops do to one row.
#pragma once

#include "cpu/ids.h"
#include "cpu/isa.h"
#include "cpu/parallel.h"
#include "cpu/streams.h"
#include "functors/reductions.h"

namespace tfgrad::cpu {

using functors::Count;

// Calls body(width), as a constant for rows of one element, whose loops then vanish.
template <class Body>
void with_width(int64_t width, const Body& body) {
  width == 1 ? body(Constant<1>()) : body(width);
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

// The backward pass of a mean, which is the same for sorted and unsorted ids.
template <class Policy>
void mean_gradient(const RowsCall& call, const Tensor& grad, const Tensor& ids,
                   const Tensor& result);

// The backward op of a policy; `gradient` is the loop for a rule that reads the data.
template <class Policy, class Gradient>
Tensor segment_backward(const char* op, const Tensor& grad, const Tensor& ids,
                        const std::optional<Tensor>& data, const std::optional<Tensor>& out,
                        const Gradient& gradient) {
  constexpr unsigned kFamilies = kGradientFamilies<Policy>;
  const RowsCall call =
      check_segment_backward(op, grad, ids, data, out, Policy::kReadsData, kFamilies);
  Tensor result = empty_gathered(call, ids);
  if (result.numel() == 0) return result;
  if (grad.numel() == 0) return torch::stable::zero_(result);
  if constexpr (Policy::kReadsData) {
    dispatch<kFamilies>(grad.scalar_type(), [&](auto type) {
      gradient(Type<Wide<typename decltype(type)::type>>(), call, result);
    });
  } else {
    mean_gradient<Policy>(call, grad, ids, result);
  }
  return result;
}

}  // namespace tfgrad::cpu
