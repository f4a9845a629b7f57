// One optimizer step over many weights, in one pass over their memory.
#include "core/updates.h"
#include "cpu/isa.h"
#include "cpu/parallel.h"

namespace tfgrad::cpu {
namespace {

// Threads share the elements, not the tensors, so that sizes may differ freely.
template <class T, class Visit>
void for_each_piece(const std::vector<functors::Weights<T>>& weights, const Visit& visit) {
  int64_t total = 0;
  for (const auto& one : weights) total += one.count;
  parallel_ranges(total, 1, [&](Range mine) {
    int64_t start = 0;
    for (const auto& one : weights) {
      // Cuts fall between cache lines, or every vector of a piece would straddle two.
      const auto cut = [&](int64_t at) {
        return at - start >= one.count ? one.count : std::max<int64_t>(at - start, 0) / 16 * 16;
      };
      const Range piece{cut(mine.begin), cut(mine.end)};
      if (piece.size() > 0) visit(one, piece);
      start += one.count;
    }
  });
}

template <int kSlots, class T, class Rule>
void update_piece(const Rule& functor, T factor, const functors::Weights<T>& weights, Range piece) {
  vectorised<T>([&] {
    // Copies, which the stores cannot change.
    const Rule rule = functor;
    const T decay = factor;
    const functors::Weights<T> at = weights;
    if (at.is_uniform) {
      const T g = *at.g;
      TFGRAD_SIMD
      for (int64_t i = piece.begin; i < piece.end; ++i) {
        functors::update_element<kSlots>(rule, decay, at, i, g);
      }
      return;
    }
    for (int64_t begin = piece.begin, end; begin < piece.end; begin = end) {
      int64_t shift = 0;
      end = piece.end;
      if (at.ids != nullptr) {
        const int64_t row = begin / at.width, id = at.ids[row];
        end = std::min(end, (row + 1) * at.width);
        if (end + 8 * at.width < piece.end) {
          prefetch_row(at.w, at.ids[row + 8], at.width);
          for (int k = 0; k < kSlots; ++k) prefetch_row(at.slots[k], at.ids[row + 8], at.width);
        }
        if (id < 0 || id >= at.rows) continue;
        shift = (id - row) * at.width;
      }
      TFGRAD_SIMD
      for (int64_t i = begin; i < end; ++i) {
        functors::update_element<kSlots>(rule, decay, at, i + shift, at.g[i]);
      }
    }
  });
}

void update(std::vector<Tensor> tensors, int64_t slots, std::string rule,
            std::vector<double> numbers, double decay, std::optional<Tensor> ids) {
  with_update(tensors, slots, rule, numbers, decay, ids,
              [](auto count, const auto& functor, auto factor, const auto& weights) {
                for_each_piece(weights, [&](const auto& one, Range piece) {
                  update_piece<decltype(count)::value>(functor, factor, one, piece);
                });
              });
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) { m.impl(kUpdate, boxed<update>); }

}  // namespace tfgrad::cpu
