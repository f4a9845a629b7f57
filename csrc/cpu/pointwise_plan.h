// The part of a pointwise backward pass that no functor changes: how the work is cut, and how the
// gradient of a broadcast operand is summed without ever existing at full size.
#pragma once

#include <utility>

#include "core/calls.h"
#include "cpu/isa.h"
#include "cpu/parallel.h"
#include "cpu/streams.h"

namespace tfgrad::cpu {

// Cuts the loop along one dimension into slices, which threads share out. An operand that is
// broadcast along that dimension gets a partial sum for each slice. The cut depends on the shapes
// alone, so the sums do not depend on the thread count.
class Slices {
 public:
  Slices(const PointwiseCall& call, const std::vector<const Tensor*>& summed) : size_(call.numel) {
    constexpr int64_t kMost = 256, kEnough = 16, kShortestRange = 512;
    const int64_t wanted = std::clamp<int64_t>(call.numel / kGrain, 1, kMost);
    int64_t inner = call.numel;
    for (size_t d = 0; d < call.shape.size() && count_ < std::min(wanted, kEnough); ++d) {
      const int64_t size = call.loop_size(d);
      int64_t count = std::min({wanted, size, inner / kShortestRange});
      inner /= size;
      for (const Tensor* operand : summed) {
        // Partial sums may take a sixteenth of the room of a full gradient.
        if (call.repeats_along(*operand, d))
          count = std::min(count, call.numel / operand->numel() / 16);
      }
      if (count > count_) {
        count_ = count, dim_ = d, size_ = size, inner_ = inner;
        outer_ = call.numel / size / inner;
      }
    }
  }

  int64_t count() const { return count_; }
  int64_t partial_sums(const PointwiseCall& call, const Tensor& operand) const {
    return count_ > 1 && call.repeats_along(operand, dim_) ? count_ : 1;
  }

  template <class Visit>
  void for_each_range(int64_t slice, const Visit& visit) const {
    const Range cut = piece(size_, count_, slice);
    for (int64_t o = 0; o < outer_; ++o) {
      visit(Range{(o * size_ + cut.begin) * inner_, (o * size_ + cut.end) * inner_});
    }
  }

 private:
  int64_t count_ = 1, outer_ = 1, size_, inner_ = 1;
  size_t dim_ = 0;
};

// Where one operand's gradient goes.
template <class T>
class Gradient {
 public:
  Gradient(const PointwiseCall& call, const Slices& slices, const Tensor& gradient)
      : sink_(gradient), layout_(call.layout_of(gradient)), summed_(!layout_.is_contiguous()) {
    if (!summed_) return;
    partials_ = slices.partial_sums(call, gradient);
    sums_ = static_cast<T*>(sink_.data);
    if (partials_ > 1 || !sink_.stores_t) {
      scratch_ = Scratch<T>(partials_ * sink_.numel, gradient);
      sums_ = scratch_.data();
    }
    parallel_ranges(partials_ * sink_.numel, 1,
                    [&](Range range) { std::fill(sums_ + range.begin, sums_ + range.end, T(0)); });
  }

  // Takes the values for one range of one slice, in order. With no gradient it does nothing.
  class Output {
   public:
    Output(const std::optional<Gradient>& gradient, int64_t slice, Range range) : at_(range.begin) {
      if (gradient && gradient->summed_) {
        summed_ = &*gradient;
        sums_ = summed_->sums_ + (summed_->partials_ > 1 ? slice * summed_->sink_.numel : 0);
      } else if (gradient) {
        writer_.emplace(gradient->sink_, range);
      }
    }
    ~Output() { flush(); }

    T* reserve(int64_t count) { return writer_ ? writer_->reserve(count) : tile_ + pending_; }
    void commit(int64_t count) {
      if (writer_) writer_->commit(count);
      if (summed_ != nullptr && (pending_ += count) > kTile - kStep) flush();
    }

   private:
    void flush() {
      if (pending_ > 0) summed_->add(sums_, at_, pending_, tile_);
      at_ += std::exchange(pending_, 0);
    }

    alignas(kLine) T tile_[kTile];
    std::optional<Writer<T>> writer_;
    const Gradient* summed_ = nullptr;
    T* sums_ = nullptr;
    int64_t at_, pending_ = 0;
  };

  void finish() const {
    if (scratch_.data() == nullptr) return;
    parallel_ranges(sink_.numel, partials_, [&](Range range) {
      for (int64_t p = 1; p < partials_; ++p) {
        for (int64_t i = range.begin; i < range.end; ++i)
          sums_[i] = sums_[i] + sums_[p * sink_.numel + i];
      }
      sink_.store(sums_ + range.begin, range.size(), sink_.data, range.begin);
    });
  }

 private:
  static T total(const T* values, int64_t count) {
    constexpr int kLanes = 32;
    T sum = 0;
    int64_t i = 0;
    if (count >= kLanes) {
      T lanes[kLanes] = {};
      for (; i + kLanes <= count; i += kLanes) {
        TFGRAD_SIMD
        for (int k = 0; k < kLanes; ++k) lanes[k] = lanes[k] + values[i + k];
      }
      sum = fold_lanes<kLanes>(lanes, [](T a, T b) { return a + b; });
    }
    for (; i < count; ++i) sum = sum + values[i];
    return sum;
  }

  void add(T* sums, int64_t at, int64_t count, const T* tile) const {
    vectorised<T>([&] {
      const int64_t stride = layout_.inner_stride();
      layout_.for_each_run(at, count, [=](int64_t offset, int64_t done, int64_t length) {
        T* to = sums + offset;
        if (stride == 0) {
          *to = *to + total(tile + done, length);
        } else {
          TFGRAD_SIMD
          for (int64_t i = 0; i < length; ++i) to[i * stride] = to[i * stride] + tile[done + i];
        }
      });
    });
  }

  Sink<T> sink_;
  Layout layout_;
  bool summed_;  // Also where only its layout differs from the loop's.
  int64_t partials_ = 1;
  Scratch<T> scratch_;
  T* sums_ = nullptr;
};

}  // namespace tfgrad::cpu
