// The loops of the sorted segment reductions. One thread reduces a whole segment, in an order that
// depends on its length alone.
#include "cpu/segment_flat.h"

namespace tfgrad::cpu {
namespace {

template <class Policy, class T>
void reduce_wide(T* value, Range rows, Reader<T>& data, T start, int64_t width) {
  std::fill_n(value, width, start);
  for (int64_t r = rows.begin; r < rows.end; ++r) {
    combine_row<Policy>(value, data.read(r * width, width), width);
  }
  if constexpr (Policy::kNeedsCount) {
    for (int64_t c = 0; c < width; ++c) value[c] = Policy::finish(value[c], rows.size());
  }
}

template <class Policy, class T>
void reduce(const Segments& segments, const Tensor& data, const Tensor& out, int64_t width,
            T start) {
  const Source<T> source(data.numel() > 0 ? data : out);  // With no rows, nothing is read.
  const Sink<T> sink(out);
  segments.for_each_chunk([&](const Segments::Chunk& chunk) {
    bool valid;
    vectorised<T>([&] {
      Reader<T> rows(source);
      Writer<T> writer(sink, {chunk.segments.begin * width, chunk.segments.end * width});
      int64_t next_id = chunk.segments.begin;
      // Leaves the segments up to `id` empty, and has `fill` write `count` from there.
      const auto write_at = [&](int64_t id, int64_t count, const auto& fill) {
        for_each_step({next_id * width, id * width}, kTile, [&](int64_t, int64_t some) {
          writer.write(some, [&](T* to) { std::fill_n(to, some, T(Policy::kEmpty)); });
        });
        writer.write(count * width, fill);
        next_id = id + count;
      };
      valid = segments.for_each_runs(chunk, [&](const Runs& runs) {
        if (width > 1) {
          for (int64_t r = 0; r < runs.count; ++r) {
            write_at(runs.ids[r], 1,
                     [&](T* to) { reduce_wide<Policy>(to, runs.rows(r), rows, start, width); });
          }
          return;
        }
        T values[Runs::kMost];
        reduce_flat<Policy>(values, runs, rows, start);
        // As many at once as lie within a tile, gaps and all.
        for (const int64_t *id = runs.ids, *const end = id + runs.count; id < end;) {
          const int64_t first = *id;
          const int64_t* const stop =
              end[-1] - first < kTile ? end : std::lower_bound(id, end, first + kTile);
          write_at(first, stop[-1] - first + 1, [&](T* to) {
            std::fill_n(to, stop[-1] - first + 1, T(Policy::kEmpty));
            for (; id < stop; ++id) to[*id - first] = values[id - runs.ids];
          });
        }
      });
      write_at(chunk.segments.end, 0, [](T*) {});
    });
    return valid;
  });
}

// The gradient of runs, on one thread. `Results` is how it takes the output and its gradient.
template <class Policy, class T>
struct FlatGradient {
  using Results = Table<T>;

  FlatGradient(const Results& grads, const Results& outs, int64_t /*width*/)
      : grads(grads.data()), outs(outs.data()) {}

  void operator()(Writer<T>& writer, const Runs& runs, Reader<T>& data) const {
    spread_flat<Policy>(writer, runs, data, grads, outs);
  }

  const T *grads, *outs;
};

template <class Policy, class T>
struct WideGradient {
  using Results = Source<T>;

  WideGradient(const Results& grads, const Results& outs, int64_t width)
      : grads(grads), outs(outs), width(width), marked(width), share(width), rest(width) {}

  void operator()(Writer<T>& writer, const Runs& runs, Reader<T>& data) {
    for (int64_t r = 0; r < runs.count; ++r) write_segment(writer, runs.ids[r], runs.rows(r), data);
  }

  void write_segment(Writer<T>& writer, int64_t id, Range rows, Reader<T>& data) {
    const int64_t w = width;
    const T *grad = grads.read(id * w, w), *out = outs.read(id * w, w);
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

  Reader<T> grads, outs;
  int64_t width;
  std::vector<Count<T>> marked;
  std::vector<T> share, rest;
};

template <class Gradient, class T>
void spread(const Segments& segments, const Tensor& grad, const Tensor& data, const Tensor& out,
            const Tensor& result, int64_t width) {
  const typename Gradient::Results grads(grad), outs(out);
  const Source<T> source(data);
  const Sink<T> sink(result);
  segments.for_each_chunk([&](const Segments::Chunk& chunk) {
    bool valid;
    Gradient gradient(grads, outs, width);
    vectorised<T>([&] {
      Reader<T> rows(source);
      Writer<T> writer(sink, {chunk.rows.begin * width, chunk.rows.end * width});
      valid =
          segments.for_each_runs(chunk, [&](const Runs& runs) { gradient(writer, runs, rows); });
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
