// Walks down the rows of each segment, a thread for each pack of columns. It needs no atomics and
// no shared memory, keeps the rows' order, and suits rows of several whole packs.
//
// A long segment must not fall to one thread. So the rows are also cut into chunks, and a chunk
// that starts inside a long segment is first folded into a tally, as far as that segment goes.
// Tallies are chunked in turn, level by level. The segment's own thread is left with the few items
// before the first cut of each level.
#pragma once

#include "cuda/sort.cuh"

namespace tfgrad::cuda {

// Positions in an order of rows, or among the tallies of a level.
struct alignas(16) Stretch {
  static constexpr int kChunkBits = 7, kChunk = 1 << kChunkBits;

  int64_t begin, end;

  TFGRAD_HD bool is_long() const { return end - begin > kChunk; }
  // The chunks that start inside it.
  TFGRAD_HD Stretch chunks() const {
    return {(begin + kChunk - 1) >> kChunkBits, (end + kChunk - 1) >> kChunkBits};
  }
  TFGRAD_DEVICE Stretch head() const {
    return {begin, is_long() ? chunks().begin << kChunkBits : end};
  }
  TFGRAD_DEVICE Stretch chunk(int64_t index) const {
    return {index << kChunkBits, std::min((index + 1) << kChunkBits, +end)};
  }
};

// A matrix whose rows are whole, aligned packs.
struct PackedRows {
  const char* data;
  int64_t stride;

  TFGRAD_DEVICE Word16* at(int64_t row, int64_t pack) const {
    return reinterpret_cast<Word16*>(const_cast<char*>(data) + row * stride) + pack;
  }
};

struct Walk {
  static constexpr int kMostLevels = 63 / Stretch::kChunkBits, kInFlight = 4;

  Order order;
  int64_t count, size, packs;
  const Stretch* segments;
  const uint8_t* any_dropped;
  void* tallies[kMostLevels + 1];  // By level, from 1.

  // Of this launch. At level 0 a group of threads is for a segment, and above for a chunk.
  int level;
  int64_t groups;

  struct Place {
    int64_t group, pack;
    int64_t id;  // Negative if there is nothing to do.
    Stretch segment;
  };

  TFGRAD_DEVICE Place place() const {
    const int64_t group = static_cast<uint64_t>(grid_thread()) / packs;
    Place place{group, grid_thread() - group * packs, -1, {}};
    if (group >= groups) return place;
    const int64_t id =
        level == 0 ? group : order.id(order.entries[group << level * Stretch::kChunkBits]);
    if (!is_below(id, size)) return place;
    place.segment = segments[id];
    if (level == 0 || place.segment.is_long()) place.id = id;
    return place;
  }

  // What this thread takes of a segment's items at `depth`, where 0 is the rows.
  TFGRAD_DEVICE Stretch share(const Place& place, Stretch items, int depth) const {
    return level == 0 ? items.head() : level == depth + 1 ? items.chunk(place.group) : Stretch{};
  }

  // Calls take(row, load(row)) for each position in turn, with several loads in flight.
  template <class Load, class Take>
  TFGRAD_DEVICE void for_rows(Stretch positions, const Load& load, const Take& take) const {
    TFGRAD_NO_UNROLL
    for (int left = positions.end > positions.begin ? positions.end - positions.begin : 0; left > 0;
         left -= kInFlight) {
      const int64_t first = positions.end - left;
      const auto* entries = static_cast<const int64_t*>(order.entries.data);
      // Past the end, the last row is read again: a load behind a condition waits for its turn.
      int64_t rows[kInFlight];
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) rows[k] = first + std::min(k, left - 1);
      if (order.is_permuted()) {
        TFGRAD_UNROLL
        for (int64_t& row : rows) row = entries[row] & order.row_mask();
      }
      Word16 words[kInFlight];
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) words[k] = load(rows[k]);
      TFGRAD_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        if (k < left) take(rows[k], words[k]);
      }
    }
  }

  template <class Tally>
  TFGRAD_DEVICE Tally& tally_at(int depth, int64_t chunk, int64_t pack) const {
    return static_cast<Tally*>(tallies[depth])[chunk * packs + pack];
  }

  // Adds this thread's share of the tallies to that of its rows. True if that makes the whole
  // segment's; otherwise it is stored for the next level.
  template <class Tally>
  TFGRAD_DEVICE bool complete(const Place& place, Tally& tally) const {
    constexpr int kTogether = kInFlight * sizeof(Word16) / sizeof(Tally);
    Stretch items = place.segment;
    for (int depth = 1; items.is_long() && depth != level; ++depth) {
      items = items.chunks();
      const Stretch mine = share(place, items, depth);
      TFGRAD_NO_UNROLL
      for (int64_t first = mine.begin; first < mine.end; first += kTogether) {
        Tally others[kTogether];
        TFGRAD_UNROLL
        for (int k = 0; k < kTogether; ++k) {
          others[k] = tally_at<Tally>(depth, std::min(first + k, mine.end - 1), place.pack);
        }
        TFGRAD_UNROLL
        for (int k = 0; k < kTogether; ++k) {
          if (first + k < mine.end) tally.add(others[k]);
        }
      }
    }
    if (level > 0) tally_at<Tally>(level, place.group, place.pack) = tally;
    return level == 0;
  }
};

// Finds each segment's rows, and launches the levels of a walk.
class Walker {
 public:
  // Given these matrices, whether a walk can serve, and is worth finding the segments for.
  static bool suits(int64_t count, int64_t size, int64_t row_bytes,
                    std::initializer_list<const ByteRows*> matrices);

  // Sorted ids are not checked: disordered ones give stretches that are wrong, but in bounds.
  Walker(const Stream& stream, const Ids& ids, bool sorted, int64_t count, int64_t size,
         int64_t row_bytes, int64_t tally_bytes);

  template <class Kernel, class... Arguments>
  void launch(int level, const Arguments&... arguments) const {
    Walk walk = walk_;
    walk.level = level;
    walk.groups = level == 0 ? walk.size : chunks(level);
    stream_.launch_threads(walk.groups * walk.packs, Kernel{walk, arguments...});
  }

  // The chunks from the lowest level up, and then the segments.
  template <class Kernel, class... Arguments>
  void launch_all(const Arguments&... arguments) const {
    for (int level = 1; level <= levels_; ++level) launch<Kernel>(level, arguments...);
    launch<Kernel>(0, arguments...);
  }

 private:
  int64_t chunks(int level) const {
    return ceil_div(walk_.count, int64_t{1} << level * Stretch::kChunkBits);
  }

  const Stream& stream_;
  Scratch<Stretch> segments_;
  std::optional<SortedRows> by_id_;
  Scratch<char> tallies_;
  int levels_ = 0;
  Walk walk_{};
};

}  // namespace tfgrad::cuda
