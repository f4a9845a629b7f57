#include "functors/philox.h"

#include "core/calls.h"
#include "cpu/isa.h"
#include "cpu/parallel.h"

namespace tfgrad::cpu {
namespace {

template <class S>
void fill_blocks(functors::Philox philox, uint64_t first, int64_t count, S* out) {
  vectorised<float>([=] {
    TFGRAD_SIMD
    for (int64_t i = 0; i < count; ++i) {
      functors::write_block(philox(first + i), out + i * functors::kPerBlock<S>);
    }
  });
}

Tensor philox(Tensor state, int64_t runs, int64_t length, int64_t stride, ScalarType dtype) {
  const Tensor out = empty_philox(state, runs, length, dtype), words = packed(state);
  const auto* const start = static_cast<const uint64_t*>(words.const_data_ptr());
  const functors::Philox generator{start[0], start[1], start[2]};
  dispatch<kFloats | kIndices>(dtype, [&](auto type) {
    using S = typename decltype(type)::type;
    S* const to = static_cast<S*>(out.mutable_data_ptr());
    // A block costs as much as some sixteen elements do elsewhere.
    parallel_ranges(runs * length, 16, [&](Range mine) {
      for (int64_t at = mine.begin, end; at < mine.end; at = end) {
        end = std::min(mine.end, (at / length + 1) * length);
        fill_blocks(generator, uint64_t(at / length) * stride + at % length, end - at,
                    to + at * functors::kPerBlock<S>);
      }
    });
  });
  return out;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) { m.impl("philox", boxed<philox>); }

}  // namespace tfgrad::cpu
