#include <array>

#include "cuda/pointwise_loop.cuh"

namespace tfgrad::cuda {
namespace {

using Dim = PointwiseLoop::Dim;
// By role, and null for those that are absent.
using Cast = std::array<const Tensor*, kRoles>;

int64_t stride_along(const PointwiseCall& call, const Tensor* tensor, int64_t d) {
  if (tensor == nullptr) return 0;
  const int64_t own = d - (static_cast<int64_t>(call.shape.size()) - tensor->dim());
  return own < 0 || tensor->size(own) == 1 ? 0 : tensor->stride(own);
}

// The dimensions in the memory order of `lead`, innermost first, and merged where all tensors let
// them be.
std::vector<Dim> merged_dims(const PointwiseCall& call, const Cast& cast, const Tensor* lead) {
  Shape order;
  for (int64_t d = call.shape.size(); d-- > 0;) {
    if (call.shape[d] > 1) order.push_back(d);
  }
  if (lead != nullptr && !lead->is_contiguous()) {
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return stride_along(call, lead, a) < stride_along(call, lead, b);
    });
  }
  std::vector<Dim> dims;
  for (const int64_t d : order) {
    Dim dim{call.shape[d], {}};
    bool merges = !dims.empty();
    for (int role = 0; role < kRoles; ++role) {
      dim.strides[role] = stride_along(call, cast[role], d);
      merges = merges && dim.strides[role] == dims.back().size * dims.back().strides[role];
    }
    if (merges) {
      dims.back().size *= dim.size;
    } else {
      dims.push_back(dim);
    }
  }
  if (dims.empty()) dims.push_back({1, {}});
  return dims;
}

Operand operand_of(const Tensor& tensor, int role, const std::vector<Dim>& dims) {
  const int64_t size = tensor.element_size();
  const bool is_result = role == kDx || role == kDy;
  Operand operand{};
  if (!is_result && is_host_scalar(tensor)) {
    for (size_t at = 0; at < sizeof(Word16); at += size) {
      memcpy(reinterpret_cast<char*>(&operand.constant) + at, tensor.const_data_ptr(), size);
    }
    return operand;
  }
  operand.data = const_cast<void*>(tensor.const_data_ptr());
  operand.lane_stride = dims[0].strides[role];
  uint64_t alignment = address(operand.data);
  for (size_t d = 1; d < dims.size(); ++d) alignment |= dims[d].strides[role] * size;
  operand.is_packed = operand.lane_stride == 1 && widest_word(alignment) == sizeof(Word16);
  return operand;
}

PointwiseLoop loop_over(const Cast& cast, const std::vector<Dim>& dims) {
  PointwiseLoop loop{};
  for (int role = 0; role < kRoles; ++role) {
    if (cast[role] != nullptr) loop.operands[role] = operand_of(*cast[role], role, dims);
  }
  loop.summed = kNoRole;
  loop.rank = dims.size();
  std::copy(dims.begin(), dims.end(), loop.dims);
  const int64_t lanes = sizeof(Word16) / cast[kX]->element_size();
  loop.inner_size = dims[0].size;
  loop.dims[0].size = ceil_div(loop.inner_size, lanes);
  for (int64_t& stride : loop.dims[0].strides) stride *= lanes;
  loop.threads = 1;
  for (int d = 0; d < loop.rank; ++d) loop.threads *= loop.dims[d].size;
  return loop;
}

// The last step before a launch.
PointwiseLoop quickened(PointwiseLoop loop) {
  loop.is_quick = loop.rank <= PointwiseLoop::kMaxQuickRank && loop.threads <= INT32_MAX;
  for (int d = 0; d < loop.rank && loop.is_quick; ++d) {
    for (const int64_t stride : loop.dims[d].strides) loop.is_quick &= stride <= INT32_MAX;
    const uint64_t size = loop.dims[d].size;
    const uint32_t shift = std::bit_width(size - 1);
    const uint32_t factor = (((uint64_t{1} << shift) - size) << 32) / size + 1;
    loop.reciprocals[d] = {factor, shift};
  }
  return loop;
}

// Walks along the dimension of the summed gradient's broadcast that allows the most steps.
void plan_walk(const Stream& stream, PointwiseLoop& loop) {
  constexpr int64_t kMostSteps = 32, kPacksInLine = 8, kResidentThreads = 2048;
  const int64_t wanted =
      std::min(kMostSteps, loop.threads / (kResidentThreads * stream.multiprocessors()));
  int64_t steps = 1;
  for (int d = 0; d < loop.rank; ++d) {
    // Neighbouring threads must still read whole cache lines.
    const int64_t most = std::min(wanted, loop.dims[d].size / (d == 0 ? kPacksInLine : 1));
    if (loop.dims[d].strides[loop.summed] == 0 && most > steps) steps = most, loop.walk_dim = d;
  }
  if (steps == 1) return;
  Dim& dim = loop.dims[loop.walk_dim];
  loop.walk_size = dim.size;
  dim.size = ceil_div(dim.size, steps);
  if (loop.walk_dim == 0) dim.size = ceil_div(dim.size, kPacksInLine) * kPacksInLine;
  loop.threads = loop.threads / loop.walk_size * dim.size;
  loop.walk.size = dim.size;
  for (int role = 0; role < kRoles; ++role) loop.walk.strides[role] = dim.size * dim.strides[role];
}

