// out[targets[i]] += weights[i] * table[sources[i]], without the gathered rows.
#include "cpu/isa.h"
#include "cpu/row_moves.h"

namespace tfgrad::cpu {
namespace {

template <class S, class T = Wide<S>>
struct RowSum {
  const S* table;
  const int64_t *sources, *targets;
  const T* weights;
  T* out;
  int64_t rows, width;

  // Adds those of `entries` whose target is in `mine`, in their order.
  void add(Range entries, Range mine) const {
    fill(out + mine.begin * width, mine.size() * width, T(0));
    vectorised<T>([&] {
      for_each_chosen(
          entries,
          [*this, mine](int64_t i) {
            return is_within(targets[i], mine.begin, mine.size()) & is_within(sources[i], 0, rows);
          },
          [*this](int64_t i) {
            prefetch_row(table, sources[i], width), prefetch_row(out, targets[i], width);
          },
          [*this](int64_t i) {
            const S* const from = table + sources[i] * width;
            T* const to = out + targets[i] * width;
            const T weight = weights == nullptr ? T(1) : weights[i];
            TFGRAD_SIMD
            for (int64_t c = 0; c < width; ++c) to[c] += widen(from[c]) * weight;
          });
    });
  }
};

Tensor sum_rows(Tensor table, Tensor sources, Tensor targets, std::optional<Tensor> weights,
                int64_t size) {
  const SumRowsCall call(table, sources, targets, weights, size);
  if (call.out.numel() == 0) return call.out;
  dispatch<kFloats>(table.scalar_type(), [&](auto type) {
    const auto sum = call.arguments<RowSum<typename decltype(type)::type>>();
    const int64_t *const begin = sum.targets, *const end = begin + call.count;
    const bool is_sorted = std::is_sorted(begin, end);
    // Each task owns a range of the result. Unless the targets are sorted, it scans them all.
    const int64_t work = (call.count + size) * sum.width;
    const int64_t tasks = std::min(size, is_sorted ? tasks_for(work) : threads_for(work));
    parallel_tasks(tasks, [&](int64_t task) {
      const Range mine = piece(size, tasks, task);
      sum.add(is_sorted ? Range{std::lower_bound(begin, end, mine.begin) - begin,
                                std::lower_bound(begin, end, mine.end) - begin}
                        : Range{0, call.count},
              mine);
    });
  });
  return call.out;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) { m.impl("sum_rows", boxed<sum_rows>); }

}  // namespace tfgrad::cpu
