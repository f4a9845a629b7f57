// dynamic_partition and its backward pass. A stable sort by partition gives each row its place.
#include "core/calls.h"
#include "cuda/parts.cuh"
#include "cuda/sort.cuh"

namespace tfgrad::cuda {
namespace {

// Writes where each partition starts in the order, and where the bad ids do. The position and the
// value of the first bad id follow.
struct FindStarts {
  Order order;
  Ids partitions;
  int64_t count, size;
  int64_t* starts;

  TFGRAD_DEVICE void operator()() const {
    const int64_t partition = grid_thread();
    if (partition > size) return;
    const int64_t low = order.start_of(partition, 0, count);
    starts[partition] = low;
    if (partition < size) return;
    const int64_t stray = low < count ? order.row(order.entries[low], low) : -1;
    starts[size + 1] = stray;
    starts[size + 2] = stray >= 0 ? partitions[stray] : 0;
  }
};

struct PartitionRoute {
  static constexpr bool kStreams = false;

  Order order;
  Parts outs;
  const char* data;
  int64_t stride;

  TFGRAD_DEVICE Move operator()(int64_t position, int64_t entry) const {
    const Part& part = outs.parts[order.id(entry)];
    return part.write(position - part.first, data + order.row(entry, position) * stride);
  }
};

// It does not wait to compare the gradients' sizes with the partitions': a row whose place is
// outside its partition's gradient gets 0.
struct UnpartitionRoute {
  static constexpr bool kStreams = false;

  Order places;
  Parts grads;
  char* result;
  int64_t row_bytes;

  TFGRAD_DEVICE Move operator()(int64_t row, int64_t entry) const {
    char* const to = result + row * row_bytes;
    if (places.id(entry) >= grads.size) return {nullptr, to};
    const Part& part = grads.parts[places.id(entry)];
    const int64_t place = places.row(entry, row) - part.first;
    return is_below(place, part.count) ? part.read(place, to) : Move{nullptr, to};
  }
};

std::vector<Tensor> dynamic_partition(Tensor data, Tensor partitions, int64_t size) {
  const RowsCall call = check_partition(data, partitions, size);
  const Stream stream(call.op, *call.beside);
  const HeldIds ids(stream, partitions);
  const SortedRows sorted(stream, *ids, call.count, size);
  const Order& order = *sorted;
  const auto found = stream.scratch<int64_t>(size + 3);
  stream.launch_threads(size + 1, FindStarts{order, *ids, call.count, size, found.data()});
  const ByteRows rows(on_device(stream, data), partitions.dim());
  const Shape starts = stream.read(found.data(), size + 3);
  if (starts[size + 1] >= 0) {
    fail_out_of_range(call.op, "partitions", partitions, starts[size + 1], starts[size + 2], size);
  }

  std::vector<Tensor> outs;
  PartList list(stream, size);
  for (int64_t p = 0; p < size; ++p) {
    const int64_t count = starts[p + 1] - starts[p];
    outs.push_back(call.empty_rows(count, "a partition's row count is", count));
    list.add(count);
    list.write_to(outs.back(), call.row_bytes());
  }
  if (data.numel() == 0) return outs;
  move_rows(stream, RowMover(call.count, call.row_bytes(), address(rows.data) | rows.stride),
            order.entries, PartitionRoute{order, list.send(), rows.data, rows.stride});
  return outs;
}

Tensor dynamic_partition_backward(std::vector<Tensor> grads, Tensor partitions) {
  const RowsCall call = check_partition_backward(grads, partitions);
  const Stream stream(call.op, *call.beside);
  const Tensor result = empty_gathered(call, partitions);
  if (result.numel() == 0) return result;
  const HeldIds ids(stream, partitions);
  const SortedRows places(stream, *ids, call.count, grads.size(), {.inverts = true});
  PartList list(stream, grads.size());
  for (const Tensor& grad : grads) {
    list.add(grad.size(0));
    list.read_from(grad, 1);
  }
  const UnpartitionRoute route{*places, list.send(), static_cast<char*>(result.mutable_data_ptr()),
                               call.row_bytes()};
  move_rows(stream, RowMover(call.count, call.row_bytes(), list.alignment()), (*places).entries,
            route);
  return result;
}

}  // namespace

TFGRAD_CUDA_LIBRARY(m) {
  m.impl("dynamic_partition", boxed<dynamic_partition>);
  m.impl("dynamic_partition_backward", boxed<dynamic_partition_backward>);
}

}  // namespace tfgrad::cuda
