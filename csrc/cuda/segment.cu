// The segment reductions: which kernels serve which call.
#include "cuda/gather.cuh"
#include "cuda/scatter.cuh"
#include "cuda/survey.cuh"
#include "cuda/walk_kernels.cuh"

namespace tfgrad::cuda {
namespace {

// Policies that differ only in what a kernel does not use share that kernel.
template <class Policy>
using Combining =
    std::conditional_t<std::is_base_of_v<functors::Sum, Policy>, functors::Sum, Policy>;
template <class Policy>
using Finishing =
    std::conditional_t<std::is_same_v<Policy, functors::FloatMean>, functors::Mean, Policy>;
template <class Policy>
using Differentiating =
    std::conditional_t<std::is_same_v<Policy, functors::Min>, functors::Max, Policy>;

Tensor empty_segments(const Stream& stream, const RowsCall& call, const Tensor& segment_ids,
                      const Ids& ids) {
  const Survey survey = survey_ids(stream, ids, call.count, /*seeks_falls=*/true);
  const Tensor out = call.empty_rows(rows_to_hold(survey.last), "segment_ids holds", survey.last);
  if (survey.negative_at >= 0) {
    fail_out_of_range(call.op, "segment_ids", segment_ids, survey.negative_at, survey.negative, 0);
  }
  if (survey.fall_at >= 0) fail_unsorted(call.op, survey.fall_at, survey.fall, survey.before_fall);
  return out;
}

// A forward call, once its output exists.
struct Reduction {
  const Stream& stream;
  const RowsCall& call;
  const Tensor& data;
  ByteRows rows;
  Ids ids;
  Tensor out;

  void in_order(const RunReducer& reducer, bool sorted, Word16 empty_value) const {
    const int64_t size = out.size(0);
    const auto written = stream.zeros<uint8_t>(size);
    reduce_runs(stream, reducer, call, Order{ids}, sorted, rows,
                {out.mutable_data_ptr(), out.scalar_type(), size, written.data()});
    fill_rows(stream, out.mutable_data_ptr(), size, call.row_bytes(), empty_value, written.data());
  }

  bool suits_walk() const {
    return Walker::suits(call.count, out.size(0), call.row_bytes(), {&rows});
  }

  template <class Kernel, class T>
  void walk(bool sorted, T start, T empty) const {
    const PackedRows to{static_cast<char*>(out.mutable_data_ptr()), call.row_bytes()};
    Walker(stream, ids, sorted, call.count, out.size(0), call.row_bytes(),
           sizeof(typename Kernel::Tally))
        .template launch_all<Kernel>(PackedRows{rows.data, rows.stride}, to, start, empty);
  }

  bool suits_atomics() const {
    constexpr int64_t kWideRow = 32;
    return call.width < kWideRow && !must_be_deterministic();
  }

