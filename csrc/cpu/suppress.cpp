// Non-max suppression. A box meets the chosen ones only when its turn comes, which for most is
// never.
#include <cmath>

#include "core/calls.h"
#include "cpu/parallel.h"

namespace tfgrad::cpu {
namespace {

template <class T>
struct Box {
  explicit Box(const T* corners)
      : top(std::min(corners[0], corners[2])),
        bottom(std::max(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        right(std::max(corners[1], corners[3])),
        area(std::abs(corners[2] - corners[0]) * std::abs(corners[3] - corners[1])) {}

  // The intersection over the union.
  T overlap(const Box& other) const {
    const T height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const T width = std::min(right, other.right) - std::max(left, other.left);
    const T shared = std::max(height, T(0)) * std::max(width, T(0));
    return area > 0 && other.area > 0 ? shared / (area + other.area - shared) : T(0);
  }

  T top, bottom, left, right, area;
};

template <class T>
struct Candidate {
  bool operator<(const Candidate& other) const {
    return rank < other.rank || (rank == other.rank && index > other.index);
  }

  // A negative score rises as it fades, but keeps its rank.
  T rank, score;
  int64_t index;
  size_t met;  // How many of the chosen boxes it has met.
};

template <class T>
struct Suppression {
  T most_overlap, least_score, sigma;
  int64_t count, size;

  // Has the candidate meet the boxes chosen since its last turn, and says whether it is still one.
  bool survives(Candidate<T>& next, const Box<T>& box, const std::vector<Box<T>>& chosen) const {
    const T fading = static_cast<T>(-0.5 / sigma);
    for (; next.met < chosen.size(); ++next.met) {
      const T overlap = box.overlap(chosen[next.met]);
      if (sigma > 0 && overlap != 0) {
        next.score *= std::exp(fading * overlap * overlap);
        if (!(next.score > least_score)) return false;
      } else if (overlap > most_overlap) {
        return false;
      }
    }
    return true;
  }

  void choose(const T* corners, const T* scores, int64_t* indices, T* kept) const {
    std::fill_n(indices, size, -1), std::fill_n(kept, size, T(0));
    std::vector<Candidate<T>> queue;
    for (int64_t i = 0; i < count; ++i) {
      if (scores[i] > least_score) queue.push_back({scores[i], scores[i], i, 0});
    }
    std::make_heap(queue.begin(), queue.end());
    std::vector<Box<T>> chosen;
    while (!queue.empty() && std::ssize(chosen) < size) {
      std::pop_heap(queue.begin(), queue.end());
      Candidate<T>& next = queue.back();
      const Box<T> box(corners + 4 * next.index);
      if (!survives(next, box, chosen)) {
        queue.pop_back();
      } else if (next.score < next.rank) {
        next.rank = next.score;
        std::push_heap(queue.begin(), queue.end());
      } else {
        indices[chosen.size()] = next.index, kept[chosen.size()] = next.score;
        chosen.push_back(box);
        queue.pop_back();
      }
    }
  }
};

std::tuple<Tensor, Tensor> suppress(Tensor boxes, Tensor scores, Tensor limits, int64_t size) {
  const char* op = "suppress";
  CommonDevice(op).add("boxes", boxes).add("scores", scores).add("limits", limits);
  check_dtype(op, "scores", scores, kPrecise);
  check_same_dtype(op, "boxes", boxes, "scores", scores);
  check_same_dtype(op, "limits", limits, "scores", scores);
  if (scores.dim() != 2) {
    fail<ValueError>(op, "scores must be 2-D, but has shape ", describe(scores.sizes()));
  }
  const int64_t rows = scores.size(0), count = scores.size(1);
  check_shape(op, "boxes", boxes, {rows, count, 4});
  check_shape(op, "limits", limits, {3});
  check_size(op, "size", size);
  check_allocation(op, "size is", size, size, {rows}, scores, scores);
  const Tensor indices = empty({rows, size}, ScalarType::Long, scores);
  const Tensor kept = empty({rows, size}, scores.scalar_type(), scores);
  if (indices.numel() == 0) return {indices, kept};
  boxes = packed(boxes), scores = packed(scores), limits = packed(limits);
  dispatch<kPrecise>(scores.scalar_type(), [&]<class T>(Type<T>) {
    const T* const corners = static_cast<const T*>(boxes.const_data_ptr());
    const T* const marks = static_cast<const T*>(scores.const_data_ptr());
    const T* const limit = static_cast<const T*>(limits.const_data_ptr());
    int64_t* const to_indices = static_cast<int64_t*>(indices.mutable_data_ptr());
    T* const to_kept = static_cast<T*>(kept.mutable_data_ptr());
    const Suppression<T> suppression{limit[0], limit[1], limit[2], count, size};
    // A box costs as much as some sixteen elements do elsewhere.
    parallel_ranges(rows, 16 * count, [&](Range mine) {
      for (int64_t r = mine.begin; r < mine.end; ++r) {
        suppression.choose(corners + r * count * 4, marks + r * count, to_indices + r * size,
                           to_kept + r * size);
      }
    });
  });
  return {indices, kept};
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) { m.impl("suppress", boxed<suppress>); }

}  // namespace tfgrad::cpu
