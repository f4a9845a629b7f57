#include "functors/philox.h"

#include "core/calls.h"
#include "cpu/ids.h"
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

// The key and the counter that TensorFlow scrambles a seed into.
Tensor seed_state(Tensor seed) {
  const char* op = "seed_state";
  constexpr uint64_t kSeedKey = 0x02461E293EC8F720;
  CommonDevice(op).add("seed", seed);
  check_dtype(op, "seed", seed, kIndices);
  check_shape(op, "seed", seed, {2});
  const Ids halves(seed);
  const functors::Words x = functors::Philox{kSeedKey, uint64_t(halves[0]), uint64_t(halves[1])}(0);
  const Tensor state = empty({3}, ScalarType::Long, seed);
  auto* const to = static_cast<uint64_t*>(state.mutable_data_ptr());
  to[0] = uint64_t{x.b} << 32 | x.a, to[1] = 0, to[2] = uint64_t{x.d} << 32 | x.c;
  return state;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) {
  m.impl("philox", boxed<philox>);
  m.impl("seed_state", boxed<seed_state>);
}

}  // namespace tfgrad::cpu
