// From the dispatcher's stack of arguments to a call of a kernel.
#pragma once

#include <torch/csrc/stable/library.h>

#include <memory>
#include <string>

namespace tfgrad {

template <class T>
struct Argument {
  using Boxed = T;
  static T&& take(T& value) { return std::move(value); }
};
// PyTorch's own conversion of a string leaks a copy of it in every call.
template <>
struct Argument<std::string> {
  using Boxed = StringHandle;
  static std::string take(StringHandle handle) {
    const std::unique_ptr<StringOpaque, decltype(&torch_delete_string)> owner(handle,
                                                                              torch_delete_string);
    size_t length;
    const char* characters;
    TORCH_ERROR_CODE_CHECK(torch_string_length(handle, &length));
    TORCH_ERROR_CODE_CHECK(torch_string_c_str(handle, &characters));
    return {characters, length};
  }
};

template <auto kKernel, class = decltype(kKernel)>
struct Unboxing;
template <auto kKernel, class Result, class... Ts>
struct Unboxing<kKernel, Result (*)(Ts...)> {
  static Result call(typename Argument<Ts>::Boxed... arguments) {
    return kKernel(Argument<Ts>::take(arguments)...);
  }
};

// A kernel in the form that the dispatcher calls. Unlike TORCH_BOX, it takes any template's name.
template <auto kKernel>
void boxed(StableIValue* stack, uint64_t arguments, uint64_t results) {
  constexpr auto kCall = &Unboxing<kKernel>::call;
  using Function = decltype(Unboxing<kKernel>::call);
  torch::stable::detail::boxer<Function, kCall>::boxed_fn(stack, arguments, results);
}

}  // namespace tfgrad
