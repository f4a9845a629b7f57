// Tensors through libtorch's stable ABI, and their allocation.
#pragma once

#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/boxing.h"

namespace tfgrad {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using Sizes = torch::headeronly::IntHeaderOnlyArrayRef;
using Shape = std::vector<int64_t>;

inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }

// Saturates at INT64_MAX, which only the trailing sizes of an empty tensor can pass.
int64_t product(Sizes sizes);

inline Sizes drop_front(Sizes sizes, size_t count) {
  return {sizes.data() + count, sizes.size() - count};
}

Shape concat(Sizes leading, Sizes trailing);

// A contiguous tensor on the device of `beside`.
Tensor empty(Sizes sizes, ScalarType dtype, const Tensor& beside);

// A dense tensor with its dimensions in the memory order of `model`, on the device of `beside`.
Tensor empty_like(const Tensor& model, const Tensor& beside);

Tensor packed(const Tensor& tensor);

// What PyTorch says when that device runs out, which batch-size finders look for.
const char* out_of_memory_words(const Tensor& beside);

// Uninitialised working memory from PyTorch's allocator, on the device of `beside`.
template <class T>
class Scratch {
 public:
  Scratch() = default;
  Scratch(int64_t count, const Tensor& beside)
      : bytes_(
            new Tensor(empty({count, static_cast<int64_t>(sizeof(T))}, ScalarType::Byte, beside))),
        data_(static_cast<T*>(bytes_->mutable_data_ptr())) {}

  T* data() const { return data_; }

 private:
  std::unique_ptr<Tensor> bytes_;
  T* data_ = nullptr;
};

}  // namespace tfgrad
