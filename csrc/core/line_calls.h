// The checks and allocations of the kernels along one axis, shared by the backends.
#pragma once

#include "core/calls.h"
#include "functors/lines.h"

namespace tfgrad {

// A contiguous tensor as [outer, length, inner], with `length` along `dim`, which is negative.
struct Lines {
  Lines(const char* op, const Tensor& given, int64_t dim) {
    CommonDevice(op).add("x", given);
    check_dtype(op, "x", given, kPrecise);
    if (dim >= 0 || dim < -given.dim()) {
      fail<IndexError>(op, "dim is ", dim, ", but x has shape ", describe(given.sizes()));
    }
    x = packed(given);
    const size_t axis = dim + x.dim();
    outer = product({x.sizes().data(), axis});
    length = x.size(axis);
    inner = product(drop_front(x.sizes(), axis + 1));
  }

  Tensor x;
  int64_t outer, length, inner;
};

// Calls visit(Type<T>(), functor) with the rule of a scan.
template <class Visit>
void dispatch_scan(const Tensor& x, bool multiplies, const Visit& visit) {
  dispatch<kPrecise>(x.scalar_type(), [&](auto type) {
    multiplies ? visit(type, functors::Scan<true>()) : visit(type, functors::Scan<false>());
  });
}

inline Tensor empty_lines(const Lines& rows, int64_t length, ScalarType dtype) {
  Shape shape(rows.x.sizes().begin(), rows.x.sizes().end());
  shape.back() = length;
  return empty(shape, dtype, rows.x);
}

inline constexpr int64_t kMostLargest = 128;

// Allocates the places of the k largest of each row.
inline Tensor empty_places(const Lines& rows, int64_t k) {
  const int64_t most = std::min(rows.length, kMostLargest);
  if (k < 1 || k > most) fail<ValueError>("largest", "k is ", k, ", but must be from 1 to ", most);
  return empty_lines(rows, k, ScalarType::Long);
}

struct SoftmaxLossCall {
  SoftmaxLossCall(const Tensor& logits, const Tensor& given) : rows("softmax_loss", logits, -1) {
    const char* op = "softmax_loss";
    CommonDevice(op).add("x", logits).add("labels", given);
    if (rows.length == 0 || given.is_cpu() != logits.is_cpu()) {
      fail<ValueError>(op, "x must have classes, and lie on the device of labels");
    }
    const Sizes outer(logits.sizes().data(), logits.dim() - 1);
    is_sparse = given.scalar_type() == ScalarType::Long;
    if (!is_sparse) check_same_dtype(op, "labels", given, "x", logits);
    check_shape(op, "labels", given, is_sparse ? outer : logits.sizes());
    labels = packed(given);
    losses = empty(outer, logits.scalar_type(), logits);
    slopes = empty(logits.sizes(), logits.scalar_type(), logits);
  }

  template <class T>
  functors::SoftmaxLoss<T> functor() const {
    return {static_cast<const T*>(rows.x.const_data_ptr()),
            static_cast<const T*>(is_sparse ? nullptr : labels.const_data_ptr()),
            static_cast<const int64_t*>(is_sparse ? labels.const_data_ptr() : nullptr),
            static_cast<T*>(losses.mutable_data_ptr()), static_cast<T*>(slopes.mutable_data_ptr())};
  }

