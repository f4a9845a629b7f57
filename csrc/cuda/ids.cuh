// Index tensors, as kernels read them.
#pragma once

#include "core/layout.h"
#include "cuda/upload.cuh"

namespace tfgrad::cuda {

TFGRAD_HD bool is_below(int64_t id, int64_t size) {
  return static_cast<uint64_t>(id) < static_cast<uint64_t>(size);  // So is no negative id.
}

// The values of an int32 or int64 tensor in row-major order.
struct Ids {
  const void* data;
  int64_t stride;
  bool is_int64;

  TFGRAD_DEVICE int64_t operator[](int64_t position) const {
    return is_int64 ? static_cast<const int64_t*>(data)[position * stride]
                    : static_cast<const int32_t*>(data)[position * stride];
  }

  // Reads the ids at first, first + step and so on, all in flight at once. From `end` on, -1.
  template <bool kStreams = false, int kCount>
  TFGRAD_DEVICE void load(int64_t (&ids)[kCount], int64_t first, int step, int64_t end) const {
    const int left = end - first < kCount * step ? end - first : kCount * step;
    const auto read = [&](const auto* from) {
      from += first * stride;
      TFGRAD_UNROLL
      for (int k = 0; k < kCount; ++k, from += step * stride) {
        ids[k] = k * step < left ? load_word<kStreams>(from) : -1;
      }
    };
    is_int64 ? read(static_cast<const int64_t*>(data)) : read(static_cast<const int32_t*>(data));
  }

  template <bool kStreams, int kCount>
  TFGRAD_DEVICE void load_at(int64_t (&ids)[kCount], const int64_t (&positions)[kCount]) const {
    const auto read = [&](const auto* from) {
      TFGRAD_UNROLL
      for (int k = 0; k < kCount; ++k) ids[k] = load_word<kStreams>(from + positions[k] * stride);
    };
    is_int64 ? read(static_cast<const int64_t*>(data)) : read(static_cast<const int32_t*>(data));
  }

  // Calls visit(position, id) for begin, begin + step and so on.
  template <int kInFlight = 4, class Visit>
  TFGRAD_DEVICE void for_each(int64_t begin, int64_t end, int step, const Visit& visit) const {
    TFGRAD_NO_UNROLL
    for (int64_t first = begin; first < end; first += kInFlight * step) {
      int64_t ids[kInFlight];
      load(ids, first, step, end);
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        if (first + k * step < end) visit(first + k * step, ids[k]);
      }
    }
  }
};

// Keeps the memory of Ids alive. The tensor is copied only if one stride cannot describe it.
class HeldIds {
 public:
  explicit HeldIds(const Tensor& tensor) : tensor_(tensor) {
    if (tensor.numel() == 0) return;
    const Layout layout(tensor);
    if (layout.rank > 1) tensor_ = packed(tensor);
    ids_ = {tensor_.const_data_ptr(), layout.rank > 1 ? 1 : layout.strides[0],
            tensor.scalar_type() == ScalarType::Long};
  }
  HeldIds(const Stream& stream, const Tensor& tensor) : HeldIds(on_device(stream, tensor)) {}

  const Ids& operator*() const { return ids_; }

 private:
  Tensor tensor_;
  Ids ids_{};
};

// An order in which to visit rows. An entry is either the id of the row at its own position, or,
// after a sort, an id above `row_bits` bits that hold its row's position.
struct Order {
  Ids entries;
  int row_bits = 0;

  TFGRAD_HD bool is_permuted() const { return row_bits > 0; }
  TFGRAD_HD int64_t row_mask() const { return (int64_t{1} << row_bits) - 1; }
  TFGRAD_DEVICE int64_t id(int64_t entry) const { return entry >> row_bits; }
  TFGRAD_DEVICE int64_t row(int64_t entry, int64_t position) const {
    return is_permuted() ? entry & row_mask() : position;
  }
  // In a sorted order, the first position of [low, high) with at least that id, or else `high`.
  TFGRAD_DEVICE int64_t start_of(int64_t wanted, int64_t low, int64_t high) const {
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (id(entries[middle]) < wanted) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

}  // namespace tfgrad::cuda
