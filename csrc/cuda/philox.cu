#include "core/calls.h"
#include "cuda/stream.cuh"
#include "functors/philox.h"

namespace tfgrad::cuda {
namespace {

template <class S>
struct FillBlocks {
  const uint64_t* state;
  int64_t blocks, length, stride;
  S* out;

  TFGRAD_DEVICE void operator()() const {
    const int64_t at = grid_thread();
    if (at >= blocks) return;
    const functors::Philox generator{state[0], state[1], state[2]};
    functors::write_block(generator(uint64_t(at / length) * stride + at % length),
                          out + at * functors::kPerBlock<S>);
  }
};

Tensor philox(Tensor state, int64_t runs, int64_t length, int64_t stride, ScalarType dtype) {
  const Tensor out = empty_philox(state, runs, length, dtype), words = packed(state);
  const Stream stream("philox", state);
  dispatch<kFloats | kIndices>(dtype, [&](auto type) {
    using S = typename decltype(type)::type;
    stream.launch_threads(
        runs * length,
        FillBlocks<S>{static_cast<const uint64_t*>(words.const_data_ptr()), runs * length, length,
                      stride, static_cast<S*>(out.mutable_data_ptr())});
  });
  return out;
}

}  // namespace

TFGRAD_CUDA_LIBRARY(m) { m.impl("philox", boxed<philox>); }

}  // namespace tfgrad::cuda
