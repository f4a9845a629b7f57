// Reading and writing tensors a tile at a time, so that every loop sees contiguous values of a
// compute type T, whatever the strides and the stored type. Memory that already is so is used in
// place; the rest goes through a buffer that stays in the L1 cache.
#pragma once

#include <memory>

#include "core/layout.h"

namespace tfgrad::cpu {

inline constexpr int64_t kTile = 1024;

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
  bool stores_t;
  void (*store)(const T* from, int64_t count, void* data, int64_t at);
};

template <class T>
class Buffer {
 public:
  T* reserve(int64_t count) {
    if (count > capacity_) data_.reset(new T[capacity_ = count]);
    return data_.get();
  }
  T* data() const { return data_.get(); }

 private:
  std::unique_ptr<T[]> data_;
  int64_t capacity_ = 0;
};

// One thread's view of a Source.
template <class T>
class Reader {
 public:
  explicit Reader(const Source<T>& source) : source_(source) {}

  // Elements [at, at + count), valid until the next read. Those past the end read as 0.
  const T* read(int64_t at, int64_t count) {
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

// One thread's view of a Sink, of which it owns the elements before `limit`.
template <class T>
class Writer {
 public:
  Writer(const Sink<T>& sink, int64_t limit)
      : sink_(sink), in_place_limit_(sink.stores_t ? limit : 0) {}

  // Calls fill(T*) with room for `room` elements at `at`. The first `count` are the result; the
  // rest is slack for whole vectors, which later writes must cover.
  template <class Fill>
  void write(int64_t at, int64_t count, int64_t room, const Fill& fill) {
    const bool in_place = at + room <= in_place_limit_;
    fill(in_place ? static_cast<T*>(sink_.data) + at : buffer_.reserve(room));
    if (!in_place) sink_.store(buffer_.data(), count, sink_.data, at);
  }
  template <class Fill>
  void write(int64_t at, int64_t count, const Fill& fill) {
    write(at, count, count, fill);
  }

 private:
  const Sink<T>& sink_;
  const int64_t in_place_limit_;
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
