// The loops of the unsorted segment reductions.
#include "cpu/segment_rows.h"

namespace tfgrad::cpu {
namespace {

// Runs a scatter on several threads with the same bits for any number of them.
//
// Where rows far outnumber segments, the rows are cut into chunks, each with a table of its own,
// and the tables are merged in order; the cut depends on the sizes alone. Threads that are left
// over share a chunk by owning a range of segments each, which changes no order at all.
class Scatter {
 public:
  Scatter(const Tensor& ids, int64_t size, int64_t width, bool regroups)
      : count_(ids.numel()), size_(size), width_(width) {
    if (count_ > 0) ids_.emplace(ids);
    const int64_t most = std::min<int64_t>({count_ / size / 4, count_ * width / kGrain, 64});
    while (regroups && 2 * chunks_ <= most) chunks_ *= 2;
  }

  int64_t chunks() const { return chunks_; }

  template <class V>
  void fill(V* tables, int64_t width, V value) const {
    parallel_ranges(chunks_ * size_ * width, 1, [&](Range range) {
      std::fill(tables + range.begin, tables + range.end, value);
    });
  }

  // Merges `count` elements at `at` from every table into the first.
  template <class Policy, class V>
  void merge(V* tables, int64_t width, int64_t at, int64_t count) const {
    for (int64_t c = 1; c < chunks_; ++c) {
      combine_row<Policy>(tables + at, tables + c * size_ * width + at, count);
    }
  }

  // Calls visit(slot, id, tile, at) for each row whose id is in range: `slot` is its row in the
  // chunks' tables, and its values are at tile + at. False means that an id was too large.
  template <class T, class Width, class Visit>
  bool run(const Source<T>* source, Width width, const Visit& any_visit) const {
    if (count_ == 0) return true;
    // An owner mispredicts a branch for every other id, which only a wide row repays.
    const int64_t spare = width_ >= 16 ? ceil_div(threads_for(count_ * width_), chunks_) : 1;
    const int64_t owners = std::min(spare, size_), tile = std::max<int64_t>(kTile / width, 1);
    std::atomic<bool> valid = true;
    parallel_tasks(chunks_ * owners, [&](int64_t task) {
      vectorised<T>([&] {
        const auto [visit, size, w] = std::tuple(any_visit, size_, width);
        const Range rows = piece(count_, chunks_, task / owners);
        const Range owned = piece(size, owners, task % owners);
        const int64_t first_slot = task / owners * size;
        Reader<int64_t> id_reader(*ids_);
        std::optional<Reader<T>> data;
        if (source != nullptr) data.emplace(*source);
        for (int64_t at = rows.begin; at < rows.end; at += tile) {
          const int64_t count = std::min(tile, rows.end - at);
          const int64_t* ids = id_reader.read(at, count);
          const T* x = data ? data->read(at * w, count * w) : nullptr;
          for (int64_t i = 0; i < count; ++i) {
            const int64_t id = ids[i];
            if (__builtin_expect(is_within(id, owned.begin, owned.size()), 1)) {
              visit(first_slot + id, id, x, i * w);
            } else if (id >= size) {
              valid.store(false, std::memory_order_relaxed);
            }
          }
        }
      });
    });
    return valid;
  }

