// Where a tensor's elements lie, in the order in which a loop visits them.
#pragma once

#include <algorithm>

#include "core/tensor.h"

namespace tfgrad {

// Sizes and strides, outermost first, with neighbours merged wherever they can be.
// It describes at least one element, and has at least one dimension.
struct Layout {
  // Every dimension kept has a size of at least 2, and there are fewer than 2^63 elements.
  static constexpr int kMaxRank = 63;

  Layout() { sizes[0] = 1, strides[0] = 1; }

  // Dimensions [first, last) of `tensor`, in row-major order.
  Layout(const Tensor& tensor, int64_t first, int64_t last) : Layout() {
    const Sizes all_sizes = tensor.sizes(), all_strides = tensor.strides();
    for (int64_t d = first; d < last; ++d) push_inner(all_sizes[d], all_strides[d]);
  }
  explicit Layout(const Tensor& tensor) : Layout(tensor, 0, tensor.dim()) {}

  void push_inner(int64_t size, int64_t stride) {
    if (size == 1) return;
    numel *= size;
    if (inner_size() == 1 || inner_stride() == size * stride) {
      size *= inner_size();
    } else {
      ++rank;
    }
    sizes[rank - 1] = size;
    strides[rank - 1] = stride;
  }

  int64_t inner_size() const { return sizes[rank - 1]; }
  int64_t inner_stride() const { return strides[rank - 1]; }
  bool is_contiguous() const { return rank == 1 && strides[0] == 1; }

  // Splits elements [at, at + count) into runs along the innermost dimension, and calls
  // visit(offset in memory, elements visited before, length) for each.
  template <class Visit>
  void for_each_run(int64_t at, int64_t count, Visit&& visit) const {
    const int inner = rank - 1;
    int64_t coordinates[kMaxRank], offset = 0;
    for (int d = inner; d > 0; at /= sizes[d--]) coordinates[d] = at % sizes[d];
    coordinates[0] = at;
    for (int d = 0; d < inner; ++d) offset += coordinates[d] * strides[d];
    for (int64_t done = 0, skip = coordinates[inner]; done < count; skip = 0) {
      const int64_t length = std::min(sizes[inner] - skip, count - done);
      visit(offset + skip * strides[inner], done, length);
      done += length;
      for (int d = inner - 1; d >= 0; --d) {
        offset += strides[d];
        if (++coordinates[d] < sizes[d]) break;
        offset -= sizes[d] * strides[d];
        coordinates[d] = 0;
      }
    }
  }

  int rank = 1;
  int64_t numel = 1;
  int64_t sizes[kMaxRank];
  int64_t strides[kMaxRank];
};

// A tensor as rows of contiguous bytes, `stride` bytes apart. It is copied only if it must be, and
// if all its rows are one (the gradient of a sum), only that one is.
class ByteRows {
 public:
  ByteRows(const Tensor& tensor, int64_t leading_dims) : owner_(tensor) {
    if (tensor.numel() == 0) return;
    const Layout leading(tensor, 0, leading_dims), row(tensor, leading_dims, tensor.dim());
    const int64_t element_size = tensor.element_size();
    stride = leading.strides[0] * element_size;
    if (leading.rank == 1 && stride == 0 && !row.is_contiguous()) {
      for (int64_t d = 0; d < leading_dims; ++d) owner_ = torch::stable::select(owner_, 0, 0);
      owner_ = packed(owner_);
    } else if (leading.rank > 1 || !row.is_contiguous()) {
      owner_ = packed(tensor);
      stride = row.numel * element_size;
    }
    data = static_cast<const char*>(owner_.const_data_ptr());
  }

  const char* data = nullptr;
  int64_t stride = 0;

 private:
  Tensor owner_;
};

}  // namespace tfgrad
