#include "core/calls.h"

#include <numeric>

namespace tfgrad {
namespace {

// Each partition is a tensor of its own, so a stray count would exhaust memory slowly.
constexpr int64_t kMostPartitions = 1 << 24;

RowsCall rows_call(const char* op, const Tensor& like, const CommonDevice& device, Sizes row_shape,
                   int64_t count) {
  return {op, &like, &device.tensor(), row_shape, count, product(row_shape)};
}

Sizes shape_of_rows(const char* op, Name name, const Tensor& table) {
  if (table.dim() == 0) fail<ValueError>(op, name, " must have rows, but has shape []");
  return drop_front(table.sizes(), 1);
}

void check_same_rows(const char* op, Name name, Sizes rows, Name first_name, Sizes first) {
  if (!rows.equals(first)) {
    fail<ValueError>(op, name, " has rows of shape ", describe(rows), ", but ", first_name,
                     " has rows of shape ", describe(first));
  }
}

bool broadcasts_to(Sizes sizes, Sizes full) {
  return sizes.size() <= full.size() &&
         std::equal(sizes.rbegin(), sizes.rend(), full.rbegin(),
                    [](int64_t size, int64_t whole) { return size == whole || size == 1; });
}

}  // namespace

PointwiseCall::PointwiseCall(const char* op, Name x_name, const Tensor& x, Name y_name,
                             const Tensor& y, const Tensor* grad, unsigned families) {
  CommonDevice device(op);
  device.add(x_name, x).add(y_name, y);
  check_dtype(op, x_name, x, families);
  check_same_dtype(op, y_name, y, x_name, x);
  dtype_ = x.scalar_type();

  const Sizes a = x.sizes(), b = y.sizes();
  shape.resize(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= shape.size(); ++back) {
    const int64_t m = back <= a.size() ? a[a.size() - back] : 1;
    const int64_t n = back <= b.size() ? b[b.size() - back] : 1;
    if (m != n && m != 1 && n != 1) {
      fail<ValueError>(op, x_name, " of shape ", describe(a), " and ", y_name, " of shape ",
                       describe(b), " do not broadcast");
    }
    shape[shape.size() - back] = m == 1 ? n : m;
  }
  if (grad != nullptr) {
    device.add("grad", *grad);
    check_same_dtype(op, "grad", *grad, x_name, x);
    check_shape(op, "grad", *grad, shape);
  }
  beside = &device.tensor();
  numel = product(shape);
  check_allocation(op, "the result's element count is", numel, numel, {}, x, *beside);
  lead_ = !is_broadcast(x) ? &x : !is_broadcast(y) ? &y : nullptr;
  order_.resize(shape.size());
  std::iota(order_.begin(), order_.end(), 0);
}

Tensor PointwiseCall::empty_result() const {
  return lead_ != nullptr ? empty_like(*lead_, *beside) : empty(shape, dtype_, *beside);
}

Tensor PointwiseCall::empty_gradient(const Tensor& operand) const {
  return is_broadcast(operand) ? empty(operand.sizes(), dtype_, *beside) : empty_result();
}

void PointwiseCall::follow(const Tensor& full) {
  if (full.is_contiguous()) return;
  const Sizes strides = full.strides();
  std::stable_sort(order_.begin(), order_.end(),
                   [&](int a, int b) { return strides[a] > strides[b]; });
}

Layout PointwiseCall::layout_of(const Tensor& tensor) const {
  const Sizes sizes = tensor.sizes(), strides = tensor.strides();
  const int missing = shape.size() - sizes.size();
  Layout layout;
  for (const int d : order_) {
    layout.push_inner(shape[d], d < missing || sizes[d - missing] == 1 ? 0 : strides[d - missing]);
  }
  return layout;
}

bool PointwiseCall::repeats_along(const Tensor& tensor, size_t d) const {
  const int64_t own = order_[d] - (static_cast<int64_t>(shape.size()) - tensor.dim());
  return own < 0 || tensor.size(own) == 1;
}

PointwiseCall check_term(const Tensor& a, const Tensor& x, const Tensor& y) {
  const char* op = "term";
  PointwiseCall call(op, "x", x, "y", y, nullptr, kPrecise);
  CommonDevice(op).add("x", x).add("a", a);
  check_same_dtype(op, "a", a, "x", x);
  if (call.is_broadcast(x) || !broadcasts_to(a.sizes(), call.shape)) {
    fail<ValueError>(op, "a of shape ", describe(a.sizes()), " and y of shape ",
                     describe(y.sizes()), " must broadcast to the shape of x, ",
                     describe(x.sizes()));
  }
  if (x.is_cpu() && !(a.is_cpu() && y.is_cpu())) {
    fail<ValueError>(op, "x is on the CPU, but a or y is not");
  }
  return call;
}

Tensor RowsCall::empty_rows(int64_t rows, const char* cause, int64_t value) const {
  check_allocation(op, cause, value, rows, row_shape, *like, *beside);
  return empty(concat({rows}, row_shape), like->scalar_type(), *beside);
}

RowsCall check_segment(const char* op, const Tensor& data, const Tensor& ids,
                       std::optional<int64_t> num_segments, bool sorted, unsigned families) {
  CommonDevice device(op);
  device.add("data", data).add("segment_ids", ids);
  check_dtype(op, "data", data, families);
  if (sorted && ids.dim() != 1) {
    fail<ValueError>(op, "segment_ids must be 1-D, but has shape ", describe(ids.sizes()));
  }
  if (num_segments) check_size(op, "num_segments", *num_segments);
  return rows_call(op, data, device, row_shape(op, "data", data, "segment_ids", ids), ids.numel());
}

RowsCall check_segment_backward(const char* op, const Tensor& grad, const Tensor& ids,
                                const std::optional<Tensor>& data, const std::optional<Tensor>& out,
                                bool reads_data, unsigned families) {
  const RowsCall call = check_gather(op, "grad", grad, "segment_ids", ids, families);
  if (!reads_data) return call;
  if (!data || !out) fail<ValueError>(op, data ? "out" : "data", " is None, but must be a tensor");
  CommonDevice(op).add("grad", grad).add("data", *data).add("out", *out);
  check_same_dtype(op, "data", *data, "grad", grad);
  check_same_dtype(op, "out", *out, "grad", grad);
  check_shape(op, "data", *data, concat(ids.sizes(), call.row_shape));
  check_shape(op, "out", *out, grad.sizes());
  return call;
}

RowsCall check_gather(const char* op, Name table_name, const Tensor& table, Name ids_name,
                      const Tensor& ids, unsigned families) {
  CommonDevice device(op);
  device.add(table_name, table).add(ids_name, ids);
  check_dtype(op, table_name, table, families);
  check_dtype(op, ids_name, ids, kIndices);
  return rows_call(op, table, device, shape_of_rows(op, table_name, table), ids.numel());
}

Tensor empty_gathered(const RowsCall& call, const Tensor& ids) {
  const int64_t count = ids.numel();
  check_allocation(call.op, "the number of ids is", count, count, call.row_shape, *call.like,
                   *call.beside);
  return empty(concat(ids.sizes(), call.row_shape), call.like->scalar_type(), *call.beside);
}

RowsCall check_stitch(const std::vector<Tensor>& indices, const std::vector<Tensor>& data,
                      std::optional<int64_t> size) {
  const char* op = "dynamic_stitch";
  if (indices.size() != data.size()) {
    fail<ValueError>(op, "indices has ", indices.size(), " tensors, but data has ", data.size());
  }
  if (data.empty())
    fail<ValueError>(op, "indices and data are [], but must hold at least one tensor");
  if (size) check_size(op, "size", *size);
  CommonDevice device(op);
  Sizes first;
  int64_t count = 0;
  for (int64_t m = 0; m < static_cast<int64_t>(data.size()); ++m) {
    device.add({"data", m}, data[m]).add({"indices", m}, indices[m]);
    check_same_dtype(op, {"data", m}, data[m], {"data", 0}, data[0]);
    const Sizes rows = row_shape(op, {"data", m}, data[m], {"indices", m}, indices[m]);
    if (m == 0) first = rows;
    check_same_rows(op, {"data", m}, rows, {"data", 0}, first);
    count += indices[m].numel();
  }
  check_dtype(op, {"data", 0}, data[0], kAnyDType);
  return rows_call(op, data[0], device, first, count);
}

RowsCall check_stitch_backward(const Tensor& grad, const std::vector<Tensor>& indices,
                               const std::vector<int64_t>& wanted) {
  const char* op = "dynamic_stitch_backward";
  const int64_t parts = indices.size();
  CommonDevice device(op);
  device.add("grad", grad);
  check_dtype(op, "grad", grad, kAnyDType);
  int64_t count = 0, previous = -1;
  for (int64_t m = 0; m < parts; ++m) {
    device.add({"indices", m}, indices[m]);
    check_dtype(op, {"indices", m}, indices[m], kIndices);
    count += indices[m].numel();
  }
  for (const int64_t m : wanted) {
    if (m <= previous || m >= parts) {
      fail<IndexError>(op, "wanted is ", describe(wanted), ", but must rise within [0, ", parts,
                       ")");
    }
    previous = m;
  }
  return rows_call(op, grad, device, shape_of_rows(op, "grad", grad), count);
}

RowsCall check_partition(const Tensor& data, const Tensor& partitions, int64_t num_partitions) {
  const char* op = "dynamic_partition";
  CommonDevice device(op);
  device.add("data", data).add("partitions", partitions);
  check_dtype(op, "data", data, kAnyDType);
  check_size(op, "num_partitions", num_partitions, 1);
  if (num_partitions > kMostPartitions) {
    fail_too_large(op, "num_partitions is", num_partitions, data);
  }
  return rows_call(op, data, device, row_shape(op, "data", data, "partitions", partitions),
                   partitions.numel());
}

RowsCall check_partition_backward(const std::vector<Tensor>& grads, const Tensor& partitions) {
  const char* op = "dynamic_partition_backward";
  if (grads.empty()) fail<ValueError>(op, "grads is [], but must hold at least one tensor");
  const RowsCall call =
      check_gather(op, {"grads", 0}, grads[0], "partitions", partitions, kAnyDType);
  for (int64_t p = 1; p < static_cast<int64_t>(grads.size()); ++p) {
    CommonDevice(op).add({"grads", 0}, grads[0]).add({"grads", p}, grads[p]);
    check_same_dtype(op, {"grads", p}, grads[p], {"grads", 0}, grads[0]);
    check_same_rows(op, {"grads", p}, shape_of_rows(op, {"grads", p}, grads[p]), {"grads", 0},
                    call.row_shape);
  }
  return call;
}

Tensor empty_philox(const Tensor& state, int64_t runs, int64_t length, ScalarType dtype) {
  const char* op = "philox";
  CommonDevice(op).add("state", state);
  check_shape(op, "state", state, {3});
  check_size(op, "runs", runs);
  check_size(op, "length", length);
  const bool is_double = dtype == ScalarType::Double;
  if (state.scalar_type() != ScalarType::Long ||
      !(is_double || dtype == ScalarType::Float || dtype == ScalarType::Half ||
        dtype == ScalarType::BFloat16 || dtype == ScalarType::Int)) {
    fail<ValueError>(op, "state must be int64, and dtype int32 or a float");
  }
  const int64_t blocks = product({runs, length});
  check_allocation(op, "the number of blocks is", blocks, blocks, {2}, state, state);
  return empty({blocks * (is_double ? 2 : 4)}, dtype, state);
}

SumRowsCall::SumRowsCall(const Tensor& given_table, const Tensor& given_sources,
                         const Tensor& given_targets, const std::optional<Tensor>& given_weights,
                         int64_t size) {
  const char* op = "sum_rows";
  const RowsCall call = check_gather(op, "table", given_table, "sources", given_sources, kFloats);
  count = call.count;
  const ScalarType wide =
      given_table.scalar_type() == ScalarType::Double ? ScalarType::Double : ScalarType::Float;
  const auto vector = [&](const char* name, const Tensor& tensor, ScalarType dtype) {
    CommonDevice(op).add("table", given_table).add(name, tensor);
    check_shape(op, name, tensor, {count});
    if (tensor.scalar_type() != dtype) {
      fail<ValueError>(op, name, " must have dtype ", torch::headeronly::toString(dtype));
    }
    return packed(tensor);
  };
  sources = vector("sources", given_sources, ScalarType::Long);
  targets = vector("targets", given_targets, ScalarType::Long);
  if (given_weights) weights = vector("weights", *given_weights, wide);
  check_size(op, "size", size);
  check_allocation(op, "size is", size, size, call.row_shape, given_table, given_table);
  table = packed(given_table);
  out = empty(concat({size}, call.row_shape), wide, given_table);
}

}  // namespace tfgrad
