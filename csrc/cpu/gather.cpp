// segment_gather, which is also the backward pass of the segment sums and means.
#include "cpu/row_moves.h"

namespace tfgrad::cpu {

Tensor gather_rows(const RowsCall& call, const Tensor& table, const Tensor& id_tensor,
                   int64_t depth) {
  const Tensor out = empty_gathered(call, id_tensor);
  if (out.numel() == 0) return out;
  const Ids all_ids(id_tensor);
  const ByteRows rows(table, depth);
  const int64_t size = product({table.sizes().data(), static_cast<size_t>(depth)});
  char* const to = static_cast<char*>(out.mutable_data_ptr());
  const bool streamed = are_streamed({out});
  with_row_bytes(call.row_bytes(), streamed, [&](auto bytes) {
    all_ids.visit([&](const auto* ids) {
      parallel_ranges(call.count, call.width, [&](Range mine) {
        write_rows(
            to, mine, bytes, streamed, [=](int64_t i) { prefetch_ahead(ids + i); },
            [=, from = rows.data, stride = rows.stride](int64_t i, char* place) {
              if (__builtin_expect(is_within(ids[i], 0, size), 1)) {
                copy_row(place, from + ids[i] * stride, bytes);
              } else {
                std::memset(place, 0, bytes);
              }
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
