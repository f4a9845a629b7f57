// The backward pass of an unsorted minimum or maximum whose rows are one element.
//
// Each lookup by id is a cache miss of its own, and few rows are marked. So one pass lists the ids
// of the marked rows, and only those are looked up again.
#pragma once

#include "cpu/segment_rows.h"

namespace tfgrad::cpu {

template <class Policy, class T>
class SpreadMarked {
 public:
  static bool takes(const RowsCall& call, const Tensor& grad) {
    return call.width == 1 && grad.size(0) <= UINT32_MAX;
  }

  SpreadMarked(const RowsCall& call, const Tensor& grad)
      : count_(call.count),
        size_(grad.size(0)),
        tasks_(tasks_for(count_)),
        bits_(ceil_div(count_, 64), grad),
        ids_(count_, grad),
        listed_(tasks_) {}

  void run(const Tensor& grad, const Tensor& ids, const Tensor& data, const Tensor& out,
           const Tensor& result) {
    {
      const Source<int64_t> id_source(ids);
      const Source<T> data_source(data);
      const Table<T> outs(out);
      parallel_tasks(tasks_, [&](int64_t task) {
        vectorised<T>(
            [&] { listed_[task] = list(rows_of(task), id_source, data_source, outs.data()); });
      });
    }
    const Scratch<T> shares = find_shares(grad);
    const Sink<T> sink(result);
    parallel_tasks(tasks_, [&](int64_t task) {
      vectorised<T>([&] { write(rows_of(task), listed_[task], shares.data(), sink); });
    });
  }

 private:
  static constexpr int64_t kAhead = 32;

  Range rows_of(int64_t task) const {
    const Range tiles = piece(ceil_div(count_, kTile), tasks_, task);
    return {tiles.begin * kTile, std::min(tiles.end * kTile, count_)};
  }

  // Sets a bit for each marked row, and lists their ids from ids_[rows.begin] on.
  Range list(Range rows, const Source<int64_t>& id_source, const Source<T>& data_source,
             const T* out) const {
    Reader<int64_t> id_reader(id_source);
    Reader<T> data(data_source);
    const int64_t size = size_;
    uint32_t* next = ids_.data() + rows.begin;
    for_each_step(rows, kTile, [&](int64_t first, int64_t count) {
      const int64_t* const ids = id_reader.read_without_prefetch(first, count + kAhead);
      const T* const x = data.read_without_prefetch(first, count);
      // A mispredicted branch would wait for every lookup before it, so they all come first.
      T results[kTile];
      for_each_row(
          {0, count}, Constant<1>(),
          [=](int64_t i) { prefetch_ahead(ids + i), prefetch_ahead(x + i); },
          [=, to = results](int64_t i) {
            prefetch_row(out, ids[i + kAhead], 1);
            if (__builtin_expect(is_within(ids[i], 0, size), 1)) {
              to[i] = out[ids[i]];
            } else {
              to[i] = std::numeric_limits<T>::quiet_NaN();  // It marks nothing.
            }
            return true;
          });
      for_each_step({0, count}, 64, [&](int64_t at, uint64_t some) {
        uint64_t bits = 0;
        TFGRAD_SIMD
        for (uint64_t i = 0; i < some; ++i)
          bits |= static_cast<uint64_t>(Policy::marks(x[at + i], results[at + i])) << i;
        bits_.data()[(first + at) / 64] = bits;
        for_each_bit(bits, [&](int i) { *next++ = ids[at + i]; });
      });
    });
    return {rows.begin, next - ids_.data()};
  }

  Scratch<T> find_shares(const Tensor& grad) const {
    const Scratch<Count<T>> tally(size_, grad);
    Count<T>* const marked = tally.data();
    std::fill_n(marked, size_, 0);
    for (const Range some : listed_) {
      for (int64_t k = some.begin; k < some.end; ++k) ++marked[ids_.data()[k]];
    }
    Scratch<T> shares(size_, grad);
    const Source<T> source(grad);
    parallel_ranges(size_, 1, [&, share = shares.data()](Range range) {
      source.load(source, range.begin, range.size(), share + range.begin);
      vectorised<T>([=] {
        TFGRAD_SIMD
        for (int64_t i = range.begin; i < range.end; ++i)
          share[i] = Policy::share(share[i], marked[i]);
      });
    });
    return shares;
  }

  void write(Range rows, Range listed, const T* shares, const Sink<T>& sink) const {
    const uint32_t* const ids = ids_.data();
    Writer<T> writer(sink, rows);
    int64_t next = listed.begin;
    for_each_step(rows, kTile, [&](int64_t first, int64_t count) {
      writer.write(count, [&](T* to) {
        std::fill_n(to, count, T(0));
        for (int64_t at = 0; at < count; at += 64) {
          for_each_bit(bits_.data()[(first + at) / 64], [&](int i) {
            __builtin_prefetch(shares + ids[std::min(next + kAhead, listed.end - 1)]);
            to[at + i] = shares[ids[next++]];
          });
        }
      });
    });
  }

  int64_t count_, size_, tasks_;
  Scratch<uint64_t> bits_;
  Scratch<uint32_t> ids_;
  std::vector<Range> listed_;  // Each task's part of `ids_`.
};

}  // namespace tfgrad::cpu
