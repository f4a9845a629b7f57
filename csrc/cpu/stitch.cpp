// dynamic_stitch and its backward pass.
#include <mutex>

#include "cpu/isa.h"
#include "cpu/stitch_order.h"

namespace tfgrad::cpu {
namespace {

constexpr int64_t kRowsAhead = 48;

// The largest index, or -1. Raises if one is negative, or not below a given size.
int64_t checked_largest(const std::vector<Ids>& parts, const RowsCall& call,
                        std::optional<int64_t> size) {
  RowsCall by_index = call;
  by_index.width = 1;
  std::mutex mutex;
  uint64_t largest = 0;  // Unsigned, so that a negative index is larger than any other.
  for_each_stretch(parts, by_index, [&](size_t m, Range positions, int64_t) {
    uint64_t mine = 0;
    parts[m].visit([&](const auto* ids) {
      vectorised<float>([&] {
        uint64_t so_far = 0;
        for (int64_t i = positions.begin; i < positions.end; ++i)
          so_far = std::max<uint64_t>(so_far, ids[i]);
        mine = so_far;
      });
    });
    const std::lock_guard lock(mutex);
    largest = std::max(largest, mine);
  });
  if (call.count == 0) return -1;
  if (largest > INT64_MAX || (size && static_cast<int64_t>(largest) >= *size)) {
    for (size_t m = 0; m < parts.size(); ++m)
      parts[m].check_range(call.op, Name("indices", m), 0, size);
  }
  return largest;
}

// Moves one part's rows into the output.
template <class Bytes>
struct Into {
  void move(int64_t i, int64_t index) const {
    copy_row(out + index * bytes, part + i * stride, bytes);
  }
  void prefetch(int64_t i, int64_t row) const {
    prefetch_ahead(part + i * stride, bytes);
    prefetch_target(row_address(out, row, bytes), bytes);
  }
  char* out;
  const char* part;
  int64_t stride;
  Bytes bytes;
};

// Moves rows of the output's gradient into one part's, unless that is null.
template <class Bytes>
struct OutOf {
  void move(int64_t i, int64_t index) const {
    if (part != nullptr) copy_row(part + i * bytes, grad + index * stride, bytes);
  }
  void prefetch(int64_t i, int64_t row) const {
    if (part != nullptr) prefetch_target(part + i * bytes, bytes);
    prefetch_ahead(row_address(grad, row, stride), bytes);
  }
  char* part;
  const char* grad;
  int64_t stride;
  Bytes bytes;
};

bool stitch_sorted(const std::vector<Ids>& parts, const std::vector<ByteRows>& data,
                   const RowsCall& call, const Tensor& result) {
  char* const out = static_cast<char*>(result.mutable_data_ptr());
  return with_row_bytes(call.row_bytes(), are_streamed({result}), [&](auto bytes) {
    const auto mover = [&](int64_t m) {
      return Into<decltype(bytes)>{out, data[m].data, data[m].stride, bytes};
    };
    return Sweep::run(parts, result.size(0), call, bytes, mover, [&](const Sweep::Block& block) {
      if (block.written_rows == block.rows.size()) return;
      const uint8_t* written = block.written.data();
      char* const first = out + block.rows.begin * bytes;
      for (int64_t r = 0, rows = block.rows.size(); r < rows; ++r) {
        keep_row_if(written[r], first + r * bytes, bytes);
      }
    });
  });
}

// A row of one element costs less to overwrite than to find that it will be. So each thread makes
// all the writes to its part of the output, in order.
template <int64_t kBytes>
void stitch_any(const std::vector<Ids>& parts, const std::vector<ByteRows>& data,
                const RowsCall& call, const Tensor& result, Constant<kBytes> bytes) {
  char* const out = static_cast<char*>(result.mutable_data_ptr());
  const int64_t size = result.size(0), owners = threads_for(std::max(size, call.count));
  parallel_tasks(owners, [&](int64_t owner) {
    const Range mine = piece(size, owners, owner);
    std::memset(out + mine.begin * bytes, 0, mine.size() * bytes);
    for (size_t m = 0; m < parts.size(); ++m) {
      parts[m].visit([&, from = data[m].data, stride = data[m].stride](const auto* ids) {
        for_each_chosen<kRowsAhead>(
            {0, parts[m].size()},
            [=](int64_t i) { return is_within(ids[i], mine.begin, mine.size()); },
            [=](int64_t i) { __builtin_prefetch(out + ids[i] * bytes); },
            [=](int64_t i) { copy_row(out + ids[i] * bytes, from + i * stride, bytes); });
      });
    }
  });
}

template <class Bytes>
void stitch_any(const std::vector<Ids>& parts, const std::vector<ByteRows>& data,
                const RowsCall& call, const Tensor& result, Bytes bytes) {
  const int64_t size = result.size(0);
  char* const out = static_cast<char*>(result.mutable_data_ptr());
  const Survivors survivors(parts, size, call);
  parallel_ranges(ceil_div(size, 64), 64 * call.width, [&](Range groups) {
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      if (survivors.writes_all_of_group(group)) continue;
      std::memset(out + group * 64 * bytes, 0, std::min<int64_t>(64, size - group * 64) * bytes);
    }
  });
  for_each_stretch(parts, call, [&](size_t m, Range positions, int64_t before) {
    parts[m].visit([&](const auto* ids) {
      for_each_chosen<kRowsAhead>(
          positions, [survives = survivors.survives() + before](int64_t i) { return survives[i]; },
          [=](int64_t i) { __builtin_prefetch(out + ids[i] * bytes); },
          [out, bytes, ids, from = data[m].data, stride = data[m].stride](int64_t i) {
            copy_row(out + ids[i] * bytes, from + i * stride, bytes);
          });
    });
  });
}

Tensor dynamic_stitch(std::vector<Tensor> indices, std::vector<Tensor> tensors,
                      std::optional<int64_t> size, bool /*feed_overwritten*/) {
  const RowsCall call = check_stitch(indices, tensors, size);
  const std::vector<Ids> parts(indices.begin(), indices.end());
  std::vector<ByteRows> data;
  for (size_t m = 0; m < parts.size(); ++m) data.emplace_back(tensors[m], indices[m].dim());
  const auto allocate = [&](int64_t largest) {
    return size ? call.empty_rows(*size, "size is", *size)
                : call.empty_rows(rows_to_hold(largest), "indices holds", largest);
  };

  if (Sweep::looks_sorted(parts)) {
    int64_t largest = -1;
    for (const Ids& ids : parts)
      largest = std::max(largest, ids.size() > 0 ? ids[ids.size() - 1] : -1);
    const Tensor out = allocate(largest);
    if (out.numel() > 0 && stitch_sorted(parts, data, call, out)) return out;
  }
  const Tensor out = allocate(checked_largest(parts, call, size));
  if (out.numel() == 0) return out;
  with_row_bytes(call.row_bytes(), are_streamed({out}),
                 [&](auto bytes) { stitch_any(parts, data, call, out, bytes); });
  return out;
}

struct Unstitch {
  const std::vector<Ids>& parts;
  const RowsCall& call;
  ByteRows grad;
  int64_t size;
  std::vector<char*> results;  // Null for each part whose gradient is not wanted.
  bool streamed, feed_overwritten;

