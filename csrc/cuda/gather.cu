#include "core/calls.h"
#include "cuda/gather.cuh"
#include "cuda/move_rows.cuh"

namespace tfgrad::cuda {
namespace {

struct GatherRoute {
  static constexpr bool kStreams = true;

  const char* table;
  int64_t stride, size;
  char* out;
  int64_t row_bytes;

  TFGRAD_DEVICE Move operator()(int64_t row, int64_t id) const {
    return {is_below(id, size) ? table + id * stride : nullptr, out + row * row_bytes};
  }
};

struct FillRoute {
  static constexpr bool kStreams = false;

  const uint8_t* written;
  char* out;
  int64_t row_bytes;

  TFGRAD_DEVICE Move operator()(int64_t row, int64_t) const {
    return {nullptr, written != nullptr && written[row] ? nullptr : out + row * row_bytes};
  }
};

Tensor segment_gather(Tensor table, Tensor ids) {
  const RowsCall call = check_gather("segment_gather", "table", table, "ids", ids, kAnyDType);
  const Stream stream(call.op, *call.beside);
  const Tensor out = empty_gathered(call, ids);
  if (out.numel() > 0) gather_rows(stream, table, *HeldIds(stream, ids), call.count, out);
  return out;
}

}  // namespace

void gather_rows(const Stream& stream, const Tensor& table, const Ids& ids, int64_t count,
                 const Tensor& out) {
  const ByteRows rows(table, 1);
  const int64_t row_bytes = out.numel() / count * out.element_size();
  char* const to = static_cast<char*>(out.mutable_data_ptr());
  move_rows(stream, RowMover(count, row_bytes, address(rows.data) | rows.stride), ids,
            GatherRoute{rows.data, rows.stride, table.size(0), to, row_bytes});
}

void fill_rows(const Stream& stream, void* matrix, int64_t rows, int64_t row_bytes, Word16 pattern,
               const uint8_t* written) {
  if (written == nullptr) row_bytes *= std::exchange(rows, 1);
  RowMover mover(rows, row_bytes, 0);
  mover.blank = pattern;
  move_rows(stream, mover, {}, FillRoute{written, static_cast<char*>(matrix), row_bytes});
}

TFGRAD_CUDA_LIBRARY(m) { m.impl("segment_gather", boxed<segment_gather>); }

}  // namespace tfgrad::cuda
