// The kernels along one axis: scans, top-k, the softmax loss, picks, and coordinates to row ids.
#include <bit>

#include "core/line_calls.h"
#include "cpu/isa.h"
#include "cpu/parallel.h"

namespace tfgrad::cpu {
namespace {

// `count` lines, `gap` apart, go side by side, so that no step waits for the one before it.
template <class Rule, int kMost, class T, class Count, class Gap>
void scan_lines(const T* x, T* out, int64_t length, int64_t step, bool exclusive, Count count,
                Gap gap) {
  double totals[kMost];
  std::fill_n(totals, int64_t{count}, Rule::kIdentity);
  for (int64_t i = 0, at = 0; i < length; ++i, at += step) {
    for (int64_t line = 0; line < count; ++line) {
      out[at + line * gap] = Rule::step(totals[line], x[at + line * gap], exclusive);
    }
  }
}

template <class Rule, class T>
void scan_all(const Lines& lines, const T* x, T* out, bool exclusive, bool reverse) {
  constexpr int kRows = 4, kColumns = 512;
  constexpr std::integral_constant<int64_t, 1> kOne;
  const int64_t length = lines.length, inner = lines.inner, step = reverse ? -inner : inner;
  x += reverse * (length - 1) * inner, out += reverse * (length - 1) * inner;
  if (inner == 1) {
    return parallel_ranges(lines.outer, length, [=](Range mine) {
      int64_t at = mine.begin * length;
      for (; at + kRows * length <= mine.end * length; at += kRows * length) {
        scan_lines<Rule, kRows>(x + at, out + at, length, step, exclusive,
                                std::integral_constant<int64_t, kRows>(), length);
      }
      for (; at < mine.end * length; at += length) {
        scan_lines<Rule, 1>(x + at, out + at, length, step, exclusive, kOne, kOne);
      }
    });
  }
  parallel_ranges(lines.outer * inner, length, [=](Range mine) {
    for (int64_t line = mine.begin, count; line < mine.end; line += count) {
      count = std::min<int64_t>({kColumns, mine.end - line, inner - line % inner});
      const int64_t at = line / inner * length * inner + line % inner;
      vectorised<T>([=] {
        scan_lines<Rule, kColumns>(x + at, out + at, length, step, exclusive, count, kOne);
      });
    }
  });
}

Tensor scan(Tensor x, int64_t dim, bool exclusive, bool reverse, bool multiplies) {
  const Lines lines("scan", x, dim);
  const Tensor out = empty(x.sizes(), x.scalar_type(), x);
  if (out.numel() == 0) return out;
  dispatch_scan(x, multiplies, [&]<class T, class Rule>(Type<T>, Rule) {
    scan_all<Rule>(lines, static_cast<const T*>(lines.x.const_data_ptr()),
                   static_cast<T*>(out.mutable_data_ptr()), exclusive, reverse);
  });
  return out;
}

constexpr int kLanes = 32;

// A value that k elements of the row reach: the k-th largest of the lanes' maxima over its start.
template <class T>
T floor_of_largest(const T* row, int64_t length, int k) {
  T maxima[kLanes];
  std::fill_n(maxima, kLanes, T(-INFINITY));
  for (int64_t at = 0; at + kLanes <= std::min<int64_t>(length, 1024); at += kLanes) {
    TFGRAD_SIMD
    for (int i = 0; i < kLanes; ++i) maxima[i] = row[at + i] > maxima[i] ? row[at + i] : maxima[i];
  }
  T counts[kLanes] = {};
  for (const T other : maxima) {
    TFGRAD_SIMD
    for (int i = 0; i < kLanes; ++i) counts[i] += other >= maxima[i] ? T(1) : T(0);
  }
  TFGRAD_SIMD
  for (int i = 0; i < kLanes; ++i) maxima[i] = counts[i] >= k ? maxima[i] : T(-INFINITY);
  return fold_lanes<kLanes>(maxima, [](T a, T b) { return a > b ? a : b; });
}

// Keeps the best k so far in order. Few elements pass the floor, and most blocks hold none.
template <class T>
void find_largest(const T* row, int64_t length, int k, int64_t* places) {
  using Ranked = functors::Ranked<T>;
  T values[kMostLargest], floor = floor_of_largest(row, length, k);
  int held = 0;
  for_each_step({0, length}, kLanes, [&](int64_t at, int64_t count) {
    prefetch_ahead(row + at, kLanes * sizeof(T));
    uint32_t passes = 0;
    TFGRAD_SIMD
    for (uint32_t i = 0; i < uint32_t(count); ++i) passes |= uint32_t{!(row[at + i] < floor)} << i;
    for (; passes != 0; passes &= passes - 1) {
      const int64_t place = at + std::countr_zero(passes);
      const T value = row[place];
      if (held == k && !Ranked::exceeds(value, values[k - 1])) continue;
      int slot = held < k ? held++ : k - 1;
      for (; slot > 0 && Ranked::exceeds(value, values[slot - 1]); --slot) {
        values[slot] = values[slot - 1], places[slot] = places[slot - 1];
      }
      values[slot] = value, places[slot] = place;
      if (held == k) floor = values[k - 1];
    }
  });
}

Tensor largest(Tensor x, int64_t k) {
  const Lines rows("largest", x, -1);
  const Tensor out = empty_places(rows, k);
  int64_t* const places = static_cast<int64_t*>(out.mutable_data_ptr());
  dispatch<kPrecise>(x.scalar_type(), [&]<class T>(Type<T>) {
    const T* const data = static_cast<const T*>(rows.x.const_data_ptr());
    parallel_ranges(rows.outer, rows.length, [&](Range mine) {
      vectorised<T>([=, length = rows.length] {
        for (int64_t r = mine.begin; r < mine.end; ++r) {
          find_largest(data + r * length, length, k, places + r * k);
        }
      });
    });
  });
  return out;
}

// One thread, whose members are the lanes of its vectors.
struct Team {
  static bool has(int64_t) { return true; }