  bool run_sorted() const;
  void run_any() const;
};

bool Unstitch::run_sorted() const {
  return with_row_bytes(call.row_bytes(), streamed, [&](auto bytes) {
    const auto mover = [&](int64_t m) {
      return OutOf<decltype(bytes)>{results[m], grad.data, grad.stride, bytes};
    };
    return Sweep::run(parts, size, call, bytes, mover, [&](Sweep::Block& block) {
      if (feed_overwritten || block.writes == block.written_rows) return;
      // Backwards, the first write to a row takes its mark, and the rest find it gone.
      for (size_t m = parts.size(); m-- > 0;) {
        parts[m].visit([bytes, to = results[m], stretch = block.stretches[m],
                        first = block.rows.begin, written = block.written.data()](const auto* ids) {
          for (int64_t i = stretch.end; i-- > stretch.begin;) {
            const bool survives = std::exchange(written[ids[i] - first], 0);
            if (to != nullptr) keep_row_if(survives, to + i * bytes, bytes);
          }
        });
      }
    });
  });
}

void Unstitch::run_any() const {
  std::optional<Survivors> survivors;
  if (!feed_overwritten) survivors.emplace(parts, size, call);
  with_row_bytes(call.row_bytes(), streamed, [&](auto bytes) {
    for_each_stretch(parts, call, [&](size_t m, Range positions, int64_t before) {
      if (results[m] == nullptr) return;
      const uint8_t* survives = survivors ? survivors->survives() + before : nullptr;
      char* const to = results[m];
      if (survives != nullptr && std::memchr(survives + positions.begin, 0, positions.size())) {
        std::memset(to + positions.begin * bytes, 0, positions.size() * bytes);
      }
      parts[m].visit([=, from = grad.data, stride = grad.stride](const auto* ids) {
        for_each_chosen<kRowsAhead>(
            positions, [=](int64_t i) { return survives == nullptr || survives[i]; },
            [=](int64_t i) { __builtin_prefetch(from + ids[i] * stride); },
            [=](int64_t i) { copy_row(to + i * bytes, from + ids[i] * stride, bytes); });
      });
    });
  });
}

std::vector<Tensor> dynamic_stitch_backward(Tensor grad, std::vector<Tensor> indices,
                                            std::vector<int64_t> wanted, bool feed_overwritten) {
  const RowsCall call = check_stitch_backward(grad, indices, wanted);
  std::vector<Tensor> gradients;
  std::vector<char*> results(indices.size(), nullptr);
  for (const int64_t m : wanted) {
    gradients.push_back(empty_gathered(call, indices[m]));
    results[m] = static_cast<char*>(gradients.back().mutable_data_ptr());
  }
  if (call.count == 0 || call.width == 0) return gradients;

  const std::vector<Ids> parts(indices.begin(), indices.end());

  const int64_t size = grad.size(0);
  const Unstitch unstitch{
      parts, call, ByteRows(grad, 1), size, results, are_streamed(gradients), feed_overwritten};
  if (size == 0 || !Sweep::looks_sorted(parts) || !unstitch.run_sorted()) {
    checked_largest(parts, call, size);
    unstitch.run_any();
  }
  return gradients;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) {
  m.impl("dynamic_stitch", boxed<dynamic_stitch>);
  m.impl("dynamic_stitch_backward", boxed<dynamic_stitch_backward>);
}

}  // namespace tfgrad::cpu
