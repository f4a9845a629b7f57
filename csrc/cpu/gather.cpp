// segment_gather, which is also the backward pass of the segment sums and means.
#include "cpu/row_moves.h"

namespace tfgrad::cpu {

Tensor gather_rows(const RowsCall& call, const Tensor& table, const Tensor& id_tensor) {
  const Tensor out = empty_gathered(call, id_tensor);
  if (out.numel() == 0) return out;
  const Ids all_ids(id_tensor);
  const ByteRows rows(table, 1);
  const int64_t size = table.size(0);
  char* const to = static_cast<char*>(out.mutable_data_ptr());
  with_row_bytes(call.row_bytes(), are_streamed({out}), [&](auto bytes) {
    all_ids.visit([&](const auto* ids) {
      parallel_ranges(call.count, call.width, [&](Range mine) {
        for_each_row(
            mine, bytes,
            [=](int64_t i) {
              prefetch_ahead(ids + i);
              prefetch_target(to + i * bytes, bytes);
            },
            [=, from = rows.data, stride = rows.stride](int64_t i) {
              if (__builtin_expect(is_within(ids[i], 0, size), 1)) {
                copy_row(to + i * bytes, from + ids[i] * stride, bytes);
              } else {
                std::memset(to + i * bytes, 0, bytes);
              }
              return true;
            });
      });
    });
  });
  return out;
}

namespace {

Tensor segment_gather(Tensor table, Tensor ids) {
  return gather_rows(check_gather("segment_gather", "table", table, "ids", ids, kAnyDType), table,
                     ids);
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) { m.impl("segment_gather", boxed<segment_gather>); }

}  // namespace tfgrad::cpu
