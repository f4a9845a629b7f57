// The checks and allocations of each op that do not look at values, shared by the backends.
// The fake kernels in tfgrad_torch promise the same shapes and strides.
#pragma once

#include "core/checks.h"
#include "core/dispatch.h"
#include "core/layout.h"

namespace tfgrad {

class PointwiseCall {
 public:
  // `grad` is null in the forward pass.
  PointwiseCall(const char* op, Name x_name, const Tensor& x, Name y_name, const Tensor& y,
                const Tensor* grad, unsigned families);

  bool is_broadcast(const Tensor& operand) const { return !operand.sizes().equals(shape); }
  // Laid out like the first operand that has the result's shape.
  Tensor empty_result() const;
  // Laid out like the result, or contiguous if the operand is broadcast.
  Tensor empty_gradient(const Tensor& operand) const;

  // Makes loops visit elements in the memory order of `full`, which has the result's shape.
  void follow(const Tensor& full);
  // An operand, result or gradient in that order, with a stride of 0 where it is broadcast.
  Layout layout_of(const Tensor& tensor) const;
  // The size of dimension d in that order, and whether `tensor` is broadcast along it.
  int64_t loop_size(size_t d) const { return shape[order_[d]]; }
  bool repeats_along(const Tensor& tensor, size_t d) const;

  Shape shape;
  int64_t numel;
  const Tensor* beside;  // A tensor on the call's device.

 private:
  const Tensor* lead_ = nullptr;
  ScalarType dtype_;
  std::vector<int> order_;
};

// The loop of `term`, whose `a` and `y` must broadcast to the shape of `x`.
PointwiseCall check_term(const Tensor& a, const Tensor& x, const Tensor& y);

// What a call on rows works with: `count` ids, each for a row of `width` elements.
struct RowsCall {
  // Allocates [rows, *row_shape], once sure that it fits. `cause` and `value` are for the message.
  Tensor empty_rows(int64_t rows, const char* cause, int64_t value) const;
  int64_t row_bytes() const { return product({width, static_cast<int64_t>(like->element_size())}); }

  const char* op;
  const Tensor* like;    // A tensor of the rows' dtype.
  const Tensor* beside;  // A tensor on the call's device.
  Sizes row_shape;
  int64_t count;
  int64_t width;
};

// The number of rows that holds `largest_id`, short of overflow.
inline int64_t rows_to_hold(int64_t largest_id) {
  return std::clamp<int64_t>(largest_id, -1, INT64_MAX - 1) + 1;
}

RowsCall check_segment(const char* op, const Tensor& data, const Tensor& ids,
                       std::optional<int64_t> num_segments, bool sorted, unsigned families);

// `data` and `out` must be there if the rule reads them.
RowsCall check_segment_backward(const char* op, const Tensor& grad, const Tensor& ids,
                                const std::optional<Tensor>& data, const std::optional<Tensor>& out,
                                bool reads_data, unsigned families);

RowsCall check_gather(const char* op, Name table_name, const Tensor& table, Name ids_name,
                      const Tensor& ids, unsigned families);

// Allocates [*ids.shape, *row_shape].
Tensor empty_gathered(const RowsCall& call, const Tensor& ids);

RowsCall check_stitch(const std::vector<Tensor>& indices, const std::vector<Tensor>& data,
                      std::optional<int64_t> size);

RowsCall check_stitch_backward(const Tensor& grad, const std::vector<Tensor>& indices,
                               const std::vector<int64_t>& wanted);

RowsCall check_partition(const Tensor& data, const Tensor& partitions, int64_t num_partitions);

// The caller still has to match each gradient's row count with its partition's.
RowsCall check_partition_backward(const std::vector<Tensor>& grads, const Tensor& partitions);

// Allocates `runs` times `length` blocks of four words, or of the floats made of them.
Tensor empty_philox(const Tensor& state, int64_t runs, int64_t length, ScalarType dtype);

// The arguments of `sum_rows`, packed, and its result, which is float32 for 16-bit floats.
struct SumRowsCall {
  SumRowsCall(const Tensor& table, const Tensor& sources, const Tensor& targets,
              const std::optional<Tensor>& weights, int64_t size);

  template <class Kernel>
  Kernel arguments() const {
    Kernel kernel{};
    kernel.table = static_cast<decltype(kernel.table)>(table.const_data_ptr());
    kernel.sources = static_cast<const int64_t*>(sources.const_data_ptr());
    kernel.targets = static_cast<const int64_t*>(targets.const_data_ptr());
    if (weights) kernel.weights = static_cast<decltype(kernel.weights)>(weights->const_data_ptr());
    kernel.out = static_cast<decltype(kernel.out)>(out.mutable_data_ptr());
    kernel.rows = table.size(0), kernel.width = out.numel() / out.size(0);
    return kernel;
  }

  Tensor table, sources, targets, out;
  std::optional<Tensor> weights;
  int64_t count;
};

}  // namespace tfgrad
