// Finds the segments in sorted ids, checks them, and shares them out among threads.
#pragma once

#include <bit>

#include "cpu/segment_rows.h"

namespace tfgrad::cpu {

// Consecutive segments that have rows. Either they have a few tiles of rows at most, or there is
// one.
struct Runs {
  static constexpr int64_t kMost = 96;

  Range rows() const { return {starts[0], starts[count]}; }
  Range rows(int64_t run) const { return {starts[run], starts[run + 1]}; }
  bool is_long() const { return rows(0).size() > kTile; }

  const int64_t *ids, *starts;
  int64_t count;
};

// Shares out the segments in chunks of about equal row counts, and checks the ids on the way.
class Segments {
 public:
  struct Chunk {
    Range rows, segments;
  };

  Segments(const RowsCall& call, const Tensor& ids, std::optional<int64_t> given_size)
      : call_(call), ids_(ids), given_size_(given_size) {
    size_ = given_size ? *given_size : rows_to_hold(last_id());
    if (call.count > 0) source_.emplace(ids);
  }

  int64_t size() const { return size_; }
  int64_t last_id() const { return ids_.size() > 0 ? ids_[ids_.size() - 1] : -1; }

  // Raises if the ids are out of range or out of order.
  void check() const {
    ids_.check_range(call_.op, "segment_ids", 0, given_size_);
    for (int64_t i = 1; i < ids_.size(); ++i) {
      if (ids_[i] < ids_[i - 1]) fail_unsorted(call_.op, i, ids_[i], ids_[i - 1]);
    }
  }

  // Calls body(chunk), which returns what `for_each_runs` does, from the pool's threads.
  template <class Body>
  void for_each_chunk(const Body& body) const {
    const int64_t work = std::max(call_.count, size_) * call_.width, threads = threads_for(work);
    // Several for each thread, since with skewed ids one holds a huge segment and another a
    // crowd of tiny ones.
    const int64_t tasks = std::clamp(work / kGrain, 4 * threads, 32 * threads);
    const int64_t chunks = threads == 1 || call_.count == 0 ? 1 : std::min(tasks, call_.count);
    Shape first_segment(chunks + 1, size_), first_row(chunks + 1, call_.count);
    first_segment[0] = first_row[0] = 0;
    for (int64_t c = 1; c < chunks; ++c) {
      const int64_t id = ids_[piece(call_.count, chunks, c).begin];
      first_segment[c] = std::clamp(id, first_segment[c - 1], size_);
      first_row[c] = ids_.lower_bound(first_segment[c]);
    }
    std::atomic<bool> valid = true;
    parallel_tasks(chunks, [&](int64_t c) {
      const Chunk chunk{{first_row[c], first_row[c + 1]}, {first_segment[c], first_segment[c + 1]}};
      if (!body(chunk)) valid = false;
    });
    if (!valid) {
      check();
      fail<RuntimeError>(call_.op, "segment_ids changed during the call");
    }
  }

  // Calls visit(runs) until every row is covered. False means that it met a bad id.
  template <class Visit>
  bool for_each_runs(const Chunk& chunk, const Visit& visit) const {
    if (chunk.rows.size() == 0) return true;
    Reader<int64_t> reader(*source_);
    // Before the runs found so far stand the last id and the end of the last run.
    int64_t ids[1 + Runs::kMost + 8], starts[1 + Runs::kMost + 8], count = 0;
    ids[0] = chunk.segments.begin - 1, starts[0] = chunk.rows.begin;
    for (int64_t at = chunk.rows.begin; at < chunk.rows.end; at += 64) {
      const int64_t left = chunk.rows.end - at;
      count += find_ends(reader.read(at, 65), at, left, ids + 1 + count, starts + 1 + count);
      if (left > 64 && count <= Runs::kMost - 64 && (count == 0 || at < starts[1] + kTile / 2))
        continue;
      uint64_t is_bad = ids[count] >= chunk.segments.end;
      for (int64_t r = 0; r < count; ++r) is_bad |= ids[r + 1] <= ids[r];
      if (is_bad) return false;
      for (int64_t done = 0; done < count;) {
        Runs runs{ids + 1 + done, starts + done, count - done};
        if (runs.is_long()) runs.count = 1;
        visit(runs);
        done += runs.count;
      }
      ids[0] = ids[count], starts[0] = starts[count], count = 0;
    }
    return true;
  }

 private:
  // Lists the id and the end of each segment that ends in the 64 rows from `at`, and counts them.
  // It writes eight entries at a time, so that no branch depends on their exact number.
  static int find_ends(const int64_t* ids, int64_t at, int64_t left, int64_t* found_ids,
                       int64_t* found_ends) {
    uint64_t ends = 0;
    TFGRAD_SIMD
    for (uint64_t k = 0; k < 64; ++k) ends |= static_cast<uint64_t>(ids[k] != ids[k + 1]) << k;
    if (left <= 64) {
      const uint64_t last = uint64_t{1} << (left - 1);
      ends = (ends & (last - 1)) | last;
    }
    const int count = std::popcount(ends);
    for (int first = 0; first < count; first += 8) {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i, ends &= ends - 1) {
        const int k = std::countr_zero(ends);
        found_ids[first + i] = ids[k], found_ends[first + i] = at + k + 1;
      }
    }
    return count;
  }

  const RowsCall& call_;
  Ids ids_;
  std::optional<Source<int64_t>> source_;
  std::optional<int64_t> given_size_;
  int64_t size_;
};

}  // namespace tfgrad::cpu
