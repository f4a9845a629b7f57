// Argument checks. Every message names the op, the argument and the value.
//
// Throw only outside parallel regions, where an exception would lose its type and text.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "core/tensor.h"

namespace tfgrad {

// Named for what Python sees.
using ValueError = std::invalid_argument;
using IndexError = std::out_of_range;
// Some releases of PyTorch lose the type, so the binding tells these two by their words.
struct RuntimeError : std::runtime_error {
  using std::runtime_error::runtime_error;
};
using OutOfMemoryError = std::runtime_error;

template <class Error, class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void fail(const char* op, const Parts&... parts) {
  std::ostringstream message;
  message << op << (std::is_same_v<Error, RuntimeError> ? ": kernel failure: " : ": ");
  (message << ... << parts);
  throw Error(message.str());
}

// An argument, or one tensor of a list argument.
struct Name {
  Name(const char* argument, int64_t part = -1) : argument(argument), part(part) {}
  const char* argument;
  int64_t part;
};
std::ostream& operator<<(std::ostream& stream, const Name& name);

std::string describe(Sizes sizes);

void check_dtype(const char* op, Name name, const Tensor& tensor, unsigned families);
void check_same_dtype(const char* op, Name name, const Tensor& tensor, Name other_name,
                      const Tensor& other);
void check_shape(const char* op, Name name, const Tensor& tensor, Sizes expected);
void check_size(const char* op, const char* argument, int64_t size, int64_t minimum = 0);

// What is left of the data's shape after that of the ids, which must be its prefix.
Sizes row_shape(const char* op, Name data_name, const Tensor& data, Name ids_name,
                const Tensor& ids);

[[noreturn]] void fail_too_large(const char* op, const char* cause, int64_t value,
                                 const Tensor& beside);

// Refuses an output that is larger than the device could hold. `cause` and `value` say where the
// row count came from, as in "size is" 12.
void check_allocation(const char* op, const char* cause, int64_t value, int64_t rows,
                      Sizes row_shape, const Tensor& like, const Tensor& beside);

// Raises for `value`, found at the row-major `position` of `ids`, being outside [0, size).
[[noreturn]] void fail_out_of_range(const char* op, Name name, const Tensor& ids, int64_t position,
                                    int64_t value, int64_t size);
[[noreturn]] void fail_unsorted(const char* op, int64_t position, int64_t value, int64_t previous);

// Finds the one device of a call's tensors. A 0-d CPU tensor goes with any.
class CommonDevice {
 public:
  explicit CommonDevice(const char* op) : op_(op) {}
  CommonDevice& add(Name name, const Tensor& tensor);
  // One of the added tensors that is on that device.
  const Tensor& tensor() const { return *first_; }

 private:
  const char* op_;
  Name first_name_ = "";
  const Tensor* first_ = nullptr;
};

inline bool is_host_scalar(const Tensor& tensor) { return tensor.dim() == 0 && tensor.is_cpu(); }

}  // namespace tfgrad
