#include "core/tensor.h"

#include <algorithm>
#include <cstdlib>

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

// An aligned block of glibc's has a sliver cut off each end. If a sliver lands in the thread's
// cache of small blocks, the block cannot serve the same request once freed, and each step of a
// loop gets cold memory. The stable ABI's handles have drained that cache, so fill it up again.
void keep_block_reusable([[maybe_unused]] int64_t elements) {
#ifdef __GLIBC__
  constexpr int kCached = 7;
  if (elements < 1 << 16) return;
  for (size_t sliver = 24; sliver <= 104; sliver += 16) {
    void* volatile blocks[kCached];
    for (int i = 0; i < kCached; ++i) blocks[i] = std::malloc(sliver);
    for (int i = 0; i < kCached; ++i) std::free(blocks[i]);
  }
#endif
}

// The stable ABI swallows the allocator's own error.
[[noreturn]] void fail_allocation(Sizes sizes, const Tensor& beside) {
  throw std::runtime_error(std::string("tfgrad_torch: ") + out_of_memory_words(beside) +
                           " (for a tensor of " + std::to_string(product(sizes)) + " elements)");
}

template <class Make>
Tensor allocated(const Tensor& model, const Make& make) {
  try {
    return with_huge_pages(make(model));
  } catch (const std::runtime_error&) {
    fail_allocation(model.sizes(), model);
  }
}

}  // namespace

const char* out_of_memory_words(const Tensor& beside) {
  return beside.is_cpu() ? "DefaultCPUAllocator: can't allocate memory" : "CUDA out of memory.";
}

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
  if (beside.is_cpu()) keep_block_reusable(stride);
  AtenTensorHandle handle;
  if (aoti_torch_empty_strided(sizes.size(), sizes.data(), strides.data(), dtype_code, device_type,
                               beside.get_device_index(), &handle) != 0) {
    fail_allocation(sizes, beside);
  }
  return with_huge_pages(Tensor(handle));
}

Tensor empty_like(const Tensor& model, const Tensor& beside) {
  if (model.is_contiguous()) return empty(model.sizes(), model.scalar_type(), beside);
  return allocated(model, [](const Tensor& t) { return torch::stable::empty_like(t); });
}

Tensor packed(const Tensor& tensor) {
  if (tensor.is_contiguous()) return tensor;
  return allocated(tensor, [](const Tensor& t) { return torch::stable::contiguous(t); });
}

}  // namespace tfgrad
