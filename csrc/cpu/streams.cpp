#include "cpu/streams.h"

#include "core/dispatch.h"
#include "cpu/isa.h"
#include "cpu/parallel.h"

namespace tfgrad::cpu {
namespace {

template <class S>
void load(const Source<Wide<S>>& source, int64_t at, int64_t count, Wide<S>* to) {
  // Ids are worth the wide instructions too.
  vectorised<std::conditional_t<std::is_same_v<S, int32_t>, float, Wide<S>>>([&] {
    const S* data = static_cast<const S*>(source.data);
    const int64_t stride = source.layout.inner_stride();
    source.layout.for_each_run(at, count, [=](int64_t offset, int64_t done, int64_t length) {
      if (stride == 0) {
        std::fill_n(to + done, length, widen(data[offset]));
      } else if (stride == 1) {
        TFGRAD_SIMD
        for (int64_t i = 0; i < length; ++i) to[done + i] = widen(data[offset + i]);
      } else {
        for (int64_t i = 0; i < length; ++i) to[done + i] = widen(data[offset + i * stride]);
      }
    });
  });
}

template <class S>
void store(const Wide<S>* from, int64_t count, void* data, int64_t at) {
  S* to = static_cast<S*>(data) + at;

  vectorised<Wide<S>>([=] {
    TFGRAD_SIMD
    for (int64_t i = 0; i < count; ++i) to[i] = narrow<S>(from[i]);
  });
}

// Calls visit(Type<S>()) for the tensor's stored type, which must be computed in T.
template <class T, class Visit>
void dispatch_stored(const Tensor& tensor, const Visit& visit) {
  dispatch<kFloats | kComplex | kIntegers>(tensor.scalar_type(), [&](auto type) {
    if constexpr (std::is_same_v<Wide<typename decltype(type)::type>, T>) {
      visit(type);
    } else {
      throw std::logic_error("tfgrad_torch: a tensor is not of its kernel's type");
    }
  });
}

}  // namespace

template <class T>
Source<T>::Source(const Tensor& tensor, const Layout& layout)
    : data(tensor.const_data_ptr()), layout(layout) {
  dispatch_stored<T>(tensor, [&](auto type) {
    using S = typename decltype(type)::type;
    stores_t = std::is_same_v<S, T>;
    load = cpu::load<S>;
  });
}

template <class T>
Sink<T>::Sink(const Tensor& tensor) : data(tensor.mutable_data_ptr()), numel(tensor.numel()) {
  dispatch_stored<T>(tensor, [&](auto type) {
    using S = typename decltype(type)::type;
    stores_t = std::is_same_v<S, T>;
    streamed = stores_t && is_streamed(data, numel * sizeof(T));
    store = cpu::store<S>;
  });
}

template <class T>
void Buffer<T>::grow(int64_t count, int64_t kept) {
  T* larger = static_cast<T*>(operator new(count * sizeof(T), std::align_val_t(kLine)));
  std::copy_n(data_.get(), kept, larger);
  data_.reset(larger);
  capacity_ = count;
}

template <class T>
void Writer<T>::flush() {
  T* const buffer = buffer_.data();
  int64_t count = pending_;
  if (sink_.streamed) {
    // Only whole lines are streamed; the last part of one waits for the rest.
    constexpr int64_t kPerLine = kLine / sizeof(T);
    T* const to = static_cast<T*>(sink_.data) + at_;
    const int64_t head = (kPerLine - at_ % kPerLine) % kPerLine;
    count -= (at_ + pending_) % kPerLine;
    std::copy_n(buffer, head, to);
    stream_lines(to + head, buffer + head, (count - head) * sizeof(T));

    std::copy(buffer + count, buffer + pending_, buffer);
  } else {
    sink_.store(buffer, count, sink_.data, at_);
  }
  at_ += count, pending_ -= count;
}

template <class T>
void Reader<T>::move_window(int64_t at, int64_t count) {
  const Layout& layout = source_.layout;
  const int64_t run = layout.inner_size(), run_begin = at - at % run;
  if (source_.stores_t && layout.inner_stride() == 1 && at + count <= run_begin + run &&
      (run >= kTile || layout.rank == 1)) {
    layout.for_each_run(run_begin, 1, [&](int64_t offset, int64_t, int64_t) {
      window_ = static_cast<const T*>(source_.data) + offset;
    });
    begin_ = run_begin, end_ = run_begin + run;
    return;
  }

  // A scalar or a short row that is broadcast is loaded once.
  const int64_t period = layout.strides[0] == 0 ? layout.numel / layout.sizes[0] : layout.numel;
  if (period <= kTile && at + count <= layout.numel) {
    const int64_t needed = std::min(period + std::max(count, kTile), layout.numel);
    if (repeated_ < needed) source_.load(source_, 0, repeated_ = needed, buffer_.reserve(needed));
    window_ = buffer_.data();
    begin_ = at - at % period, end_ = std::min(begin_ + repeated_, layout.numel);
    return;
  }

  const int64_t present = std::min(std::max(count, kTile), layout.numel - at);
  const int64_t length = std::max(count, present);
  T* buffer = buffer_.reserve(length);
  source_.load(source_, at, present, buffer);
  std::fill(buffer + present, buffer + length, T(0));
  window_ = buffer, repeated_ = 0;
  begin_ = at, end_ = at + length;
}

template <class T>
Table<T>::Table(const Tensor& tensor) {
  const Source<T> source(tensor);
  data_ = static_cast<const T*>(source.data);
  if (source.stores_t && source.layout.is_contiguous()) return;
  copy_ = Scratch<T>(source.layout.numel, tensor);
  data_ = copy_.data();
  parallel_ranges(source.layout.numel, 1, [&](Range range) {
    source.load(source, range.begin, range.size(), copy_.data() + range.begin);
  });
}

#define TFGRAD_INSTANTIATE(T) \
  template struct Source<T>;  \
  template struct Sink<T>;    \
  template class Buffer<T>;   \
  template class Reader<T>;   \
  template class Writer<T>;   \
  template class Table<T>;
TFGRAD_INSTANTIATE(float)
TFGRAD_INSTANTIATE(double)
TFGRAD_INSTANTIATE(Complex<float>)
TFGRAD_INSTANTIATE(Complex<double>)
TFGRAD_INSTANTIATE(int64_t)
TFGRAD_INSTANTIATE(uint64_t)

}  // namespace tfgrad::cpu