  template <class Policy, class T>
  void with_atomics(T start) const {
    const int64_t size = out.size(0);
    const bool in_place = out.element_size() == sizeof(T);
    const auto wide = in_place ? Scratch<T>() : stream.scratch<T>(out.numel());
    T* const table = in_place ? static_cast<T*>(out.mutable_data_ptr()) : wide.data();
    fill_rows(stream, table, size, call.width * sizeof(T), repeated(start));
    scatter<Combining<Policy>>(stream, Elements<T>{rows.data, rows.stride, data.scalar_type()}, ids,
                               call.count, call.width, start, table, size);
    if constexpr (Policy::kNeedsCount) {
      finish<Policy, T>(stream, table, kWideDType, count_rows(stream, ids, call.count, size).data(),
                        out);
    } else if (!in_place) {
      finish<functors::Sum, float>(stream, table, kWideDType, nullptr, out);
    }
  }
};

template <class Policy, bool kSorted>
Tensor reduce_segments(const char* op, const Tensor& data, const Tensor& segment_ids,
                       std::optional<int64_t> size) {
  constexpr unsigned kFamilies = kReductionFamilies<Policy>;
  const RowsCall call = check_segment(op, data, segment_ids, size, kSorted, kFamilies);
  const Stream stream(op, *call.beside);
  const HeldIds ids(stream, segment_ids);
  const Tensor out = size ? call.empty_rows(*size, "num_segments is", *size)
                          : empty_segments(stream, call, segment_ids, *ids);
  if (out.numel() == 0) return out;
  const Reduction reduction{stream, call, data, {on_device(stream, data), segment_ids.dim()},
                            *ids,   out};
  dispatch<kFamilies>(data.scalar_type(), [&](auto type) {
    using S = typename decltype(type)::type;
    const Wide<S> start = Policy::template start<S>(kSorted);
    const Wide<S> empty = kSorted ? Wide<S>(Policy::kEmpty) : start;
    if constexpr (!kSorted && Policy::kRegroups && std::is_floating_point_v<Wide<S>>) {
      if (reduction.suits_atomics()) return reduction.with_atomics<Finishing<Policy>>(start);
    }
    if constexpr (std::is_floating_point_v<Wide<S>>) {
      using Kernel = WalkValues<Finishing<Policy>, S>;
      if (reduction.suits_walk()) return reduction.walk<Kernel>(kSorted, start, empty);
    }
    reduction.in_order(RunReducer::of<Finishing<Policy>>(start), kSorted,
                       repeated(narrow<S>(empty)));
  });
  return out;
}

template <const char* kOp, class Policy, bool kSorted>
Tensor segment_forward(Tensor data, Tensor ids,
                       std::conditional_t<kSorted, std::optional<int64_t>, int64_t> size) {
  return reduce_segments<Policy, kSorted>(kOp, data, ids, size);
}

template <class Policy, class T>
void spread_mean(const Spreading& s, const Tensor& grad, const Tensor& result) {
  const auto counts = count_rows(s.stream, s.ids, s.call.count, s.size);
  const Tensor dense = packed(grad), shares = empty(grad.sizes(), grad.scalar_type(), grad);
  finish<Policy, T>(s.stream, dense.const_data_ptr(), grad.scalar_type(), counts.data(), shares);
  gather_rows(s.stream, shares, s.ids, s.call.count, result);
}

template <class Policy, class S>
void walk_gradients(const Spreading& s) {
  const int64_t row_bytes = s.call.row_bytes();
  const GradientRows rows{{s.data.data, s.data.stride},
                          {s.grad.data, s.grad.stride},
                          {s.out.data, s.out.stride},
                          {static_cast<char*>(s.result), row_bytes}};
  if constexpr (Policy::kReadsData) {
    using Kernel = WalkGradients<Policy, S>;
    const Walker walker(s.stream, s.ids, s.sorted, s.call.count, s.size, row_bytes,
                        sizeof(typename Kernel::Tally));
    walker.launch_all<Kernel>(rows, /*mends=*/false);
    walker.launch<Kernel>(1, rows, /*mends=*/true);
  } else {
    const Walker walker(s.stream, s.ids, s.sorted, s.call.count, s.size, row_bytes, 0);
    for (const int level : {1, 0}) walker.launch<WalkShares<Policy, S>>(level, rows);
  }
}

template <class Policy>
Tensor spread_segments(const char* op, bool sorted, const Tensor& grad, const Tensor& ids,
                       const std::optional<Tensor>& data, const std::optional<Tensor>& out) {
  constexpr unsigned kFamilies = kGradientFamilies<Policy>;
  const RowsCall call =
      check_segment_backward(op, grad, ids, data, out, Policy::kReadsData, kFamilies);
  const Stream stream(op, *call.beside);
  Tensor result = empty_gathered(call, ids);
  if (result.numel() == 0) return result;
  if (grad.numel() == 0) return torch::stable::zero_(result);
  const HeldIds held(stream, ids);
  // For a rule that reads no data, grad stands in for it and for out.
  const ByteRows grad_rows(grad, 1);
  const Spreading s{stream,
                    call,
                    sorted,
                    *held,
                    grad.size(0),
                    grad_rows,
                    Policy::kReadsData ? ByteRows(on_device(stream, *data), ids.dim()) : grad_rows,
                    Policy::kReadsData ? ByteRows(*out, 1) : grad_rows,
                    result.mutable_data_ptr()};
  // The gradient of a mean gains from sorting only if its rows are wide.
  constexpr int64_t kWideRow = 256;
  const bool walks =
      (sorted || Policy::kReadsData || call.row_bytes() >= kWideRow) &&
      Walker::suits(call.count, s.size, call.row_bytes(), {&s.grad, &s.data, &s.out});
  dispatch<kFamilies>(grad.scalar_type(), [&](auto type) {
    using S = typename decltype(type)::type;
    if constexpr (!kIsComplex<S>) {
      if (walks) return walk_gradients<Finishing<Policy>, S>(s);
    }
    if constexpr (Policy::kReadsData) {
      spread(s, Spreader::of<Policy, S>());
    } else {
      spread_mean<Finishing<Policy>, Wide<S>>(s, grad, result);
    }
  });
  return result;
}

template <const char* kOp, class Policy, bool kSorted>
Tensor segment_backward(Tensor grad, Tensor ids, std::optional<Tensor> data,
                        std::optional<Tensor> out) {
  return spread_segments<Differentiating<Policy>>(kOp, kSorted, grad, ids, data, out);
}

template <const char* kOp, const char* kBackwardOp, class Policy, bool kSorted>
void add_segment_op(torch::stable::detail::StableLibrary& library) {
  library.impl(kOp, boxed<segment_forward<kOp, Policy, kSorted>>);
  if constexpr (functors::kHasBackward<Policy>) {
    library.impl(kBackwardOp, boxed<segment_backward<kBackwardOp, Policy, kSorted>>);
  }
}

}  // namespace

TFGRAD_CUDA_LIBRARY(m) {
#define TFGRAD_ADD(name, Policy, sorted)                                    \
  {                                                                         \
    static constexpr char kOp[] = #name, kBackwardOp[] = #name "_backward"; \
    add_segment_op<kOp, kBackwardOp, functors::Policy, sorted>(m);          \
  }
#define TFGRAD_ADD_SORTED(name, Policy) TFGRAD_ADD(name, Policy, true)
#define TFGRAD_ADD_UNSORTED(name, Policy) TFGRAD_ADD(name, Policy, false)
  TFGRAD_SORTED_SEGMENT_OPS(TFGRAD_ADD_SORTED)
  TFGRAD_UNSORTED_SEGMENT_OPS(TFGRAD_ADD_UNSORTED)
}

}  // namespace tfgrad::cuda
