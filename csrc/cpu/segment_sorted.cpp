// The loops of the sorted segment reductions. One thread reduces a whole segment, in an order that
// depends on its length alone.
#include "cpu/segment_rows.h"

namespace tfgrad::cpu {
namespace {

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

  // Calls body(chunk), which returns what `for_each` does, from the pool's threads.
  template <class Body>
  void for_each_chunk(const Body& body) const {
    const int64_t threads = threads_for(std::max(call_.count, size_) * call_.width);
    // Several for each thread, since one may hold a huge segment.
    const int64_t chunks =
        threads == 1 || call_.count == 0 ? 1 : std::min(4 * threads, call_.count);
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

  // Calls visit(id, rows) for each segment that has rows. False means that it met a bad id.
  template <class Visit>
  bool for_each(const Chunk& chunk, const Visit& visit) const {
    if (chunk.rows.size() == 0) return true;
    Reader<int64_t> reader(*source_);
    int64_t next_id = chunk.segments.begin, begin = chunk.rows.begin;
    for (int64_t at = begin; at < chunk.rows.end; at += 64) {
      // A bit for each row that ends its segment.
      const int64_t* ids = reader.read(at, 65);
      uint64_t ends = 0;
      TFGRAD_SIMD
      for (uint64_t k = 0; k < 64; ++k) ends |= static_cast<uint64_t>(ids[k] != ids[k + 1]) << k;
      if (const int64_t left = chunk.rows.end - at; left <= 64) {
        const uint64_t last = uint64_t{1} << (left - 1);
        ends = (ends & (last - 1)) | last;
      }
      for (; ends != 0; ends &= ends - 1) {
        const int k = __builtin_ctzll(ends);
        if (ids[k] < next_id || ids[k] >= chunk.segments.end) return false;
        visit(ids[k], Range{begin, at + k + 1});
        next_id = ids[k] + 1, begin = at + k + 1;
      }
    }
    return true;
  }

 private:
  const RowsCall& call_;
  Ids ids_;
  std::optional<Source<int64_t>> source_;
  std::optional<int64_t> given_size_;
  int64_t size_;
};

// Rows of one element are taken a block of lanes at a time, with those past the segment's end
// masked. Most segments then take one turn, and no branch depends on their length.
template <class T>
constexpr int kLanes = std::is_floating_point_v<T> ? 128 / sizeof(T) : 4;

// Combines term(x) over the elements in `rows`. Combining with `start` must change nothing.
template <bool kRegroups, class R, class T, class Term, class Combine>
R fold(Reader<T>& data, Range rows, R start, const Term& term, const Combine& combine) {
  if (kRegroups && std::is_floating_point_v<T> && rows.size() > 4) {
    R lanes[kLanes<T>];
    std::fill_n(lanes, kLanes<T>, start);
    for (int64_t at = rows.begin; at < rows.end; at += kLanes<T>) {
      const T* x = data.read(at, kLanes<T>);
      const int left = std::min<int64_t>(rows.end - at, kLanes<T>);
      TFGRAD_SIMD
      for (int k = 0; k < kLanes<T>; ++k) {
        const R value = term(x[k]);
        lanes[k] = combine(lanes[k], k < left ? value : start);
      }
    }
    return fold_lanes<kLanes<T>>(lanes, combine);
  }
  for_each_step(rows, kStep, [&](int64_t at, int64_t count) {
    const T* x = data.read(at, count);
    for (int64_t i = 0; i < count; ++i) start = combine(start, term(x[i]));
  });
  return start;
}

template <class Policy, class T, class Width>
void reduce_segment(T* value, Reader<T>& data, Range rows, T start, Width width) {
  if constexpr (std::is_same_v<Width, Constant<1>>) {
    *value = fold<Policy::kRegroups>(
        data, rows, start, [](T x) { return x; }, [](T a, T b) { return Policy::combine(a, b); });
  } else {
    std::fill_n(value, width, start);
    for (int64_t r = rows.begin; r < rows.end; ++r) {
      combine_row<Policy>(value, data.read(r * width, width), width);
    }
  }
  if constexpr (Policy::kNeedsCount) {
    for (int64_t c = 0; c < width; ++c) value[c] = Policy::finish(value[c], rows.size());
  }
}

template <class Policy, class T>
void reduce(const Segments& segments, const Tensor& data, const Tensor& out, int64_t any_width,
            T start) {
  const Source<T> source(data.numel() > 0 ? data : out);  // With no rows, nothing is read.
  const Sink<T> sink(out);
  with_width(any_width, [&](auto width) {
    segments.for_each_chunk([&](const Segments::Chunk& chunk) {
      bool valid;
      vectorised<T>([&] {
        Reader<T> rows(source);
        Writer<T> writer(sink, {chunk.segments.begin * width, chunk.segments.end * width});
        int64_t next_id = chunk.segments.begin;
        const auto leave_empty_up_to = [&](int64_t id) {
          for_each_step({next_id * width, id * width}, kTile, [&](int64_t, int64_t count) {
            writer.write(count, [&](T* to) { std::fill_n(to, count, T(Policy::kEmpty)); });
          });
        };
        valid = segments.for_each(chunk, [&](int64_t id, Range range) {
          leave_empty_up_to(id);
          writer.write(width,
                       [&](T* to) { reduce_segment<Policy>(to, rows, range, start, width); });
          next_id = id + 1;
        });
        leave_empty_up_to(chunk.segments.end);
      });
      return valid;
    });
  });
}

// The gradient of segments of one-element rows.
template <class Policy, class T>
struct FlatGradient {
  explicit FlatGradient(int64_t /*width*/) {}

