// The loops of the unsorted segment reductions.
#include "cpu/scatter.h"
#include "cpu/spread_marked.h"

namespace tfgrad::cpu {
namespace {

// False means that an id was too large.
template <class Policy, class T>
bool reduce(const RowsCall& call, const Tensor& data, const Tensor& ids, const Tensor& out,
            T start) {
  const int64_t size = out.size(0), width = call.width;
  std::optional<RowCounts> counts;
  if (Policy::kNeedsCount) counts.emplace(ids, size);
  const Scatter scatter(ids, size, width, Policy::kRegroups);
  const Source<T> source(call.count > 0 ? data : out);  // With no rows, nothing is read.
  const Sink<T> sink(out);
  const bool in_place = scatter.chunks() == 1 && sink.stores_t;
  const Scratch<T> scratch =
      in_place ? Scratch<T>() : Scratch<T>(scatter.chunks() * sink.numel, out);
  T* const values = in_place ? static_cast<T*>(sink.data) : scratch.data();

  const bool valid = with_width(width, [&](auto w) {
    return scatter.for_each_row(
        &source, w, filling(values, start),
        [=](int64_t slot, int64_t) { prefetch_row(values, slot, w); },
        [=](int64_t slot, int64_t, const T* rows, int64_t at) {
          combine_row<Policy>(values + slot * w, rows + at, w);
        });
  });
  if (in_place && !counts) return valid;

  parallel_ranges(size, width * scatter.chunks(), [&](Range segments) {
    const int64_t at = segments.begin * width, count = segments.size() * width;
    vectorised<T>([&] {
      scatter.merge<Policy>(values, at, count);
      if constexpr (Policy::kNeedsCount) counts->finish<Policy>(values + at, segments, width);
    });
    if (!in_place) sink.store(values + at, count, sink.data, at);
  });
  return valid;
}

// The backward pass of a rule that reads the data: a first pass over the rows counts what the rule
// marks, which gives each element of the output its share, and a second writes the gradient.
template <class Policy, class T>
class Spread {
 public:
  Spread(const RowsCall& call, const Tensor& grad, const Tensor& ids, const Tensor& data,
         const Tensor& out, const Tensor& result)
      : call_(call),
        size_(grad.size(0)),
        numel_(grad.numel()),
        ids_(ids),
        data_(data),
        grad_(grad),
        out_(out),
        result_(result),
        scatter_(ids, size_, call.width, Policy::kRegroups),
        marked_(scatter_.chunks() * numel_, grad),
        share_(numel_, grad) {}

  template <class Width>
  void run(Width w) {
    static_assert(!(Policy::kNeedsRest && Policy::kRegroups), "`rest` has one table only");
    const Scratch<T> rest_table(Policy::kNeedsRest ? numel_ : 0, *call_.beside);
    const auto rest_at = [rest = rest_table.data()](int64_t at) {
      return Policy::kNeedsRest ? rest + at : nullptr;
    };
    const auto prepare = [&](Range elements) {
      filling(marked_.data(), 0)(elements);
      if (Policy::kNeedsRest) filling(rest_table.data(), 1)(elements);
    };
    const T* const out = out_.data();
    if (Policy::kNeedsRest && !may_mark_any<Policy>(out, numel_)) {
      parallel_ranges(numel_, 1, prepare);
    } else {
      scatter_.for_each_row(
          &data_, w, prepare,
          [=, marked = marked_.data()](int64_t slot, int64_t id) {
            prefetch_row(marked, slot, w), prefetch_row(out, id, w);
          },
          [=, marked = marked_.data()](int64_t slot, int64_t id, const T* rows, int64_t at) {
            tally_row<Policy>(marked + slot * w, rest_at(id * w), rows + at, out + id * w, w);
          });
    }
    find_shares();
    write_rows(w, rest_table.data());
  }

