#include "cuda/reduce_runs.cuh"
#include "cuda/sort.cuh"

namespace tfgrad::cuda {
namespace {

// Tiles are tall, so that few rows are carried, but wide enough to read whole cache lines.
void cut_into_tiles(RunLevel& level, int64_t count, int64_t width) {
  constexpr int64_t kLineBytes = 256;
  const int64_t size = level.element_size, word = sizeof(Word16) / size;
  const int64_t even_share = ceil_div(width, ceil_div(width * size, kLineBytes));
  const int64_t columns = std::min(width, ceil_div(even_share, word) * word);
  const int64_t groups = kThreads / columns, row_bytes = columns * size + sizeof(int64_t);
  const int64_t most = (RunLevel::kTileBytes - sizeof(int64_t)) / row_bytes / groups;
  // An odd number keeps the threads of a warp in different banks of shared memory.
  level.thread_rows = (most - 1) | 1;
  level.tiling = Tiling::of_tiles(count, width, groups * level.thread_rows, columns);
}

// A row of 32 bits travels with its entry. Fetching it afterwards would cost more than the sort.
SortedRows sort_level(const Stream& stream, RunLevel& level, int64_t count, int64_t row_bytes) {
  constexpr int kCargoBytes = sizeof(uint32_t);
  const bool carries = row_bytes == kCargoBytes && level.targets.size <= INT32_MAX &&
                       widest_word(address(level.rows) | level.stride) >= kCargoBytes;
  const Ids cargo = carries ? Ids{level.rows, level.stride / kCargoBytes, false} : Ids{};
  SortedRows by_id(stream, level.order.entries, count, level.targets.size, {.cargo = cargo});
  level.order = *by_id;
  if (carries) {
    level.rows = static_cast<const char*>(level.order.entries.data);
    level.stride = sizeof(int64_t);
    level.order = {{level.rows + kCargoBytes, 2, false}};
  }
  return by_id;
}

}  // namespace

void reduce_runs(const Stream& stream, const RunReducer& reducer, const RowsCall& call,
                 const Order& order, bool sorted, const ByteRows& rows, const RunTargets& targets,
                 const uint8_t* gate) {
  int64_t count = call.count;
  if (count == 0) return;
  const int64_t width = call.width;
  RunLevel level{};
  level.order = order;
  level.rows = rows.data;
  level.stride = rows.stride;
  level.dtype = call.like->scalar_type();
  level.element_size = call.like->element_size();
  level.targets = targets;
  level.start = reducer.start;
  level.skips_marked = gate != nullptr;
  level.gate = gate;
  std::optional<SortedRows> by_id;
  if (!sorted) by_id = sort_level(stream, level, count, call.row_bytes());

  struct Carried {
    Scratch<int64_t> ids;
    Scratch<Span> spans;
    Scratch<char> rows;
  };
  for (Carried input;;) {
    cut_into_tiles(level, count, width);
    count = 2 * level.tiling.row_tiles();
    Carried output;
    if (count > 2) {
      output = {stream.scratch<int64_t>(count), stream.scratch<Span>(count),
                stream.scratch<char>(count * width * reducer.wide_size)};
    }
    level.carried_ids = output.ids.data();
    level.carried_spans = output.spans.data();
    level.carried_rows = output.rows.data();
    reducer.launch(stream, level);
    if (count == 2) return;

    input = std::move(output);
    level.order = {{input.ids.data(), 1, true}};
    level.spans = input.spans.data();
    level.rows = input.rows.data();
    level.stride = width * reducer.wide_size;
    level.dtype = kWideDType;
    level.element_size = reducer.wide_size;
    level.skips_marked = false;
  }
}

}  // namespace tfgrad::cuda