  template <class Visit>
  static void each(int64_t length, const Visit& visit) {
    TFGRAD_SIMD
    for (int64_t i = 0; i < length; ++i) visit(i);
  }

  template <class T, class Combine, class Element>
  static T reduce(int64_t length, T identity, const Combine& combine, const Element& element) {
    T lanes[kLanes];
    std::fill_n(lanes, kLanes, identity);
    int64_t at = 0;
    for (; at + kLanes <= length; at += kLanes) {
      each(kLanes, [&](int64_t i) { lanes[i] = combine(lanes[i], element(at + i)); });
    }
    each(length - at, [&](int64_t i) { lanes[i] = combine(lanes[i], element(at + i)); });
    return fold_lanes<kLanes>(lanes, combine);
  }
};

std::tuple<Tensor, Tensor> softmax_loss(Tensor x, Tensor labels) {
  const SoftmaxLossCall call(x, labels);
  const int64_t length = call.rows.length;
  dispatch<kPrecise>(x.scalar_type(), [&]<class T>(Type<T>) {
    parallel_ranges(call.rows.outer, length, [length, loss = call.functor<T>()](Range mine) {
      vectorised<T>([=] {
        for (int64_t row = mine.begin; row < mine.end; ++row) loss(Team(), row, length);
      });
    });
  });
  return {call.losses, call.slopes};
}

struct EachRow {
  EachRow(const char*, const Tensor&) {}

  template <class Functor>
  void operator()(int64_t rows, int64_t length, const Functor& functor) const {
    parallel_ranges(rows, length + functor.count, [&](Range mine) {
      vectorised<float>([=] {
        for (int64_t row = mine.begin; row < mine.end; ++row) functor(Team(), row, length);
      });
    });
  }
};

Tensor row_ids(Tensor indices, Shape sizes, bool is_nd, std::string policy, std::string caller) {
  const RowIdsCall call(indices, sizes, is_nd, policy, caller);
  int64_t* const ids = static_cast<int64_t*>(call.ids.mutable_data_ptr());
  const int64_t count = call.ids.numel(), depth = call.grid.depth;
  dispatch<kIndices>(indices.scalar_type(), [&]<class Index>(Type<Index>) {
    const Index* const data = static_cast<const Index*>(call.indices.const_data_ptr());
    std::atomic<bool> drops = false;
    parallel_ranges(count, std::max<int64_t>(depth, 1), [&](Range mine) {
      const functors::Grid grid = call.grid;
      int64_t signs = 0;
      for (int64_t i = mine.begin; i < mine.end; ++i) {
        signs |= ids[i] = grid.position(data + i * depth);
      }
      if (signs < 0) drops = true;
    });
    for (int64_t i = 0; call.raises && drops && i < count; ++i) call.check(i, data + i * depth);
  });
  return call.ids;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) {
  m.impl("scan", boxed<scan>);
  m.impl("largest", boxed<largest>);
  m.impl("softmax_loss", boxed<softmax_loss>);
  m.impl("pick", boxed<pick<EachRow>>);
  m.impl("put_back", boxed<put_back<EachRow>>);
  m.impl("row_ids", boxed<row_ids>);
}

}  // namespace tfgrad::cpu
