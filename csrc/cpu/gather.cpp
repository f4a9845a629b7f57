// segment_gather, which is also the backward pass of the segment sums and means.
#include "cpu/ids.h"
#include "cpu/parallel.h"

namespace tfgrad::cpu {

void gather_rows(const Tensor& table, const Ids& ids, const Tensor& out) {
  if (out.numel() == 0) return;
  const int64_t width = out.numel() / ids.size(), table_rows = table.size(0);
  const ByteRows rows(table, 1);
  char* const result = static_cast<char*>(out.mutable_data_ptr());
  with_row_bytes(width * out.element_size(), [&](auto bytes) {
    ids.visit([&](const auto* id) {
      parallel_ranges(ids.size(), width, [&](Range range) {
        // Locals, since a store through char* might change anything that is captured.
        const auto [from, stride, to, size, limit, index] =
            std::tuple(rows.data, rows.stride, result, bytes, table_rows, id);
        for (int64_t i = range.begin; i < range.end; ++i) {
          if (is_within(index[i], 0, limit)) {
            std::memcpy(to + i * size, from + index[i] * stride, size);
          } else {
            std::memset(to + i * size, 0, size);
          }
        }
      });
    });
  });
}

namespace {

Tensor segment_gather(Tensor table, Tensor ids) {
  const RowsCall call = check_gather("segment_gather", "table", table, "ids", ids, kAnyDType);
  const Tensor out = empty_gathered(call, ids);
  gather_rows(table, Ids(ids), out);
  return out;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) { m.impl("segment_gather", boxed<segment_gather>); }

}  // namespace tfgrad::cpu