 private:
  std::optional<Source<int64_t>> ids_;
  int64_t count_, size_, width_, chunks_ = 1;
};

// The number of rows in each segment.
Scratch<int64_t> count_rows(const Tensor& ids, int64_t size) {
  const Scatter scatter(ids, size, 1, true);
  Scratch<int64_t> counts(scatter.chunks() * size, ids);
  scatter.fill<int64_t>(counts.data(), 1, 0);
  scatter.run<int64_t>(nullptr, Constant<1>(),
                       [to = counts.data()](int64_t slot, auto...) { ++to[slot]; });
  parallel_ranges(size, scatter.chunks(), [&](Range range) {
    scatter.merge<functors::Sum>(counts.data(), 1, range.begin, range.size());
  });
  return counts;
}

template <class Policy, class T>
void finish_rows(T* values, const int64_t* counts, Range segments, int64_t width) {
  for (int64_t s = segments.begin; s < segments.end; ++s, values += width) {
    for (int64_t c = 0; c < width; ++c) values[c] = Policy::finish(values[c], counts[s]);
  }
}

// False means that an id was too large.
template <class Policy, class T>
bool reduce(const RowsCall& call, const Tensor& data, const Tensor& ids, const Tensor& out,
            T start) {
  const int64_t size = out.size(0), width = call.width;
  const Scatter scatter(ids, size, width, Policy::kRegroups);
  const Sink<T> sink(out);
  const bool in_place = scatter.chunks() == 1 && sink.stores_t;
  const Scratch<T> scratch =
      in_place ? Scratch<T>() : Scratch<T>(scatter.chunks() * sink.numel, out);
  T* const values = in_place ? static_cast<T*>(sink.data) : scratch.data();
  scatter.fill(values, width, start);

  bool valid = true;
  if (call.count > 0) {
    const Source<T> source(data);
    with_width(width, [&](auto w) {
      valid = scatter.run(&source, w, [=](int64_t slot, int64_t, const T* tile, int64_t at) {
        combine_row<Policy>(values + slot * w, tile + at, w);
      });
    });
  }
  if (in_place && !Policy::kNeedsCount) return valid;

  const Scratch<int64_t> counts = Policy::kNeedsCount ? count_rows(ids, size) : Scratch<int64_t>();
  parallel_ranges(size, width * scatter.chunks(), [&](Range segments) {
    const int64_t at = segments.begin * width, count = segments.size() * width;
    vectorised<T>([&] {
      scatter.merge<Policy>(values, width, at, count);
      if constexpr (Policy::kNeedsCount)
        finish_rows<Policy>(values + at, counts.data(), segments, width);
    });
    if (!in_place) sink.store(values + at, count, sink.data, at);
  });
  return valid;
}

// What the first pass of a gradient finds for each element of the output.
template <class T>
struct Shares {
  Scratch<T> share, rest;
};

template <class Policy, class T>
Shares<T> tally(const RowsCall& call, const Tensor& grad, const Tensor& ids, const Source<T>& data,
                const T* out) {
  const int64_t numel = grad.numel(), width = call.width;
  const Scatter scatter(ids, grad.size(0), width, Policy::kRegroups);
  static_assert(!(Policy::kNeedsRest && Policy::kRegroups), "`rest` has one table only");
  const Scratch<Count<T>> marked(scatter.chunks() * numel, grad);
  Shares<T> shares{Scratch<T>(numel, grad), {}};
  scatter.fill<Count<T>>(marked.data(), width, 0);
  if constexpr (Policy::kNeedsRest) {
    shares.rest = Scratch<T>(numel, grad);
    scatter.fill<T>(shares.rest.data(), width, 1);
  }
  if (may_mark_any<Policy>(out, Policy::kNeedsRest ? numel : 1)) {
    with_width(width, [&](auto w) {
      scatter.run(&data, w,
                  [=, counts = marked.data(), rest = shares.rest.data()](
                      int64_t slot, int64_t id, const T* tile, int64_t at) {
                    tally_row<Policy>(counts + slot * w, Policy::kNeedsRest ? rest + id * w : rest,
                                      tile + at, out + id * w, w);
                  });
    });
  }
  const Source<T> grads(grad);
  parallel_ranges(numel, scatter.chunks(), [&](Range range) {
    T* const share = shares.share.data();
    grads.load(grads, range.begin, range.size(), share + range.begin);
    vectorised<T>([&, counts = marked.data()] {
      scatter.merge<functors::Sum>(counts, width, range.begin, range.size());
      TFGRAD_SIMD
      for (int64_t i = range.begin; i < range.end; ++i)
        share[i] = Policy::share(share[i], counts[i]);
    });
  });
  return shares;
}

template <class Policy, class T>
void spread(const RowsCall& call, const Tensor& grad, const Tensor& ids, const Tensor& data,
            const Tensor& out, const Tensor& result) {
  const Source<int64_t> id_source(ids);
  const Source<T> data_source(data);
  const Table<T> out_table(out);
  const Shares<T> shares = tally<Policy>(call, grad, ids, data_source, out_table.data());
  const Sink<T> sink(result);
  const int64_t segments = grad.size(0);
  with_width(call.width, [&](auto width) {
    parallel_ranges(call.count, width, [&](Range rows) {
      vectorised<T>([&, w = width, size = segments, outs = out_table.data(),
                     share = shares.share.data(), rest = shares.rest.data()] {
        Reader<int64_t> id_reader(id_source);
        Reader<T> data_reader(data_source);
        Writer<T> writer(sink, rows.end * w);
        const int64_t tile = std::max<int64_t>(kTile / w, 1);
        for (int64_t at = rows.begin; at < rows.end; at += tile) {
          const int64_t count = std::min(tile, rows.end - at);
          const int64_t* id = id_reader.read(at, count);
          const T* x = data_reader.read(at * w, count * w);
          writer.write(at * w, count * w, [&](T* to) {
            for (int64_t i = 0; i < count; ++i) {
              if (__builtin_expect(is_within(id[i], 0, size), 1)) {
                const int64_t s = id[i] * w;
                gradient_row<Policy>(to + i * w, share + s, x + i * w, outs + s,
                                     Policy::kNeedsRest ? rest + s : rest, w);
              } else {
                std::fill_n(to + i * w, int64_t{w}, T(0));
              }
            }
          });
        }
      });
    });
  });
}

template <const char* kOp, class Policy>
Tensor forward(Tensor data, Tensor ids, int64_t num_segments) {
  const RowsCall call =
      check_segment(kOp, data, ids, num_segments, false, kReductionFamilies<Policy>);
  const Tensor out = call.empty_rows(num_segments, "num_segments is", num_segments);
  bool checked = false;
  if (out.numel() > 0) {
    dispatch<kReductionFamilies<Policy>>(data.scalar_type(), [&](auto type) {
      using S = typename decltype(type)::type;
      checked = reduce<Policy>(call, data, ids, out, Policy::template start<S>(false));
    });
  }
  if (!checked) Ids(ids).check_range(kOp, "segment_ids", INT64_MIN, num_segments);
  return out;
}

template <const char* kOp, class Policy>
Tensor backward(Tensor grad, Tensor ids, std::optional<Tensor> data, std::optional<Tensor> out) {
  return segment_backward<Policy>(
      kOp, grad, ids, data, out, [&](auto type, const RowsCall& call, const Tensor& result) {
        spread<Policy, typename decltype(type)::type>(call, grad, ids, *data, *out, result);
      });
}

template <const char* kOp, const char* kBackwardOp, class Policy>
void add(torch::stable::detail::StableLibrary& library) {
  library.impl(kOp, boxed<forward<kOp, Policy>>);
  if constexpr (functors::kHasBackward<Policy>)
    library.impl(kBackwardOp, boxed<backward<kBackwardOp, Policy>>);
}

}  // namespace

template <class Policy>
void mean_gradient(const RowsCall& call, const Tensor& grad, const Tensor& ids,
                   const Tensor& result) {
  const int64_t size = grad.size(0), width = call.width;
  const Tensor shares = empty(grad.sizes(), grad.scalar_type(), grad);
  dispatch<kGradientFamilies<Policy>>(grad.scalar_type(), [&](auto type) {
    using T = Wide<typename decltype(type)::type>;
    const Scratch<int64_t> counts = count_rows(ids, size);
    const Source<T> source(grad);
    const Sink<T> sink(shares);
    const int64_t tile = std::max<int64_t>(kTile / width, 1);
    parallel_ranges(size, width, [&](Range segments) {
      Writer<T> writer(sink, segments.end * width);
      for (int64_t s = segments.begin; s < segments.end; s += tile) {
        const Range some{s, std::min(s + tile, segments.end)};
        writer.write(s * width, some.size() * width, [&](T* to) {
          source.load(source, s * width, some.size() * width, to);
          finish_rows<Policy>(to, counts.data(), some, width);
        });
      }
    });
  });
  gather_rows(shares, Ids(ids), result);
}
template void mean_gradient<functors::Mean>(const RowsCall&, const Tensor&, const Tensor&,
                                            const Tensor&);

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) {
#define TFGRAD_REGISTER(name, Policy)                                       \
  {                                                                         \
    static constexpr char kOp[] = #name, kBackwardOp[] = #name "_backward"; \
    add<kOp, kBackwardOp, functors::Policy>(m);                             \
  }
  TFGRAD_UNSORTED_SEGMENT_OPS(TFGRAD_REGISTER)
}

}  // namespace tfgrad::cpu
