#include "cuda/walk.cuh"

namespace tfgrad::cuda {
namespace {

// A segment with no rows keeps its zeros.
struct FindSegments {
  static constexpr int kInFlight = 4;

  Order order;
  int64_t count, size;
  Stretch* segments;
  uint8_t* any_dropped;

  TFGRAD_DEVICE void operator()() const {
    const int64_t first = int64_t{blockIdx.x} * kInFlight * kThreads + threadIdx.x;
    int64_t entries[kInFlight], nexts[kInFlight];
    order.entries.load(entries, first, kThreads, count);
    order.entries.load(nexts, first + 1, kThreads, count);
    TFGRAD_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t cut = first + k * kThreads + 1;
      const int64_t id = order.id(entries[k]), next = order.id(nexts[k]);
      if (cut > count || (id == next && cut < count)) continue;
      if (is_below(next, size)) segments[next].begin = cut;
      if (is_below(id, size)) {
        segments[id].end = cut;
      } else {
        platform::store_relaxed<uint8_t>(any_dropped, 1);
      }
    }
  }
};

}  // namespace

bool Walker::suits(int64_t count, int64_t size, int64_t row_bytes,
                   std::initializer_list<const ByteRows*> matrices) {
  // A row should fill a sector of the cache, and a segment dwarf the record of where it is.
  constexpr int64_t kFewestRowBytes = 32, kFewestSegmentBytes = 256;
  uint64_t alignment = row_bytes;
  for (const ByteRows* rows : matrices) alignment |= address(rows->data) | rows->stride;
  return count > 0 && widest_word(alignment) == sizeof(Word16) && row_bytes >= kFewestRowBytes &&
         product({count / size + 1, row_bytes}) >= kFewestSegmentBytes;
}

Walker::Walker(const Stream& stream, const Ids& ids, bool sorted, int64_t count, int64_t size,
               int64_t row_bytes, int64_t tally_bytes)
    : stream_(stream), segments_(stream.zeros<Stretch>(size + 1)) {
  if (!sorted) by_id_.emplace(stream, ids, count, size);
  const Order order = by_id_ ? **by_id_ : Order{ids};
  auto* const any_dropped = reinterpret_cast<uint8_t*>(segments_.data() + size);
  stream.launch(ceil_div(count, FindSegments::kInFlight * kThreads),
                FindSegments{order, count, size, segments_.data(), any_dropped});
  walk_.order = order;
  walk_.count = count;
  walk_.size = size;
  walk_.packs = row_bytes / sizeof(Word16);
  walk_.segments = segments_.data();
  walk_.any_dropped = any_dropped;

  int64_t all_chunks = 0;
  while (chunks(levels_) > Stretch::kChunk) all_chunks += chunks(++levels_);
  const int64_t chunk_bytes = walk_.packs * tally_bytes;
  tallies_ = stream.scratch<char>(all_chunks * chunk_bytes);
  char* next = tallies_.data();
  for (int level = 1; level <= levels_; next += chunks(level++) * chunk_bytes) {
    walk_.tallies[level] = next;
  }
}

}  // namespace tfgrad::cuda