// Points the summed role at a matrix of partial sums, with the gradient's elements along one side.
// Its other side, which is returned, is the inner one if neighbouring threads share an element.
int64_t lay_out_partials(PointwiseLoop& loop, const Tensor& gradient, Tensor& partials) {
  const Role role = loop.summed;
  const bool inner = loop.operands[role].lane_stride == 0;
  int64_t count = 1;
  for (int d = 0; d < loop.rank; ++d)
    count *= loop.dims[d].strides[role] == 0 ? loop.dims[d].size : 1;
  int64_t next = inner ? 1 : gradient.numel();
  for (int d = 0; d < loop.rank; ++d) {
    int64_t& stride = loop.dims[d].strides[role];
    stride =
        stride == 0 ? std::exchange(next, next * loop.dims[d].size) : stride * (inner ? count : 1);
  }
  const ScalarType wide = gradient.element_size() == 2 ? ScalarType::Float : gradient.scalar_type();
  partials = empty(inner ? Shape{gradient.numel(), count} : Shape{count, gradient.numel()}, wide,
                   gradient);
  loop.operands[role].data = partials.mutable_data_ptr();
  return inner;
}

void launch_summing(const Stream& stream, const PointwiseCall& call, Cast cast, const Tensor* lead,
                    Role role, PointwiseLaunch launch) {
  // The dimensions set the order of the sum, which must not depend on how grad is laid out.
  Cast without_grad = cast;
  without_grad[kGrad] = nullptr;
  std::vector<Dim> dims = merged_dims(call, cast, lead);
  Tensor relaid;
  if (dims.size() > merged_dims(call, without_grad, lead).size()) {
    relaid = call.empty_result();
    torch::stable::copy_(relaid, *cast[kGrad]);
    cast[kGrad] = &relaid;
    dims = merged_dims(call, cast, lead);
  }
  PointwiseLoop loop = loop_over(cast, dims);
  loop.summed = role;
  plan_walk(stream, loop);
  Tensor partials;
  const Shape side{lay_out_partials(loop, *cast[role], partials)};
  launch(stream, quickened(loop));

  Tensor gradient = torch::stable::view(*cast[role], {cast[role]->numel()});
  if (gradient.scalar_type() == partials.scalar_type()) {
    torch::stable::sum_out(gradient, partials, Sizes(side));
  } else {
    torch::stable::copy_(gradient, torch::stable::sum(partials, Sizes(side)));
  }
}

}  // namespace

Tensor run_forward(const char* op, const PointwiseCall& call, const Tensor& x, const Tensor& y,
                   PointwiseLaunch launch) {
  const Stream stream(op, *call.beside);
  const Tensor out = call.empty_result();
  const Cast cast{&x, &y, &out};
  if (call.numel > 0) launch(stream, quickened(loop_over(cast, merged_dims(call, cast, &out))));
  return out;
}

std::tuple<Tensor, Tensor> run_backward(const char* op, const PointwiseCall& call,
                                        const Tensor& grad, const Tensor& x, const Tensor& y,
                                        bool need_x, bool need_y, PointwiseLaunch launch) {
  const Stream stream(op, *call.beside);
  Tensor dx = need_x ? call.empty_gradient(x) : Tensor();
  Tensor dy = need_y ? call.empty_gradient(y) : Tensor();
  if (call.numel == 0 || !(need_x || need_y)) {
    return {need_x ? torch::stable::zero_(dx) : dx, need_y ? torch::stable::zero_(dy) : dy};
  }
  const Tensor* lead = !call.is_broadcast(x)   ? (need_x ? &dx : &x)
                       : !call.is_broadcast(y) ? (need_y ? &dy : &y)
                                               : nullptr;
  const bool sums_x = need_x && dx.numel() < call.numel, sums_y = need_y && dy.numel() < call.numel;
  Cast cast{&x, &y, need_x ? &dx : nullptr, need_y ? &dy : nullptr, &grad};
  // A loop sums one gradient at most. Two are broadcast along different dimensions.
  if (sums_x && sums_y) {
    launch_summing(stream, call, {&x, &y, nullptr, &dy, &grad}, lead, kDy, launch);
    cast[kDy] = nullptr;
  }
  if (sums_x || sums_y) {
    launch_summing(stream, call, cast, lead, sums_x ? kDx : kDy, launch);
  } else {
    launch(stream, quickened(loop_over(cast, merged_dims(call, cast, lead))));
  }
  return {dx, dy};
}

}  // namespace tfgrad::cuda
