#include "core/tensor.h"

#include <algorithm>

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace tfgrad {
namespace {

// Our kernels write all of an output at once. In fresh memory most of their time would go to
// faults on 4 KiB pages, so ask for huge ones, as NumPy does.
Tensor with_huge_pages(Tensor tensor) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t bytes = tensor.numel() * tensor.element_size();
  if (bytes >= 2 * kHugePage && tensor.is_cpu()) {
    const uintptr_t start = reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
    const uintptr_t first = (start + kHugePage - 1) / kHugePage * kHugePage;
    const uintptr_t last = (start + bytes) / kHugePage * kHugePage;
    madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);  // Only advice.
  }
#endif
  return tensor;
}

}  // namespace

int64_t product(Sizes sizes) {
  if (std::find(sizes.begin(), sizes.end(), 0) != sizes.end()) return 0;
  int64_t result = 1;
  for (const int64_t size : sizes) {
    if (__builtin_mul_overflow(result, size, &result)) return INT64_MAX;
  }
  return result;
}

Shape concat(Sizes leading, Sizes trailing) {
  Shape shape(leading.size() + trailing.size());
  std::copy(trailing.begin(), trailing.end(),
            std::copy(leading.begin(), leading.end(), shape.begin()));
  return shape;
}

Tensor empty(Sizes sizes, ScalarType dtype, const Tensor& beside) {
  Shape strides(sizes.size());
  uint64_t stride = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    strides[d] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(sizes[d], 1);
  }
  int32_t device_type;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_type(beside.get(), &device_type));
  const auto dtype_code = torch::stable::detail::to<int32_t>(torch::stable::detail::from(dtype));
  AtenTensorHandle handle;
  if (aoti_torch_empty_strided(sizes.size(), sizes.data(), strides.data(), dtype_code, device_type,
                               beside.get_device_index(), &handle) != 0) {
    throw std::runtime_error("tfgrad_torch: out of memory for a tensor of " +
                             std::to_string(product(sizes)) + " elements");
  }
  return with_huge_pages(Tensor(handle));
}

Tensor empty_like(const Tensor& model, const Tensor& beside) {
  if (model.is_contiguous()) return empty(model.sizes(), model.scalar_type(), beside);
  return with_huge_pages(torch::stable::empty_like(model));
}

}  // namespace tfgrad
