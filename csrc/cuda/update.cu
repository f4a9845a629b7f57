// One optimizer step over many weights. Their table travels in the kernel's arguments.
#include "core/updates.h"
#include "cuda/stream.cuh"

namespace tfgrad::cuda {
namespace {

constexpr int kWeightsPerLaunch = 32, kUpdatesPerThread = 4;

template <int kSlots, class T, class Rule>
struct UpdateWeights {
  Rule rule;
  T decay;
  functors::Weights<T> weights[kWeightsPerLaunch];
  int64_t first_blocks[kWeightsPerLaunch];

  TFGRAD_DEVICE void operator()() const {
    int mine = 0;
    TFGRAD_UNROLL
    for (int step = kWeightsPerLaunch / 2; step > 0; step /= 2) {
      if (first_blocks[mine + step] <= blockIdx.x) mine += step;
    }
    const functors::Weights<T> at = weights[mine];
    int64_t i = (blockIdx.x - first_blocks[mine]) * kThreads * kUpdatesPerThread + threadIdx.x;
    TFGRAD_NO_UNROLL
    for (int k = 0; k < kUpdatesPerThread && i < at.count; ++k, i += kThreads) {
      int64_t place = i;
      if (at.ids != nullptr) {
        const int64_t row = i / at.width, id = at.ids[row];
        if (id < 0 || id >= at.rows) continue;
        place += (id - row) * at.width;
      }
      functors::update_element<kSlots>(rule, decay, at, place, at.g[at.is_uniform ? 0 : i]);
    }
  }
};

template <int kSlots, class T, class Rule>
void launch_updates(const Stream& stream, const Rule& rule, T decay,
                    const std::vector<functors::Weights<T>>& weights) {
  for (size_t first = 0; first < weights.size(); first += kWeightsPerLaunch) {
    UpdateWeights<kSlots, T, Rule> kernel{rule, decay, {}, {}};
    int64_t blocks = 0;
    for (size_t k = 0; k < kWeightsPerLaunch; ++k) {
      if (first + k < weights.size()) kernel.weights[k] = weights[first + k];
      kernel.first_blocks[k] = blocks;
      blocks += ceil_div(kernel.weights[k].count, kThreads * kUpdatesPerThread);
    }
    stream.launch(blocks, kernel);
  }
}

void update(std::vector<Tensor> tensors, int64_t slots, std::string rule,
            std::vector<double> numbers, double decay, std::optional<Tensor> ids) {
  with_update(tensors, slots, rule, numbers, decay, ids,
              [&](auto count, const auto& functor, auto factor, const auto& weights) {
                const Stream stream(kUpdate, tensors[0]);
                launch_updates<decltype(count)::value>(stream, functor, factor, weights);
              });
}

}  // namespace

TFGRAD_CUDA_LIBRARY(m) { m.impl(kUpdate, boxed<update>); }

}  // namespace tfgrad::cuda
