// dynamic_partition and its backward pass.
#include <numeric>

#include "cpu/isa.h"
#include "cpu/row_moves.h"

namespace tfgrad::cpu {
namespace {

// A count for each of a few parts, a byte each. In memory, a count would have to wait for its own
// last store, which with few parts is never far back.
struct FewCounts {
  static constexpr int64_t kParts = 8, kRows = 248;

  void add(uint64_t part) { bytes += uint64_t{part < kParts} << (8 * part % 64); }
  int64_t operator[](uint64_t part) const { return bytes >> (8 * part % 64) & 255; }

  uint64_t bytes = 0;
};

// Counts the rows of each part, leaving out at least those with a bad id.
template <class Id>
void count_rows(const Id* ids, Range rows, Shape& counts) {
  const int64_t parts = counts.size();
  if (parts > FewCounts::kParts) {
    for_each_row(
        rows, Constant<1>(), [=](int64_t i) { prefetch_ahead(ids + i); },
        [=, to = counts.data()](int64_t i) {
          return is_within(ids[i], 0, parts) && (++to[ids[i]], true);
        });
    return;
  }
  vectorised<float>([&] {
    for_each_step(rows, 128, [&](int64_t at, int64_t count) {
      FewCounts few;
      prefetch_ahead(ids + at, 128 * sizeof(Id));
      TFGRAD_SIMD
      for (int64_t i = 0; i < count; ++i) few.add(ids[at + i]);
      for (int64_t p = 0; p < parts; ++p) counts[p] += few[p];
    });
  });
}

// A counting sort: each thread counts its rows, which tells it where in each part they lie.
class Deal {
 public:
  Deal(const RowsCall& call, const Tensor& partitions, int64_t parts)
      : ids_(partitions),
        tasks_(std::min(tasks_for(call.count * call.width), call.count / parts + 1)),
        rows_before_(tasks_ + 1) {
    rows_before_[0].resize(parts);
    parallel_tasks(tasks_, [&](int64_t task) {
      Shape counts(parts);
      ids_.visit(
          [&](const auto* ids) { count_rows(ids, piece(ids_.size(), tasks_, task), counts); });
      rows_before_[task + 1] = std::move(counts);
    });
    for (int64_t task = 0; task < tasks_; ++task) {
      for (int64_t p = 0; p < parts; ++p) rows_before_[task + 1][p] += rows_before_[task][p];
    }
    if (std::reduce(sizes().begin(), sizes().end()) != ids_.size()) {
      ids_.check_range(call.op, "partitions", 0, parts);
      fail<RuntimeError>(call.op, "partitions changed during the call");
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
      const Range mine = piece(ids_.size(), tasks_, task);
      ids_.visit([&](const auto* ids) {
        if constexpr (std::is_empty_v<Bytes>) {
          if (parts.size() <= FewCounts::kParts)
            return run_on_few(ids, mine, cursors, prefetch, move);
        }
        for_each_row(
            mine, bytes,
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
  template <class Id, class Byte, class Prefetch, class Move>
  static void run_on_few(const Id* ids, Range rows, std::vector<Cursor<Byte>>& cursors,
                         const Prefetch& any_prefetch, const Move& any_move) {
    vectorised<float>([&] {
      const Prefetch prefetch = any_prefetch;
      const Move move = any_move;
      const Id* const id = ids;
      Byte* starts[FewCounts::kParts];
      int64_t strides[FewCounts::kParts];
      const int64_t parts = cursors.size();
      for (int64_t p = 0; p < parts; ++p)
        starts[p] = cursors[p].row, strides[p] = cursors[p].stride;
      for_each_step(rows, FewCounts::kRows, [&](int64_t at, int64_t count) {
        FewCounts few;
        const auto deal = [&](int64_t i) {
          const uint64_t part = id[i];
          move(i, starts[part] + few[part] * strides[part]);
          few.bytes += uint64_t{1} << (8 * part % 64);
        };
        int64_t i = at;
        for (; i + 8 <= at + count; i += 8) {
          prefetch_ahead(id + i);
          prefetch(i, starts[id[i]] + few[id[i]] * strides[id[i]]);
#pragma GCC unroll 8
          for (int k = 0; k < 8; ++k) deal(i + k);
        }
        for (; i < at + count; ++i) deal(i);
        for (int64_t p = 0; p < parts; ++p) starts[p] += few[p] * strides[p];
      });
    });
  }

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
