// Index tensors.
#pragma once

#include "core/calls.h"

namespace tfgrad::cpu {

// The values of an int32 or int64 tensor in row-major order.
class Ids {
 public:
  explicit Ids(const Tensor& tensor)
      : tensor_(packed(tensor)),
        data_(tensor_.const_data_ptr()),
        size_(tensor_.numel()),
        is_int64_(tensor_.scalar_type() == ScalarType::Long) {}

  int64_t size() const { return size_; }

  // Calls body(pointer to the values), with the pointer's own type.
  template <class Body>
  auto visit(const Body& body) const {
    return is_int64_ ? body(static_cast<const int64_t*>(data_))
                     : body(static_cast<const int32_t*>(data_));
  }

  int64_t operator[](int64_t position) const {
    return visit([&](const auto* ids) -> int64_t { return ids[position]; });
  }

  // The first position whose id is at least `id`. If the ids are not sorted, it is still in
  // [0, size()] and never falls as `id` grows.
  int64_t lower_bound(int64_t id) const {
    int64_t low = 0, high = size_;
    while (low < high) {
      const int64_t middle = low + (high - low) / 2;
      if ((*this)[middle] < id) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  // Raises for the first id outside [lowest, limit). Loops only note that they met a bad id, and
  // leave finding it to this.
  void check_range(const char* op, Name name, int64_t lowest, std::optional<int64_t> limit) const {
    for (int64_t i = 0; i < size_; ++i) {
      const int64_t id = (*this)[i];
      if (id < lowest || (limit && id >= *limit)) {
        fail_out_of_range(op, name, tensor_, i, id, limit.value_or(0));
      }
    }
  }

 private:
  Tensor tensor_;
  const void* data_;
  int64_t size_;
  bool is_int64_;
};

// Whether begin <= id < begin + size, in one comparison.
inline bool is_within(int64_t id, int64_t begin, int64_t size) {
  return static_cast<uint64_t>(id) - static_cast<uint64_t>(begin) < static_cast<uint64_t>(size);
}

template <int64_t kValue>
using Constant = std::integral_constant<int64_t, kValue>;

}  // namespace tfgrad::cpu
