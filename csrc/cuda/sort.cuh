// Groups rows by id, keeping their order.
#pragma once

#include "cuda/ids.cuh"

namespace tfgrad::cuda {

// The order of `count` rows by id. Ids outside [0, size) come last, with the id `size`.
class SortedRows {
 public:
  SortedRows(const Stream& stream, const Ids& ids, int64_t count, int64_t size);

  const Order& operator*() const { return order_; }

 private:
  Scratch<int64_t> entries_;
  Order order_{};
};

}  // namespace tfgrad::cuda
