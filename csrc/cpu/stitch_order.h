// Two ways to tell which write to a row of a stitch is the last.
#pragma once

#include "cpu/row_moves.h"

namespace tfgrad::cpu {

// The fast way, for parts whose indices rise, as those that come from a partition do.
//
// It takes the output a cache-sized block at a time, and for each block the next stretch of every
// part in turn. So the output is touched once, not once for each part, and threads never meet.
// It is only ever a bet: each index is checked as it is used, and `run` says whether it held.
class Sweep {
 public:
  // One block's writes: for each part, the positions whose indices fall in `rows`.
  struct Block {
    Range rows;
    std::vector<Range> stretches;
    std::vector<uint8_t> written;  // 1 for each of `rows` that some part writes.
    int64_t writes, written_rows;
  };

  static bool looks_sorted(const std::vector<Ids>& parts) {
    constexpr int64_t kSamples = 8;
    for (const Ids& ids : parts) {
      const int64_t step = ceil_div(ids.size(), kSamples);
      for (int64_t i = step; i < ids.size(); i += step) {
        if (ids[i] < ids[i - step]) return false;
      }
    }
    return true;
  }

  // Calls mover(part).move(position, index) for each write, in order within a row, and
  // finish(block) after each block. Before some, it calls prefetch(position, a later row).
  template <class Bytes, class Mover, class Finish>
  static bool run(const std::vector<Ids>& parts, int64_t size, const RowsCall& call, Bytes bytes,
                  const Mover& mover, const Finish& finish) {
    constexpr int64_t kBlockBytes = 16 << 10, kShortestStretch = 64;
    const int64_t count = parts.size();
    const int64_t block_rows = std::max(kBlockBytes / call.row_bytes(), kShortestStretch * count);
    const int64_t tasks = std::min(size, tasks_for(std::max(size, call.count) * call.width));
    std::atomic<bool> held = true;
    parallel_tasks(tasks, [&](int64_t task) {
      const Range mine = piece(size, tasks, task);
      Block block{{}, std::vector<Range>(count), {}, 0, 0};
      Shape ends(count);
      for (int64_t m = 0; m < count; ++m) {
        block.stretches[m].end = task == 0 ? 0 : parts[m].lower_bound(mine.begin);
        ends[m] = task == tasks - 1 ? parts[m].size() : parts[m].lower_bound(mine.end);
      }
      for (int64_t first = mine.begin; first < mine.end && held; first += block_rows) {
        block.rows = {first, std::min(first + block_rows, mine.end)};
        block.written.assign(block.rows.size(), 0);
        block.writes = 0;
        for (int64_t m = 0; m < count; ++m) {
          Range& stretch = block.stretches[m];
          stretch.begin = stretch.end;
          stretch.end = parts[m].visit([&](const auto* ids) {
            // Each write fetches a row of the next block, in order, so that one is there in time.
            return for_each_row(
                {stretch.begin, ends[m]}, bytes,
                [ids, part = mover(m),
                 ahead = block.rows.end + block.writes - stretch.begin](int64_t i) {
                  prefetch_ahead(ids + i);
                  part.prefetch(i, ahead + i);
                },
                [ids, part = mover(m), first, rows = block.rows.size(),
                 written = block.written.data()](int64_t i) {
                  const int64_t index = ids[i];
                  if (!is_within(index, first, rows)) return false;
                  written[index - first] = 1;
                  part.move(i, index);
                  return true;
                });
          });
          block.writes += stretch.size();
          const bool stuck = stretch.end < ends[m] &&
                             (parts[m][stretch.end] < first || block.rows.end == mine.end);
          if (stuck) held = false;
        }
        block.written_rows = count_ones(block.written);
        finish(block);
      }
    });
    return held;
  }

 private:
  static int64_t count_ones(const std::vector<uint8_t>& flags) {
    int64_t ones = 0;
    for (size_t at = 0; at < flags.size(); at += 128) {
      uint8_t some = 0;
      for (size_t i = at; i < std::min(at + 128, flags.size()); ++i) some += flags[i];
      ones += some;
    }
    return ones;
  }
};

// Calls visit(part, positions, writes before the part) on even shares of all writes, in parallel.
template <class Visit>
void for_each_stretch(const std::vector<Ids>& parts, const RowsCall& call, const Visit& visit) {
  parallel_ranges(call.count, call.width, [&](Range mine) {
    int64_t before = 0;
    for (size_t m = 0; m < parts.size() && before < mine.end; before += parts[m++].size()) {
      const Range positions{std::max<int64_t>(mine.begin - before, 0),
                            std::min(mine.end - before, parts[m].size())};
      if (positions.size() > 0) visit(m, positions, before);
    }
  });
}

// The general way: one pass backwards over indices that are all in [0, size). A bit for each row
// is small enough to stay in the cache.
class Survivors {
 public:
  Survivors(const std::vector<Ids>& parts, int64_t size, const RowsCall& call)
      : rows_(ceil_div(size, 64), *call.beside), survives_(call.count, *call.beside) {
    uint64_t* const rows = rows_.data();
    std::fill_n(rows, ceil_div(size, 64), 0);
    uint8_t* survives = survives_.data() + call.count;
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
      survives -= part->size();
      part->visit([rows, survives, count = part->size()](const auto* ids) {
        for (int64_t i = count; i-- > 0;) {
          const uint64_t index = ids[i], word = rows[index / 64];
          rows[index / 64] = word | uint64_t{1} << index % 64;
          survives[i] = ~word >> index % 64 & 1;
        }
      });
    }
  }

  // 1 for each write, in order over all parts, that no later one replaces.
  const uint8_t* survives() const { return survives_.data(); }
  bool writes_all_of_group(int64_t group_of_64_rows) const {
    return ~rows_.data()[group_of_64_rows] == 0;
  }

 private:
  Scratch<uint64_t> rows_;
  Scratch<uint8_t> survives_;
};

}  // namespace tfgrad::cpu