  void operator()(Writer<T>& writer, Reader<T>& data, Range rows, const T* grad, const T* result) {
    const T out = *result;
    Count<T> marked = 0;
    T rest = 1;
    if (Policy::may_mark(out)) {
      marked = fold<true>(
          data, rows, marked, [=](T x) -> Count<T> { return Policy::marks(x, out); },
          std::plus<>());
      if constexpr (Policy::kNeedsRest) {
        rest = fold<Policy::kRegroups>(
            data, rows, rest, [=](T x) { return Policy::marks(x, out) ? T(1) : x; },
            [](T a, T b) { return Policy::combine(a, b); });
      }
    }
    const T share = Policy::share(*grad, marked);
    for (int64_t at = rows.begin; at < rows.end; at += kLanes<T>) {
      const T* x = data.read(at, kLanes<T>);
      T* to = writer.reserve(kLanes<T>);
      TFGRAD_SIMD
      for (int k = 0; k < kLanes<T>; ++k) to[k] = Policy::gradient(share, x[k], out, rest);
      writer.commit(std::min<int64_t>(rows.end - at, kLanes<T>));
    }
  }
};

template <class Policy, class T>
struct WideGradient {
  explicit WideGradient(int64_t width) : width(width), marked(width), share(width), rest(width) {}

  void operator()(Writer<T>& writer, Reader<T>& data, Range rows, const T* grad, const T* out) {
    const int64_t w = width;
    std::fill_n(marked.data(), w, 0);
    if (may_mark_any<Policy>(out, w)) {
      if constexpr (Policy::kNeedsRest) std::fill_n(rest.data(), w, T(1));
      for (int64_t r = rows.begin; r < rows.end; ++r) {
        tally_row<Policy>(marked.data(), rest.data(), data.read(r * w, w), out, w);
      }
    }
    TFGRAD_SIMD
    for (int64_t c = 0; c < w; ++c) share[c] = Policy::share(grad[c], marked[c]);
    for (int64_t r = rows.begin; r < rows.end; ++r) {
      writer.write(w, [&](T* to) {
        gradient_row<Policy>(to, share.data(), data.read(r * w, w), out, rest.data(), w);
      });
    }
  }

  int64_t width;
  std::vector<Count<T>> marked;
  std::vector<T> share, rest;
};

template <class Gradient, class T>
void spread(const Segments& segments, const Tensor& grad, const Tensor& data, const Tensor& out,
            const Tensor& result, int64_t width) {
  const Source<T> grad_source(grad), data_source(data), out_source(out);
  const Sink<T> sink(result);
  segments.for_each_chunk([&](const Segments::Chunk& chunk) {
    bool valid;
    Gradient gradient(width);
    vectorised<T>([&] {
      Reader<T> grads(grad_source), rows(data_source), outs(out_source);
      Writer<T> writer(sink, {chunk.rows.begin * width, chunk.rows.end * width});
      valid = segments.for_each(chunk, [&](int64_t id, Range range) {
        gradient(writer, rows, range, grads.read(id * width, width), outs.read(id * width, width));
      });
    });
    return valid;
  });
}

template <const char* kOp, class Policy>
Tensor forward(Tensor data, Tensor ids, std::optional<int64_t> num_segments) {
  const RowsCall call =
      check_segment(kOp, data, ids, num_segments, true, kReductionFamilies<Policy>);
  const Segments segments(call, ids, num_segments);
  const Tensor out =
      num_segments ? call.empty_rows(*num_segments, "num_segments is", *num_segments)
                   : call.empty_rows(segments.size(), "segment_ids holds", segments.last_id());
  if (out.numel() == 0) {
    segments.check();
    return out;
  }
  dispatch<kReductionFamilies<Policy>>(data.scalar_type(), [&](auto type) {
    using S = typename decltype(type)::type;
    reduce<Policy>(segments, data, out, call.width, Policy::template start<S>(true));
  });
  return out;
}

template <const char* kOp, class Policy>
Tensor backward(Tensor grad, Tensor ids, std::optional<Tensor> data, std::optional<Tensor> out) {
  return segment_backward<Policy>(
      kOp, grad, ids, data, out, [&](auto type, const RowsCall& call, const Tensor& result) {
        using T = typename decltype(type)::type;
        const auto loop = call.width == 1 ? spread<FlatGradient<Policy, T>, T>
                                          : spread<WideGradient<Policy, T>, T>;
        loop(Segments(call, ids, grad.size(0)), grad, *data, *out, result, call.width);
      });
}

template <const char* kOp, const char* kBackwardOp, class Policy>
void add(torch::stable::detail::StableLibrary& library) {
  library.impl(kOp, boxed<forward<kOp, Policy>>);
  if constexpr (functors::kHasBackward<Policy>)
    library.impl(kBackwardOp, boxed<backward<kBackwardOp, Policy>>);
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) {
#define TFGRAD_REGISTER(name, Policy)                                       \
  {                                                                         \
    static constexpr char kOp[] = #name, kBackwardOp[] = #name "_backward"; \
    add<kOp, kBackwardOp, functors::Policy>(m);                             \
  }
  TFGRAD_SORTED_SEGMENT_OPS(TFGRAD_REGISTER)
}

}  // namespace tfgrad::cpu
