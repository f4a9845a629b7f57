// out[targets[i]] += weights[i] * table[sources[i]], without the gathered rows.
#include "core/calls.h"
#include "cuda/sort.cuh"

namespace tfgrad::cuda {
namespace {

// A thread for each element of the result, which adds its entries in their order.
template <class S, class T = Wide<S>>
struct SumRows {
  const S* table;
  const int64_t *sources, *targets;
  const T* weights;
  T* out;
  int64_t rows, width;
  Order order;
  int64_t count, size;

  TFGRAD_DEVICE void operator()() const {
    const int64_t element = grid_thread(), target = element / width;
    if (target >= size) return;
    int64_t at = 0;
    for (int64_t end = count; at < end;) {
      const int64_t middle = (at + end) / 2;
      order.id(order.entries[middle]) < target ? at = middle + 1 : end = middle;
    }
    T sum = 0;
    for (; at < count && order.id(order.entries[at]) == target; ++at) {
      const int64_t i = order.row(order.entries[at], at);
      if (!is_below(sources[i], rows)) continue;
      const T weight = weights == nullptr ? T(1) : weights[i];
      sum += widen(table[sources[i] * width + element % width]) * weight;
    }
    out[element] = sum;
  }
};

Tensor sum_rows(Tensor table, Tensor sources, Tensor targets, std::optional<Tensor> weights,
                int64_t size) {
  const SumRowsCall call(table, sources, targets, weights, size);
  if (call.out.numel() == 0) return call.out;
  const Stream stream("sum_rows", table);
  const SortedRows sorted(stream, {call.targets.const_data_ptr(), 1, true}, call.count, size);
  dispatch<kFloats>(table.scalar_type(), [&](auto type) {
    auto kernel = call.arguments<SumRows<typename decltype(type)::type>>();
    kernel.order = *sorted, kernel.count = call.count, kernel.size = size;
    stream.launch_threads(call.out.numel(), kernel);
  });
  return call.out;
}

}  // namespace

TFGRAD_CUDA_LIBRARY(m) { m.impl("sum_rows", boxed<sum_rows>); }

}  // namespace tfgrad::cuda
