// Work on PyTorch's thread pool. How work is split must never change a result's bits.
#pragma once

#include <algorithm>
#include <atomic>

#include "core/tensor.h"
#include "cpu/memory.h"

namespace tfgrad::cpu {

// The fewest elements that are worth a thread.
inline constexpr int64_t kGrain = 32768;

struct Range {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

// Piece `index` of [0, count) cut into `pieces` even ones.
inline Range piece(int64_t count, int64_t pieces, int64_t index) {
  const auto cut = [&](int64_t i) { return i * (count / pieces) + std::min(i, count % pieces); };
  return {cut(index), cut(index + 1)};
}

// Calls visit(at, count) on `range`, at most `step` at a time.
template <class Visit>
void for_each_step(Range range, int64_t step, const Visit& visit) {
  for (int64_t at = range.begin; at < range.end; at += step)
    visit(at, std::min(step, range.end - at));
}

// How many threads to give to `elements` elements.
inline int64_t threads_for(int64_t elements) {
  if (elements < 2 * kGrain) return 1;
  return std::min<int64_t>(torch::stable::get_num_threads(), elements / kGrain);
}

// How many tasks to cut them into. With several for each thread, a slow core holds nobody up.
inline int64_t tasks_for(int64_t elements) {
  const int64_t threads = threads_for(elements);
  return threads == 1 ? 1 : threads * std::clamp<int64_t>(elements / threads / (8 * kGrain), 1, 8);
}

// Calls body(task) for each task, handing them to threads as those come free.
template <class Body>
void parallel_tasks(int64_t tasks, const Body& body) {
  if (tasks == 1) return body(0), finish_streaming();
  std::atomic<int64_t> next = 0;
  torch::stable::parallel_for(0, tasks, 1, [&](int64_t, int64_t) {
    for (int64_t task; (task = next.fetch_add(1)) < tasks;) body(task);
    finish_streaming();
  });
}

// Calls body(range) on even pieces of `count` items of `width` elements each.
template <class Body>
void parallel_ranges(int64_t count, int64_t width, const Body& body) {
  const int64_t pieces = std::min(count, tasks_for(count * width));
  if (pieces > 0) parallel_tasks(pieces, [&](int64_t task) { body(piece(count, pieces, task)); });
}

}  // namespace tfgrad::cpu
