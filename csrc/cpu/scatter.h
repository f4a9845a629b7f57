// Scatters rows by unsorted id on several threads, with the same bits for any number of them.
#pragma once

#include "cpu/segment_rows.h"

namespace tfgrad::cpu {

// Where rows far outnumber segments, the rows are cut into chunks, each with a table of its own,
// and the tables are merged in order; the cut depends on the sizes alone. Threads that are left
// over share a chunk by owning a range of segments each, which changes no order at all.
class Scatter {
 public:
  // The elements that a loop over rows takes at once.
  static constexpr int64_t kBatch = 64;

  Scatter(const Tensor& ids, int64_t size, int64_t width, bool regroups)
      : count_(ids.numel()), size_(size), width_(width) {
    if (count_ > 0) ids_.emplace(ids);
    // Wide rows can do with fewer tables, since owners share out the rest.
    const int64_t tables = count_ / size / (width >= kWide ? 8 : 4);
    const int64_t most = std::min<int64_t>({tables, count_ * width / kGrain, 64});
    while (regroups && 2 * chunks_ <= most) chunks_ *= 2;
  }

  // How many rows before its turn a row's place in a table is fetched.
  static constexpr int64_t rows_ahead(int64_t width) { return width >= kWide ? 4 : 32; }

  int64_t chunks() const { return chunks_; }

  // Merges `count` elements at `at` from every table into the first.
  template <class Policy, class V>
  void merge(V* tables, int64_t at, int64_t count) const {
    for_each_step({at, at + count}, kTile, [&](int64_t first, int64_t some) {
      for (int64_t c = 1; c < chunks_; ++c) {
        combine_row<Policy>(tables + first, tables + c * size_ * width_ + first, some);
      }
    });
  }

  // Calls prepare(elements) for the part of the tables that a thread is about to use, so that it
  // is in that thread's cache. Then calls visit(slot, id, some values, offset in them) for each row
  // whose id is in range, where `slot` is its row in the chunks' tables, and prefetch(slot, id) a
  // few rows earlier. Without a source there are no values. False means that an id was too large.
  template <class T, class Width, class Prepare, class Prefetch, class Visit>
  bool for_each_row(const Source<T>* source, Width width, const Prepare& prepare,
                    const Prefetch& any_prefetch, const Visit& any_visit) const {
    // Every owner reads all the ids, which only a wide row repays.
    const int64_t threads = threads_for(std::max(count_, size_) * width_);
    const int64_t owners =
        width_ >= kWide || size_ > count_ ? std::min(ceil_div(threads, chunks_), size_) : 1;
    const int64_t step = std::max<int64_t>(kBatch / width, 1);
    std::atomic<bool> valid = true;
    parallel_tasks(chunks_ * owners, [&](int64_t task) {
      const Range steps = piece(ceil_div(count_, step), chunks_, task / owners);
      const Range owned = piece(size_, owners, task % owners);
      const int64_t first_slot = task / owners * size_;
      prepare(Range{(first_slot + owned.begin) * width, (first_slot + owned.end) * width});
      if (count_ == 0) return;
      vectorised<T>([&] {
        const Prefetch prefetch = any_prefetch;
        const Visit visit = any_visit;
        const int64_t ahead = rows_ahead(width);
        const Width w = width;
        Reader<int64_t> id_reader(*ids_);
        std::optional<Reader<T>> data;
        if (source != nullptr) data.emplace(*source);
        const Range rows{steps.begin * step, std::min(steps.end * step, count_)};
        if (!std::is_empty_v<Width> && owners > 1) {
          // It neither fetches the others' rows, nor branches on whose a row is.
          for_each_step(rows, kTile, [&, owned, first_slot](int64_t at, int64_t count) {
            const int64_t* const ids = id_reader.read(at, count);
            int64_t largest = 0;
            for (int64_t i = 0; i < count; ++i) largest = std::max(largest, ids[i]);
            if (largest >= size_) valid.store(false, std::memory_order_relaxed);
            for_each_chosen(
                {0, count}, [=](int64_t i) { return is_within(ids[i], owned.begin, owned.size()); },
                [=](int64_t i) { prefetch(first_slot + ids[i], ids[i]); },
                [&, ids, at](int64_t i) {
                  const T* const row =
                      data ? data->read_without_prefetch((at + i) * w, w) : nullptr;
                  visit(first_slot + ids[i], ids[i], row, 0);
                });
          });
          return;
        }
        for_each_step(rows, step, [&, owned, first_slot, size = size_](int64_t at, int64_t count) {
          const int64_t* const ids = id_reader.read(at, count + ahead);
          const T* const values = data ? data->read(at * w, count * w) : nullptr;
#pragma GCC unroll 4
          for (int64_t i = 0; i < count; ++i) {
            const int64_t id = ids[i], later = ids[i + ahead];
            if (is_within(later, owned.begin, owned.size())) prefetch(first_slot + later, later);
            if (__builtin_expect(is_within(id, owned.begin, owned.size()), 1)) {
              visit(first_slot + id, id, values, i * w);
            } else if (id >= size) {
              valid.store(false, std::memory_order_relaxed);
            }
          }
        });
      });
    });
    return valid;
  }

 private:
  static constexpr int64_t kWide = 16;

  std::optional<Source<int64_t>> ids_;
  int64_t count_, size_, width_, chunks_ = 1;
};

// A `prepare` that fills a table.
template <class V>
auto filling(V* table, std::type_identity_t<V> value) {
  return [=](Range elements) { fill(table + elements.begin, elements.size(), value); };
}

// The number of rows in each segment. The tables are half the size if 32 bits will do.
class RowCounts {
 public:
  RowCounts(const Tensor& ids, int64_t size) {
    ids.numel() <= UINT32_MAX ? count(ids, size, narrow_) : count(ids, size, wide_);
  }

  // Applies the policy's `finish` to the rows of `segments`, which begin at `values`.
  template <class Policy, class T>
  void finish(T* values, Range segments, int64_t width) const {
    for (int64_t s = segments.begin; s < segments.end; ++s, values += width) {
      const int64_t rows = narrow_.data() != nullptr ? narrow_.data()[s] : wide_.data()[s];
      for (int64_t c = 0; c < width; ++c) values[c] = Policy::finish(values[c], rows);
    }
  }

 private:
  template <class V>
  static void count(const Tensor& ids, int64_t size, Scratch<V>& counts) {
    const Scatter scatter(ids, size, 1, true);
    counts = Scratch<V>(scatter.chunks() * size, ids);
    scatter.for_each_row<int64_t>(
        nullptr, Constant<1>(), filling(counts.data(), 0),
        [to = counts.data()](int64_t slot, int64_t) { prefetch_row(to, slot, 1); },
        [to = counts.data()](int64_t slot, auto...) { ++to[slot]; });
    parallel_ranges(size, scatter.chunks(), [&](Range range) {
      scatter.merge<functors::Sum>(counts.data(), range.begin, range.size());
    });
  }

  Scratch<uint32_t> narrow_;
  Scratch<uint64_t> wide_;
};

}  // namespace tfgrad::cpu