  Lines rows;
  Tensor labels, losses, slopes;
  bool is_sparse;
};

// Checks `given` to be one vector, or one for each of the rows, and returns the step between them.
inline int64_t step_of_indices(const char* op, const Lines& rows, const Tensor& given) {
  CommonDevice(op).add("x", rows.x).add("indices", given);
  Shape shape(rows.x.sizes().begin(), rows.x.sizes().end());
  shape.back() = given.dim() > 0 ? given.size(given.dim() - 1) : 0;
  if (given.dim() != 1) check_shape(op, "indices", given, shape);
  return given.dim() == 1 ? 0 : shape.back();
}

// Calls visit(Type<T>(), Type<Place>()).
template <class Visit>
void dispatch_places(const Tensor& x, const Tensor& places, const Visit& visit) {
  dispatch<kPrecise>(x.scalar_type(), [&](auto type) {
    places.scalar_type() == ScalarType::Short ? visit(type, Type<int16_t>())
                                              : visit(type, Type<int64_t>());
  });
}

template <class Index, class Place>
void refuse_misses(const char* op, const Tensor& indices, const Tensor& places, int64_t length) {
  const Place* const begin = static_cast<const Place*>(places.const_data_ptr());
  const Place* const end = begin + places.numel();
  Place signs = 0;
  for (const Place* place = begin; place < end; ++place) signs |= *place;
  if (signs >= 0) return;
  const int64_t first = std::find(begin, end, Place(-1)) - begin;
  const Index index = static_cast<const Index*>(indices.const_data_ptr())[first];
  fail_out_of_range(op, "indices", indices, first, index, length);
}

// A backend's `EachRow(op, beside)(rows, length, functor)` runs a functor with a team on each row.
template <class EachRow>
std::tuple<Tensor, Tensor> pick(Tensor x, Tensor given, std::string caller) {
  const Lines rows("pick", x, -1);
  const int64_t step = step_of_indices("pick", rows, given), count = given.size(given.dim() - 1);
  check_dtype("pick", "indices", given, kIndices);
  if (x.numel() == 0) fail<ValueError>("pick", "x is empty, with shape ", describe(x.sizes()));
  if (!caller.empty() && !x.is_cpu()) fail<ValueError>("pick", "only the CPU refuses a miss");
  const Tensor indices = packed(given), picks = empty_lines(rows, count, x.scalar_type());
  const ScalarType narrow = rows.length <= 1 << 15 ? ScalarType::Short : ScalarType::Long;
  const Tensor places = empty(given.sizes(), narrow, x);
  dispatch_places(x, places, [&](auto type, auto place) {
    dispatch<kIndices>(given.scalar_type(), [&](auto index) {
      using T = typename decltype(type)::type;
      using Index = typename decltype(index)::type;
      using Place = typename decltype(place)::type;
      EachRow("pick", x)(rows.outer, rows.length,
                         functors::Pick<T, Index, Place>{
                             static_cast<const T*>(rows.x.const_data_ptr()),
                             static_cast<const Index*>(indices.const_data_ptr()),
                             static_cast<T*>(picks.mutable_data_ptr()),
                             static_cast<Place*>(places.mutable_data_ptr()), count, step});
      if (!caller.empty())
        refuse_misses<Index, Place>(caller.c_str(), indices, places, rows.length);
    });
  });
  return {picks, places};
}

template <class EachRow>
Tensor put_back(Tensor picks, Tensor given, int64_t length) {
  const char* op = "put_back";
  const Lines rows(op, picks, -1);
  check_size(op, "length", length);
  const int64_t step = step_of_indices(op, rows, given);
  const ScalarType dtype = given.scalar_type();
  if ((dtype != ScalarType::Short && dtype != ScalarType::Long) ||
      given.size(given.dim() - 1) != rows.length) {
    fail<ValueError>(op, "places must hold an int16 or int64 for each of a row's picks");
  }
  check_allocation(op, "length is", length, length, {&rows.outer, 1}, picks, picks);
  const Tensor places = packed(given), sums = empty_lines(rows, length, picks.scalar_type());
  dispatch_places(picks, places, [&](auto type, auto place) {
    using T = typename decltype(type)::type;
    using Place = typename decltype(place)::type;
    EachRow(op, picks)(
        rows.outer, length,
        functors::PutBack<T, Place>{static_cast<const T*>(rows.x.const_data_ptr()),
                                    static_cast<const Place*>(places.const_data_ptr()),
                                    static_cast<T*>(sums.mutable_data_ptr()), rows.length, step});
  });
  return sums;
}

struct RowIdsCall {
  RowIdsCall(const Tensor& given, const Shape& sizes, bool is_nd, const std::string& policy,
             const std::string& caller) {
    const size_t colon = caller.find(':');
    op = caller.substr(0, colon);
    argument = colon == std::string::npos ? "indices" : caller.substr(colon + 1);
    CommonDevice(op.c_str()).add("indices", given);
    check_dtype(op.c_str(), "indices", given, kIndices);
    const int64_t depth = !is_nd ? 1 : given.dim() > 0 ? given.size(given.dim() - 1) : -1;
    if (depth != std::ssize(sizes) || depth > functors::Grid::kMostAxes) {
      fail<ValueError>(op.c_str(), "indices of shape ", describe(given.sizes()), " do not fit ",
                       describe(sizes));
    }
    grid.depth = depth;
    std::copy(sizes.begin(), sizes.end(), grid.sizes);
    raises = policy == "ERROR" || (policy != "IGNORE" && given.is_cpu());
    indices = packed(given);
    ids = empty({given.sizes().data(), given.sizes().size() - is_nd}, ScalarType::Long, given);
  }

  // Raises if one of the coordinates of id number `row`, which are on the host, is out of range.
  template <class Index>
  void check(int64_t row, const Index* coordinates) const {
    for (int axis = 0; axis < grid.depth; ++axis) {
      if (grid.holds(axis, coordinates[axis])) continue;
      fail_out_of_range(op.c_str(), argument.c_str(), indices, row * grid.depth + axis,
                        coordinates[axis], grid.sizes[axis]);
    }
  }

  std::string op, argument;
  Tensor indices, ids;
  functors::Grid grid;
  bool raises;
};

}  // namespace tfgrad
