// dynamic_partition and its backward pass.
#include "cpu/row_moves.h"

namespace tfgrad::cpu {
namespace {

// A counting sort: each thread counts its rows, which tells it where in each part they lie.
class Deal {
 public:
  Deal(const RowsCall& call, const Tensor& partitions, int64_t parts)
      : ids_(partitions),
        tasks_(std::min(threads_for(call.count * call.width), call.count / parts + 1)),
        rows_before_(tasks_ + 1) {
    std::atomic<bool> valid = true;
    rows_before_[0].resize(parts);
    parallel_tasks(tasks_, [&](int64_t task) {
      Shape counts(parts);
      ids_.visit([&, rows = piece(ids_.size(), tasks_, task)](const auto* ids) {
        const int64_t end = for_each_row(
            rows, Constant<1>(), [=](int64_t i) { prefetch_ahead(ids + i); },
            [ids, parts, to = counts.data()](int64_t i) {
              return is_within(ids[i], 0, parts) && (++to[ids[i]], true);
            });
        if (end != rows.end) valid = false;
      });
      rows_before_[task + 1] = std::move(counts);
    });
    if (!valid) {
      ids_.check_range(call.op, "partitions", 0, parts);
      fail<RuntimeError>(call.op, "partitions changed during the call");
    }
    for (int64_t task = 0; task < tasks_; ++task) {
      for (int64_t p = 0; p < parts; ++p) rows_before_[task + 1][p] += rows_before_[task][p];
    }
  }

  const Shape& sizes() const { return rows_before_.back(); }

  // Where a part's rows are.
  template <class Byte>
  struct Cursor {
    Byte* row;
    int64_t stride;
  };

  // Calls move(position, the row's place in its part) for every row, and prefetch likewise.
  template <class Byte, class Bytes, class Prefetch, class Move>
  void run(const std::vector<Cursor<Byte>>& parts, Bytes bytes, const Prefetch& prefetch,
           const Move& move) const {
    parallel_tasks(tasks_, [&](int64_t task) {
      std::vector<Cursor<Byte>> cursors = parts;
      for (size_t p = 0; p < parts.size(); ++p)
        cursors[p].row += rows_before_[task][p] * parts[p].stride;
      ids_.visit([&](const auto* ids) {
        for_each_row(
            piece(ids_.size(), tasks_, task), bytes,
            [=, next = cursors.data()](int64_t i) {
              prefetch_ahead(ids + i);
              prefetch(i, next[ids[i]].row);
            },
            [=, next = cursors.data()](int64_t i) {
              Cursor<Byte>& cursor = next[ids[i]];
              move(i, std::exchange(cursor.row, cursor.row + cursor.stride));
              return true;
            });
      });
    });
  }

 private:
  Ids ids_;
  int64_t tasks_;
  std::vector<Shape> rows_before_;  // By task, then by part.
};

std::vector<Tensor> dynamic_partition(Tensor data, Tensor partitions, int64_t num_partitions) {
  const RowsCall call = check_partition(data, partitions, num_partitions);
  const Deal deal(call, partitions, num_partitions);
  std::vector<Tensor> outs;
  std::vector<Deal::Cursor<char>> parts;
  for (const int64_t size : deal.sizes()) {
    outs.push_back(call.empty_rows(size, "a partition's row count is", size));
    parts.push_back({static_cast<char*>(outs.back().mutable_data_ptr()), call.row_bytes()});
  }
  if (data.numel() == 0) return outs;
  const ByteRows rows(data, partitions.dim());
  with_row_bytes(call.row_bytes(), are_streamed(outs), [&](auto bytes) {
    const auto row = [from = rows.data, stride = rows.stride](int64_t i) {
      return from + i * stride;
    };
    deal.run(
        parts, bytes,
        [=](int64_t i, char* to) {
          prefetch_ahead(row(i), bytes);
          prefetch_target(to, bytes);
        },
        [=](int64_t i, char* to) { copy_row(to, row(i), bytes); });
  });
  return outs;
}

Tensor dynamic_partition_backward(std::vector<Tensor> grads, Tensor partitions) {
  const RowsCall call = check_partition_backward(grads, partitions);
  const Deal deal(call, partitions, grads.size());
  std::vector<ByteRows> rows;
  std::vector<Deal::Cursor<const char>> parts;
  for (size_t p = 0; p < grads.size(); ++p) {
    check_shape(call.op, Name("grads", p), grads[p], concat({deal.sizes()[p]}, call.row_shape));
    rows.emplace_back(grads[p], 1);
    parts.push_back({rows.back().data, rows.back().stride});
  }
  const Tensor result = empty_gathered(call, partitions);
  if (result.numel() == 0) return result;
  char* const to = static_cast<char*>(result.mutable_data_ptr());
  with_row_bytes(call.row_bytes(), are_streamed({result}), [&](auto bytes) {
    deal.run(
        parts, bytes,
        [=](int64_t i, const char* from) {
          prefetch_ahead(from, bytes);
          prefetch_target(to + i * bytes, bytes);
        },
        [=](int64_t i, const char* from) { copy_row(to + i * bytes, from, bytes); });
  });
  return result;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) {
  m.impl("dynamic_partition", boxed<dynamic_partition>);
  m.impl("dynamic_partition_backward", boxed<dynamic_partition_backward>);
}

}  // namespace tfgrad::cpu
