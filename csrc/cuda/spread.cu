#include "cuda/sort.cuh"
#include "cuda/spread.cuh"

namespace tfgrad::cuda {
namespace {

template <class Count>
void flag_unusual(const Stream& stream, const SpreadPass& pass, Count usual, uint8_t* redo) {
  const int64_t numel = pass.size * pass.width;
  stream.launch_threads(ceil_div(numel, kLanes<Count>),
                        FlagUnusual<Count>{static_cast<const Count*>(pass.marks), numel, pass.width,
                                           pass.size, usual, redo});
}

// Each row reads a row of grad and of out. Once those outgrow the L2 cache, wide rows are better
// visited segment by segment.
bool outgrows_cache(const Stream& stream, const RowsCall& call, int64_t size) {
  constexpr int64_t kWideRow = 128, kCachePerMultiprocessor = 64 << 10;
  return call.row_bytes() >= kWideRow &&
         size * call.row_bytes() > kCachePerMultiprocessor * stream.multiprocessors();
}

}  // namespace

void spread(const Stream& stream, const Spreader& spreader, const RowsCall& call, bool sorted,
            const Tensor& grad, const Tensor& ids, const Tensor& data, const Tensor& out,
            const Tensor& result) {
  const int64_t size = grad.size(0), element_size = grad.element_size();
  const HeldIds held(stream, ids);
  const ByteRows data_rows(on_device(stream, data), ids.dim()), grad_rows(grad, 1),
      out_rows(out, 1);
  const bool visits_sorted = !sorted && outgrows_cache(stream, call, size);
  std::optional<SortedRows> by_id;
  if (visits_sorted || (!sorted && spreader.rest)) by_id.emplace(stream, *held, call.count, size);

  uint64_t alignment = call.row_bytes();
  for (const ByteRows* rows : {&data_rows, &grad_rows, &out_rows}) {
    alignment |= address(rows->data) | rows->stride;
  }
  const bool packs = widest_word(alignment) == sizeof(Word16);
  const auto launch = packs ? spreader.by_pack : spreader.by_element;
  const int64_t columns = call.row_bytes() / (packs ? sizeof(Word16) : element_size);
  const int64_t items =
      std::clamp<int64_t>(call.count * columns / (64 * stream.multiprocessors()), 1024, 4096);
  const auto marks =
      stream.zeros<Word16>(ceil_div(grad.numel() * spreader.count_size, sizeof(Word16)));
  SpreadPass pass{visits_sorted ? **by_id : Order{*held},
                  {data_rows.data, data_rows.stride},
                  {grad_rows.data, grad_rows.stride},
                  {out_rows.data, out_rows.stride},
                  result.mutable_data_ptr(),
                  size,
                  call.width,
                  Tiling::of_items(call.count, columns, items, SpreadPass::kMostRows),
                  marks.data(),
                  nullptr,
                  nullptr};
  launch(stream, pass);

  const auto redo = stream.zeros<uint8_t>(size + 1);
  if (spreader.count_size == sizeof(uint32_t)) {
    flag_unusual<uint32_t>(stream, pass, spreader.usual_marks, redo.data());
  } else {
    flag_unusual<uint64_t>(stream, pass, spreader.usual_marks, redo.data());
  }
  Scratch<char> rest;
  if (spreader.rest) {
    rest = stream.scratch<char>(grad.numel() * spreader.rest->wide_size);
    reduce_runs(stream, *spreader.rest, by_id ? **by_id : Order{*held}, call.count, data_rows, data,
                {rest.data(), kWideDType, size, nullptr}, redo.data() + size);
  }
  pass.rest = rest.data();
  pass.redo = redo.data();
  launch(stream, pass);
}

}  // namespace tfgrad::cuda
