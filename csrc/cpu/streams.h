// Reading and writing tensors a tile at a time, so that every loop sees contiguous values of a
// compute type T, whatever the strides and the stored type. Memory that already is so is used in
// place; the rest goes through a buffer that stays in the L1 cache.
#pragma once

#include <memory>

#include "core/layout.h"
#include "cpu/parallel.h"

namespace tfgrad::cpu {

// The elements that a buffer is filled with at once.
inline constexpr int64_t kTile = 1024;
// The elements that a loop takes at once: few, so that prefetches, loads and stores overlap.
inline constexpr int64_t kStep = 128;

// A tensor with at least one element, to be read in the order of `layout`.
template <class T>
struct Source {
  Source(const Tensor& tensor, const Layout& layout);
  explicit Source(const Tensor& tensor) : Source(tensor, Layout(tensor)) {}

  const void* data;
  Layout layout;
  bool stores_t;
  void (*load)(const Source&, int64_t at, int64_t count, T* to);
};

// A dense tensor, to be written in memory order.
template <class T>
struct Sink {
  explicit Sink(const Tensor& tensor);

  void* data;
  int64_t numel;
  bool stores_t, streamed;
  void (*store)(const T* from, int64_t count, void* data, int64_t at);
};

struct Free {
  void operator()(void* memory) const { operator delete(memory, std::align_val_t(kLine)); }
};

template <class T>
class Buffer {
 public:
  // Room for `count` elements, of which the first `kept` stay as they were.
  T* reserve(int64_t count, int64_t kept = 0) {
    if (__builtin_expect(count > capacity_, 0)) grow(count, kept);
    return data_.get();
  }
  T* data() const { return data_.get(); }

 private:
  __attribute__((noinline)) void grow(int64_t count, int64_t kept);

  std::unique_ptr<T[], Free> data_;
  int64_t capacity_ = 0;
};

// One thread's view of a Source.
template <class T>
class Reader {
 public:
  explicit Reader(const Source<T>& source) : source_(source) {}

  // Elements [at, at + count), valid until the next read. Those past the end read as 0.
  const T* read(int64_t at, int64_t count) {
    const T* values = read_without_prefetch(at, count);
    prefetch_ahead(values, count * sizeof(T));
    return values;
  }

  const T* read_without_prefetch(int64_t at, int64_t count) {
    if (__builtin_expect(at < begin_ || at + count > end_, 0)) move_window(at, count);
    return window_ + (at - begin_);
  }

 private:
  __attribute__((noinline)) void move_window(int64_t at, int64_t count);

  const Source<T>& source_;
  const T* window_ = nullptr;
  int64_t begin_ = 0, end_ = 0;
  Buffer<T> buffer_;
  int64_t repeated_ = 0;  // How much of the buffer holds a pattern that the source repeats.
};

// Writes one thread's elements of a Sink, in order.
template <class T>
class Writer {
 public:
  Writer(const Sink<T>& sink, Range mine)
      : sink_(sink),
        at_(mine.begin),
        in_place_end_(sink.stores_t && !sink.streamed ? mine.end : 0) {}
  ~Writer() {
    if (pending_ > 0) sink_.store(buffer_.data(), pending_, sink_.data, at_);
  }

  // Room for the next elements. Any beyond those then committed are slack for whole vectors.
  T* reserve(int64_t room) {
    in_place_ = pending_ == 0 && at_ + room <= in_place_end_;
    if (!in_place_) return buffer_.reserve(kStep + room, pending_) + pending_;
    T* to = static_cast<T*>(sink_.data) + at_;
    prefetch_ahead(to, room * sizeof(T));
    return to;
  }

  void commit(int64_t count) {
    if (in_place_) {
      at_ += count;
    } else if ((pending_ += count) >= kStep) {
      flush();
    }
  }

  template <class Fill>
  void write(int64_t count, const Fill& fill) {
    fill(reserve(count));
    commit(count);
  }

 private:
  // Leaves fewer than kStep elements pending.
  __attribute__((noinline)) void flush();

  const Sink<T>& sink_;
  int64_t at_, pending_ = 0;  // The buffer holds elements [at_, at_ + pending_).
  const int64_t in_place_end_;
  bool in_place_ = false;
  Buffer<T> buffer_;
};

// All of a tensor as contiguous values of T, for random access.
template <class T>
class Table {
 public:
  explicit Table(const Tensor& tensor);
  const T* data() const { return data_; }

 private:
  Scratch<T> copy_;
  const T* data_;
};

}  // namespace tfgrad::cpu
