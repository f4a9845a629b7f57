#include "cuda/spread.cuh"

namespace tfgrad::cuda {
namespace {

template <class Count>
void flag_unusual(const Stream& stream, const SpreadPass& pass, Count usual, uint8_t* redo) {
  const int64_t numel = pass.size * pass.tiling.columns;
  stream.launch_threads(ceil_div(numel, kLanes<Count>),
                        FlagUnusual<Count>{static_cast<const Count*>(pass.marks), numel,
                                           pass.tiling.columns, pass.size, usual, redo});
}

// Each row reads a row of grad and of out. Once those outgrow the L2 cache, wide rows are better
// visited segment by segment.
bool outgrows_cache(const Stream& stream, const RowsCall& call, int64_t size) {
  constexpr int64_t kWideRow = 128, kCachePerMultiprocessor = 64 << 10;
  return call.row_bytes() >= kWideRow &&
         size * call.row_bytes() > kCachePerMultiprocessor * stream.multiprocessors();
}

}  // namespace

void spread(const Spreading& spreading, const Spreader& spreader) {
  const auto& [stream, call, sorted, ids, size, grad, data, out, result] = spreading;
  std::optional<SortedRows> by_id;
  if (!sorted && outgrows_cache(stream, call, size)) by_id.emplace(stream, ids, call.count, size);

  const int64_t items = std::clamp<int64_t>(
      call.count * call.width / (64 * stream.multiprocessors()), 1024, SpreadPass::kTileItems);
  const auto marks =
      stream.zeros<Word16>(ceil_div(size * call.width * spreader.count_size, sizeof(Word16)));
  const auto redo = stream.zeros<uint8_t>(size + 1);
  SpreadPass pass{by_id ? **by_id : Order{ids},
                  {data.data, data.stride},
                  {grad.data, grad.stride},
                  {out.data, out.stride},
                  result,
                  size,
                  Tiling::of_items(call.count, call.width, items, items),
                  marks.data(),
                  nullptr,
                  nullptr};
  spreader.launch(stream, pass);

  if (spreader.count_size == sizeof(uint32_t)) {
    flag_unusual<uint32_t>(stream, pass, spreader.usual_marks, redo.data());
  } else {
    flag_unusual<uint64_t>(stream, pass, spreader.usual_marks, redo.data());
  }
  Scratch<char> rest;
  if (spreader.rest) {
    rest = stream.scratch<char>(size * call.width * spreader.rest->wide_size);
    reduce_runs(stream, *spreader.rest, call, pass.order, sorted || by_id, data,
                {rest.data(), kWideDType, size, nullptr}, redo.data() + size);
  }
  pass.rest = rest.data();
  pass.redo = redo.data();
  spreader.launch(stream, pass);
}

}  // namespace tfgrad::cuda
