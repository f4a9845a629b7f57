#include "core/checks.h"

#include <algorithm>

#include "core/dispatch.h"

namespace tfgrad {
namespace {

int64_t host_memory = int64_t{1} << 36;  // Until `tfgrad_set_host_memory` tells.

struct DType {
  ScalarType type;
  const char* name;
  unsigned families;
};

constexpr DType kDTypes[] = {
#define TFGRAD_ROW(scalar_type, stored, name, families) {ScalarType::scalar_type, name, families},
    TFGRAD_DTYPES(TFGRAD_ROW)
#undef TFGRAD_ROW
};

DType dtype_of(const Tensor& tensor) {
  const ScalarType type = tensor.scalar_type();
  for (const DType& dtype : kDTypes) {
    if (dtype.type == type) return dtype;
  }
  return {type, torch::headeronly::toString(type), 0};
}

std::string device_name(const Tensor& tensor) {
  if (tensor.is_cpu()) return "cpu";
  return (tensor.is_cuda() ? "cuda:" : "device ") + std::to_string(tensor.get_device_index());
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Name& name) {
  stream << name.argument;
  return name.part < 0 ? stream : stream << '[' << name.part << ']';
}

std::string describe(Sizes sizes) {
  std::string text;
  for (const int64_t size : sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return '[' + text + ']';
}

void check_dtype(const char* op, Name name, const Tensor& tensor, unsigned families) {
  const DType actual = dtype_of(tensor);
  if (actual.families & families) return;
  std::string allowed;
  for (const DType& dtype : kDTypes) {
    if (dtype.families & families)
      allowed += (allowed.empty() ? "" : ", ") + std::string(dtype.name);
  }
  // The stable ABI has no way to raise a TypeError; the public functions raise it first.
  fail<ValueError>(op, name, " has dtype ", actual.name, ", but must be one of ", allowed);
}

void check_same_dtype(const char* op, Name name, const Tensor& tensor, Name other_name,
                      const Tensor& other) {
  if (tensor.scalar_type() != other.scalar_type()) {
    fail<ValueError>(op, name, " has dtype ", dtype_of(tensor).name, ", but ", other_name,
                     " has dtype ", dtype_of(other).name);
  }
}

void check_shape(const char* op, Name name, const Tensor& tensor, Sizes expected) {
  if (!tensor.sizes().equals(expected)) {
    fail<ValueError>(op, name, " has shape ", describe(tensor.sizes()), ", but must have shape ",
                     describe(expected));
  }
}

void check_size(const char* op, const char* argument, int64_t size, int64_t minimum) {
  if (size < minimum)
    fail<ValueError>(op, argument, " is ", size, ", but must be at least ", minimum);
}

Sizes row_shape(const char* op, Name data_name, const Tensor& data, Name ids_name,
                const Tensor& ids) {
  check_dtype(op, ids_name, ids, kIndices);
  const Sizes prefix = ids.sizes(), sizes = data.sizes();
  if (prefix.size() > sizes.size() || !std::equal(prefix.begin(), prefix.end(), sizes.begin())) {
    fail<ValueError>(op, "the shape of ", ids_name, ", ", describe(prefix),
                     ", is not a prefix of the shape of ", data_name, ", ", describe(sizes));
  }
  return drop_front(sizes, prefix.size());
}

void fail_too_large(const char* op, const char* cause, int64_t value, const Tensor& beside) {
  fail<OutOfMemoryError>(op, cause, ' ', value, ", which makes the output too large to allocate (",
                         out_of_memory_words(beside), ')');
}

void check_allocation(const char* op, const char* cause, int64_t value, int64_t rows,
                      Sizes row_shape, const Tensor& like, const Tensor& beside) {
  // The system may promise more than it has, and kill the process once the output is filled in.
  // A GPU's allocator refuses by itself; no GPU holds a terabyte.
  const int64_t memory = beside.is_cpu() ? host_memory : int64_t{1} << 40;
  const int64_t width = std::max<int64_t>(product(row_shape), 1);
  if (product({rows, width, static_cast<int64_t>(like.element_size())}) > memory) {
    fail_too_large(op, cause, value, beside);
  }
}

void fail_out_of_range(const char* op, Name name, const Tensor& ids, int64_t position,
                       int64_t value, int64_t size) {
  Shape coordinates(ids.dim());
  for (size_t d = coordinates.size(); d-- > 0; position /= ids.size(d)) {
    coordinates[d] = position % ids.size(d);
  }
  fail<IndexError>(
      op, name, coordinates.empty() ? "" : describe(coordinates), " is ", value,
      value < 0 ? ", but must not be negative" : ", but must be less than " + std::to_string(size));
}

void fail_unsorted(const char* op, int64_t position, int64_t value, int64_t previous) {
  fail<ValueError>(op, "segment_ids must be sorted, but segment_ids[", position, "] is ", value,
                   " after ", previous);
}

CommonDevice& CommonDevice::add(Name name, const Tensor& tensor) {
  if (!tensor.defined()) fail<ValueError>(op_, name, " is None, but must be a tensor");
  if (first_ == nullptr || is_host_scalar(*first_)) {
    first_ = &tensor;
    first_name_ = name;
  } else if (!is_host_scalar(tensor) &&
             (tensor.is_cpu() != first_->is_cpu() ||
              (!tensor.is_cpu() && tensor.get_device_index() != first_->get_device_index()))) {
    fail<ValueError>(op_, name, " is on ", device_name(tensor), ", but ", first_name_, " is on ",
                     device_name(*first_));
  }
  return *this;
}

}  // namespace tfgrad

extern "C" __attribute__((visibility("default"))) void tfgrad_set_host_memory(int64_t bytes) {
  tfgrad::host_memory = bytes;
}
