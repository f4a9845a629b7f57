// The segment reductions: which kernels serve which call.
#include "cuda/gather.cuh"
#include "cuda/scatter.cuh"
#include "cuda/sort.cuh"
#include "cuda/spread.cuh"
#include "cuda/survey.cuh"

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
using Spreading = std::conditional_t<std::is_same_v<Policy, functors::Min>, functors::Max, Policy>;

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
    std::optional<SortedRows> by_id;
    if (!sorted) by_id.emplace(stream, ids, call.count, size);
    const auto written = stream.zeros<uint8_t>(size);
    reduce_runs(stream, reducer, by_id ? **by_id : Order{ids}, call.count, rows, data,
                {out.mutable_data_ptr(), out.scalar_type(), size, written.data()});
    fill_rows(stream, out.mutable_data_ptr(), size, call.row_bytes(), empty_value, written.data());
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
    if constexpr (!kSorted && Policy::kRegroups && std::is_floating_point_v<Wide<S>>) {
      if (reduction.suits_atomics()) return reduction.with_atomics<Finishing<Policy>>(start);
    }
    reduction.in_order(RunReducer::of<Finishing<Policy>>(start), kSorted,
                       repeated(narrow<S>(kSorted ? Wide<S>(Policy::kEmpty) : start)));
  });
  return out;
}

template <const char* kOp, class Policy, bool kSorted>
Tensor segment_forward(Tensor data, Tensor ids,
                       std::conditional_t<kSorted, std::optional<int64_t>, int64_t> size) {
  return reduce_segments<Policy, kSorted>(kOp, data, ids, size);
}

template <class Policy, class T>
void spread_mean(const Stream& stream, const Tensor& grad, const Tensor& ids,
                 const Tensor& result) {
  const HeldIds held(stream, ids);
  const auto counts = count_rows(stream, *held, ids.numel(), grad.size(0));
  const Tensor dense = packed(grad), shares = empty(grad.sizes(), grad.scalar_type(), grad);
  finish<Policy, T>(stream, dense.const_data_ptr(), grad.scalar_type(), counts.data(), shares);
  gather_rows(stream, shares, *held, ids.numel(), result);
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
  dispatch<kFamilies>(grad.scalar_type(), [&](auto type) {
    using S = typename decltype(type)::type;
    if constexpr (Policy::kReadsData) {
      spread(stream, Spreader::of<Policy, S>(), call, sorted, grad, ids, *data, *out, result);
    } else {
      spread_mean<Finishing<Policy>, Wide<S>>(stream, grad, ids, result);
    }
  });
  return result;
}

template <const char* kOp, class Policy, bool kSorted>
Tensor segment_backward(Tensor grad, Tensor ids, std::optional<Tensor> data,
                        std::optional<Tensor> out) {
  return spread_segments<Spreading<Policy>>(kOp, kSorted, grad, ids, data, out);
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