 private:
  void find_shares() const {
    parallel_ranges(numel_, scatter_.chunks(), [&](Range range) {
      grad_.load(grad_, range.begin, range.size(), share_.data() + range.begin);
      vectorised<T>([&, share = share_.data(), marked = marked_.data()] {
        scatter_.merge<functors::Sum>(marked, range.begin, range.size());
        TFGRAD_SIMD
        for (int64_t i = range.begin; i < range.end; ++i)
          share[i] = Policy::share(share[i], marked[i]);
      });
    });
  }

  template <class Width>
  void write_rows(Width width, const T* rest) const {
    const int64_t step = std::max<int64_t>(Scatter::kBatch / width, 1);
    parallel_ranges(ceil_div(call_.count, step), step * width, [&](Range steps) {
      vectorised<T>([&, w = width, rest, size = size_, share = share_.data(), out = out_.data()] {
        const Range rows{steps.begin * step, std::min(steps.end * step, call_.count)};
        Reader<int64_t> id_reader(ids_);
        Reader<T> data(data_);
        Writer<T> writer(result_, {rows.begin * w, rows.end * w});
        for_each_step(rows, step, [&](int64_t first, int64_t count) {
          const int64_t* ids = id_reader.read(first, count + Scatter::rows_ahead(w));
          const T* x = data.read(first * w, count * w);
          writer.write(count * w, [&](T* to) {
            for (int64_t i = 0; i < count; ++i, to += w, x += w) {
              const int64_t later = ids[i + Scatter::rows_ahead(w)];
              prefetch_row(share, later, w), prefetch_row(out, later, w);
              if (__builtin_expect(is_within(ids[i], 0, size), 1)) {
                const int64_t at = ids[i] * w;
                gradient_row<Policy>(to, share + at, x, out + at,
                                     Policy::kNeedsRest ? rest + at : nullptr, w);
              } else {
                std::fill_n(to, int64_t{w}, T(0));
              }
            }
          });
        });
      });
    });
  }

  const RowsCall& call_;
  int64_t size_, numel_;
  Source<int64_t> ids_;
  Source<T> data_, grad_;
  Table<T> out_;
  Sink<T> result_;
  Scatter scatter_;
  Scratch<Count<T>> marked_;
  Scratch<T> share_;
};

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
        using T = typename decltype(type)::type;
        if constexpr (Policy::kNeedsRest) {
          Spread<Policy, T> spread(call, grad, ids, *data, *out, result);
          with_width(call.width, [&](auto width) { spread.run(width); });
        } else if (SpreadMarked<Policy, T>::takes(call, grad)) {
          SpreadMarked<Policy, T>(call, grad).run(grad, ids, *data, *out, result);
        } else {
          Spread<Policy, T>(call, grad, ids, *data, *out, result).run(call.width);
        }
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
Tensor mean_shares(const RowsCall& call, const Tensor& grad, const Tensor& ids) {
  const int64_t size = grad.size(0), width = call.width;
  const RowCounts counts(ids, size);
  const Tensor shares = empty(grad.sizes(), grad.scalar_type(), grad);
  dispatch<kGradientFamilies<Policy>>(grad.scalar_type(), [&](auto type) {
    using T = Wide<typename decltype(type)::type>;
    const Source<T> source(grad);
    const Sink<T> sink(shares);
    parallel_ranges(size, width, [&](Range mine) {
      Writer<T> writer(sink, {mine.begin * width, mine.end * width});
      for_each_step(mine, std::max<int64_t>(kTile / width, 1), [&](int64_t first, int64_t count) {
        writer.write(count * width, [&](T* to) {
          source.load(source, first * width, count * width, to);
          counts.finish<Policy>(to, {first, first + count}, width);
        });
      });
    });
  });
  return shares;
}
template Tensor mean_shares<functors::Mean>(const RowsCall&, const Tensor&, const Tensor&);

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) {
#define TFGRAD_REGISTER(name, Policy)                                       \
  {                                                                         \
    static constexpr char kOp[] = #name, kBackwardOp[] = #name "_backward"; \
    add<kOp, kBackwardOp, functors::Policy>(m);                             \
  }
  TFGRAD_UNSORTED_SEGMENT_OPS(TFGRAD_REGISTER)
}

}  // namespace tfgrad::cpu
