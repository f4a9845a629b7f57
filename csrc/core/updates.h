// Checks a call of `update`, and picks its functor.
#pragma once

#include "core/checks.h"
#include "core/dispatch.h"
#include "functors/updates.h"

namespace tfgrad {

inline constexpr char kUpdate[] = "update";

// Whether the elements fill one block of memory, in any order of the dimensions.
inline bool is_packed(const Tensor& tensor) {
  if (tensor.is_contiguous()) return true;
  const Sizes sizes = tensor.sizes(), strides = tensor.strides();
  for (int64_t filled = 1; filled < tensor.numel();) {
    size_t d = 0;
    while (d < sizes.size() && (sizes[d] == 1 || strides[d] != filled)) ++d;
    if (d == sizes.size()) return false;
    filled *= sizes[d];
  }
  return true;
}

// The weight at `tensors[at]`, which its gradient and its slots follow. Without `ids`, a 0-d
// gradient serves for every element.
template <class T>
functors::Weights<T> weights_at(const std::vector<Tensor>& tensors, size_t at, int64_t slots,
                                const std::optional<Tensor>& ids) {
  const Tensor &w = tensors[at], &g = tensors[at + 1];
  const Sizes sizes = w.sizes();
  const bool is_contiguous = w.is_contiguous(), is_cpu = tensors[0].is_cpu();
  const bool is_uniform = !ids && g.dim() == 0;
  const int64_t rows = sizes.empty() ? 0 : sizes[0];
  if (ids && !(rows > 0 && is_contiguous)) {
    fail<ValueError>(kUpdate, "ids needs a table with contiguous rows");
  }
  const Shape picked = ids ? concat(ids->sizes(), drop_front(sizes, 1)) : Shape();
  T* data[2 + functors::kMostSlots] = {};
  for (int64_t k = 0; k < 2 + slots; ++k) {
    const Tensor& tensor = tensors[at + k];
    const Name name("tensors", at + k);
    check_same_dtype(kUpdate, name, tensor, {"tensors", 0}, tensors[0]);
    bool is_alike = true;
    if (k != 1 || !is_uniform) {
      check_shape(kUpdate, name, tensor, k == 1 && ids ? Sizes(picked) : sizes);
      is_alike = is_contiguous ? tensor.is_contiguous()
                               : is_packed(w) && tensor.strides().equals(w.strides());
    }
    if (!is_alike || tensor.is_cpu() != is_cpu) {
      fail<ValueError>(kUpdate, name, " must be dense, and lie in memory as its weight does");
    }
    data[k] = static_cast<T*>(tensor.mutable_data_ptr());
  }
  return {data[0],
          data[1],
          {data[2], data[3], data[4]},
          ids ? g.numel() : w.numel(),
          ids ? static_cast<const int64_t*>(ids->const_data_ptr()) : nullptr,
          ids ? w.numel() / rows : 0,
          rows,
          is_uniform};
}

template <class T>
std::vector<functors::Weights<T>> weights_of(const std::vector<Tensor>& tensors, int64_t slots,
                                             const std::optional<Tensor>& ids) {
  std::vector<functors::Weights<T>> all;
  all.reserve(tensors.size() / (2 + slots));
  for (size_t at = 0; at < tensors.size(); at += 2 + slots) {
    if (const auto one = weights_at<T>(tensors, at, slots, ids); one.count > 0) all.push_back(one);
  }
  return all;
}

// Calls run(slot count, functor, decay, weights).
template <class Run>
void with_update(const std::vector<Tensor>& tensors, int64_t slots, const std::string& rule,
                 const std::vector<double>& numbers, double decay, const std::optional<Tensor>& ids,
                 const Run& run) {
  if (slots < 0 || slots > functors::kMostSlots || tensors.empty() ||
      tensors.size() % (2 + slots)) {
    fail<ValueError>(kUpdate, "slots is ", slots, ", but there are ", tensors.size(), " tensors");
  }
  CommonDevice device(kUpdate);
  for (size_t at = 0; at < tensors.size(); ++at) device.add(Name("tensors", at), tensors[at]);
  if (ids && (ids->scalar_type() != ScalarType::Long || ids->dim() != 1 || !ids->is_contiguous())) {
    fail<ValueError>(kUpdate, "ids must be a contiguous int64 vector");
  }
  if (ids) device.add("ids", *ids);
  const auto typed = [&](auto zero) {
    using T = decltype(zero);
    const std::vector<T> n(numbers.begin(), numbers.end());
#define TFGRAD_TRY(name, kSlots, Functor, when)                                            \
  if (functors::Functor<T, kSlots> functor;                                                \
      rule == name && slots == kSlots && n.size() * sizeof(T) == sizeof functor && when) { \
    memcpy(&functor, n.data(), sizeof functor);                                            \
    return run(std::integral_constant<int, kSlots>(), functor, static_cast<T>(decay),      \
               weights_of<T>(tensors, slots, ids));                                        \
  }
    TFGRAD_UPDATE_RULES(TFGRAD_TRY)
#undef TFGRAD_TRY
    fail<ValueError>(kUpdate, "no rule ", rule, " has ", slots, " slots and ", n.size(),
                     " numbers");
  };
  if (tensors[0].scalar_type() == ScalarType::Float) return typed(0.0f);
  if (tensors[0].scalar_type() == ScalarType::Double) return typed(0.0);
  fail<ValueError>(kUpdate, "the weights must be float32 or float64");
}

}  // namespace tfgrad
