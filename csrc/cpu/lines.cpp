// The kernels along one axis: scans, top-k, the softmax loss and picks.
#include <bit>

#include "core/line_calls.h"
#include "cpu/ids.h"
#include "cpu/isa.h"
#include "cpu/parallel.h"
#include "functors/reductions.h"

namespace tfgrad::cpu {
namespace {

// `count` lines, `gap` apart, go side by side, so that no step waits for the one before it. Calls
// put(line, offset, result) for each element.
template <class Rule, int kMost, class T, class Count, class Gap, class Put>
void scan_lines(const T* x, int64_t first, int64_t length, int64_t step, bool exclusive,
                Count count, Gap gap, const Put& put) {
  double totals[kMost];
  std::fill_n(totals, int64_t{count}, Rule::kIdentity);
  for (int64_t i = 0, at = first; i < length; ++i, at += step) {
    for (int64_t line = 0; line < count; ++line) {
      put(line, at + line * gap, Rule::step(totals[line], x[at + line * gap], exclusive));
    }
  }
}

constexpr int kRowsAtOnce = 4;

// Calls visit(first row, count) on all rows, with a count that is a constant.
template <class Visit>
void for_each_few_rows(const Lines& rows, const Visit& visit) {
  parallel_ranges(rows.outer, rows.length, [&](Range mine) {
    int64_t row = mine.begin;
    vectorised<float>([&] {
      for (; row + kRowsAtOnce <= mine.end; row += kRowsAtOnce) visit(row, Constant<kRowsAtOnce>());
      for (; row < mine.end; ++row) visit(row, Constant<1>());
    });
  });
}

template <class Rule, class T>
void scan_all(const Lines& lines, const T* x, T* out, bool exclusive, bool reverse) {
  constexpr int kColumns = 512;
  const int64_t length = lines.length, inner = lines.inner, step = reverse ? -inner : inner;
  const int64_t start = reverse * (length - 1) * inner;
  const auto put = [=](int64_t, int64_t at, T result) { out[at] = result; };
  if (inner == 1) {
    return for_each_few_rows(lines, [=](int64_t row, auto count) {
      scan_lines<Rule, kRowsAtOnce>(x, start + row * length, length, step, exclusive, count, length,
                                    put);
    });
  }
  parallel_ranges(lines.outer * inner, length, [=](Range mine) {
    for (int64_t line = mine.begin, count; line < mine.end; line += count) {
      count = std::min<int64_t>({kColumns, mine.end - line, inner - line % inner});
      const int64_t at = start + line / inner * length * inner + line % inner;
      vectorised<T>([=] {
        scan_lines<Rule, kColumns>(x, at, length, step, exclusive, count, Constant<1>(), put);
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

// For each element, its row's g times the product of those before it and those after it.
Tensor other_products(Tensor g, Tensor x) {
  const char* op = "other_products";
  const Lines rows(op, x, -1);
  CommonDevice(op).add("x", x).add("g", g);
  check_same_dtype(op, "g", g, "x", x);
  check_shape(op, "g", g, {x.sizes().data(), x.sizes().size() - 1});
  const Tensor scales = packed(g), out = empty(x.sizes(), x.scalar_type(), x);
  if (out.numel() == 0) return out;
  dispatch<kPrecise>(x.scalar_type(), [&]<class T>(Type<T>) {
    using Rule = functors::Scan<true>;
    const T* const from = static_cast<const T*>(rows.x.const_data_ptr());
    const T* const by = static_cast<const T*>(scales.const_data_ptr());
    T* const to = static_cast<T*>(out.mutable_data_ptr());
    for_each_few_rows(rows, [=, length = rows.length](int64_t row, auto count) {
      scan_lines<Rule, kRowsAtOnce>(from, row * length, length, 1, true, count, length,
                                    [=](int64_t, int64_t at, T before) { to[at] = before; });
      scan_lines<Rule, kRowsAtOnce>(
          from, (row + 1) * length - 1, length, -1, true, count, length,
          [=](int64_t line, int64_t at, T after) { to[at] = by[row + line] * (to[at] * after); });
    });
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
  T reached[kLanes];
  TFGRAD_SIMD
  for (int i = 0; i < kLanes; ++i) {
    functors::Count<T> count = 0;
#pragma GCC unroll 32
    for (const T other : maxima) count += other >= maxima[i];
    reached[i] = count >= functors::Count<T>(k) ? maxima[i] : T(-INFINITY);
  }
  return fold_lanes<kLanes>(reached, [](T a, T b) { return a > b ? a : b; });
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

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) {
  m.impl("scan", boxed<scan>);
  m.impl("other_products", boxed<other_products>);
  m.impl("largest", boxed<largest>);
  m.impl("softmax_loss", boxed<softmax_loss>);
  m.impl("pick", boxed<pick<EachRow>>);
  m.impl("put_back", boxed<put_back<EachRow>>);
}

}  // namespace tfgrad::cpu
