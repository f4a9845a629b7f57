// Groups rows by id, keeping their order.
#pragma once

#include "cuda/ids.cuh"

namespace tfgrad::cuda {

struct SortOptions {
  // Each row's entry stays at the row's own position, and holds its place in the order.
  bool inverts = false;
  // If given, 32 bits for each row, which its entry holds in place of its position.
  Ids cargo{};
};

// The order of `count` rows by id. Ids outside [0, size) come last, with the id `size`.
class SortedRows {
 public:
  SortedRows(const Stream& stream, const Ids& ids, int64_t count, int64_t size,
             const SortOptions& options = {});

  const Order& operator*() const { return order_; }

 private:
  Scratch<uint64_t> entries_;
  Order order_{};
};

}  // namespace tfgrad::cuda
