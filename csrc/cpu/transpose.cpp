// PyTorch's own copy moves a transposed matrix element by element, on one thread.
#include "cpu/transpose.h"

#include "core/checks.h"
#include "cpu/parallel.h"

namespace tfgrad::cpu {
namespace {

constexpr int64_t kTile = 32;

template <class Word>
void transpose_all(const Tensor& x, const Tensor& out) {
  const int64_t height = x.size(0), width = x.size(1), down = ceil_div(height, kTile);
  const Word* const from = static_cast<const Word*>(x.const_data_ptr());
  Word* const to = static_cast<Word*>(out.mutable_data_ptr());
  parallel_ranges(down * ceil_div(width, kTile), kTile * kTile, [&](Range tiles) {
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const int64_t row = tile % down * kTile, column = tile / down * kTile;
      transpose_block(from + row * width + column, width, to + column * height + row, height,
                      std::min(kTile, height - row), std::min(kTile, width - column));
    }
  });
}

Tensor transposed(Tensor x) {
  if (x.dim() != 2 || (x.element_size() != 4 && x.element_size() != 8)) {
    fail<ValueError>("transposed", "x has shape ", describe(x.sizes()), " and elements of ",
                     x.element_size(), " bytes, but must have 2 axes, and 4 or 8 bytes");
  }
  const Tensor out = empty({x.size(1), x.size(0)}, x.scalar_type(), x);
  if (x.numel() == 0) return out;
  (x.element_size() == 4 ? transpose_all<uint32_t> : transpose_all<uint64_t>)(packed(x), out);
  return out;
}

}  // namespace

// No traced program holds the ops of this namespace, so their schemas are free to change.
STABLE_TORCH_LIBRARY_FRAGMENT(tfgrad_cpu, m) { m.def("transposed(Tensor x) -> Tensor"); }
STABLE_TORCH_LIBRARY_IMPL(tfgrad_cpu, CPU, m) { m.impl("transposed", boxed<transposed>); }

}  // namespace tfgrad::cpu
