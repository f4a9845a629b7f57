// The loops of the pointwise ops. Only the innermost ones are compiled for each functor.
#include "functors/pointwise.h"

#include "cpu/pointwise_plan.h"
#include "functors/terms.h"

namespace tfgrad::cpu {
namespace {

template <class T>
using ValueLoop = void (*)(const T* x, const T* y, T* out, int64_t count);
template <class T>
using GradientLoop = void (*)(const T* g, const T* x, const T* y, T* dx, T* dy, int64_t count);

template <class F, class T>
void value_loop(const T* x, const T* y, T* out, int64_t count) {
  vectorised<T>([=] {
    TFGRAD_SIMD
    for (int64_t i = 0; i < count; ++i) out[i] = F::value(x[i], y[i]);
  });
}

template <class F, bool kNeedX, bool kNeedY, class T>
void gradient_loop(const T* g, const T* x, const T* y, T* dx, T* dy, int64_t count) {
  vectorised<T>([=] {
    TFGRAD_SIMD
    for (int64_t i = 0; i < count; ++i) {
      const T gi = g[i], xi = conj(x[i]), yi = conj(y[i]);
      if constexpr (kNeedX) dx[i] = F::dx(gi, xi, yi);
      if constexpr (kNeedY) dy[i] = F::dy(gi, xi, yi);
    }
  });
}

template <class T>
void run_forward(const PointwiseCall& call, const Tensor& x, const Tensor& y, const Tensor& out,
                 ValueLoop<T> loop) {
  const Source<T> x_source(x, call.layout_of(x)), y_source(y, call.layout_of(y));
  const Sink<T> sink(out);
  parallel_ranges(ceil_div(call.numel, kStep), kStep, [&](Range steps) {
    const Range mine{steps.begin * kStep, std::min(steps.end * kStep, call.numel)};
    Reader<T> xs(x_source), ys(y_source);
    Writer<T> outs(sink, mine);
    for_each_step(mine, kStep, [&](int64_t at, int64_t count) {
      outs.write(count, [&](T* to) { loop(xs.read(at, count), ys.read(at, count), to, count); });
    });
  });
}

template <class T>
void run_backward(const PointwiseCall& call, const Tensor& g, const Tensor& x, const Tensor& y,
                  const Tensor (&results)[2], GradientLoop<T> loop) {
  std::vector<const Tensor*> summed;
  for (const Tensor& result : results) {
    if (result.defined() && result.numel() != call.numel) summed.push_back(&result);
  }
  const Slices slices(call, summed);
  std::optional<Gradient<T>> gradients[2];
  for (int k : {0, 1}) {
    if (results[k].defined()) gradients[k].emplace(call, slices, results[k]);
  }
  const Source<T> g_source(g, call.layout_of(g));
  const Source<T> x_source(x, call.layout_of(x)), y_source(y, call.layout_of(y));

  parallel_ranges(slices.count(), call.numel / slices.count(), [&](Range mine) {
    Reader<T> gs(g_source), xs(x_source), ys(y_source);
    for (int64_t slice = mine.begin; slice < mine.end; ++slice) {
      slices.for_each_range(slice, [&](Range range) {
        typename Gradient<T>::Output dx(gradients[0], slice, range), dy(gradients[1], slice, range);
        for_each_step(range, kStep, [&](int64_t at, int64_t count) {
          loop(gs.read(at, count), xs.read(at, count), ys.read(at, count), dx.reserve(count),
               dy.reserve(count), count);
          dx.commit(count);
          dy.commit(count);
        });
      });
    }
  });
  for (const auto& gradient : gradients) {
    if (gradient) gradient->finish();
  }
}

template <template <class...> class Functor>
PointwiseCall check(const char* op, const Tensor& x, const Tensor& y, const Tensor* grad) {
  return {op,   Functor<float>::kXName,     x, Functor<float>::kYName, y,
          grad, kPointwiseFamilies<Functor>};
}

template <const char* kOp, template <class...> class Functor>
Tensor forward(Tensor x, Tensor y) {
  PointwiseCall call = check<Functor>(kOp, x, y, nullptr);
  const Tensor out = call.empty_result();
  if (call.numel == 0) return out;
  call.follow(out);
  dispatch<kPointwiseFamilies<Functor>>(x.scalar_type(), [&](auto type) {
    using S = typename decltype(type)::type;
    run_forward<Wide<S>>(call, x, y, out, value_loop<Functor<S>>);
  });
  return out;
}

template <const char* kOp, template <class...> class Functor>
std::tuple<Tensor, Tensor> backward(Tensor grad, Tensor x, Tensor y, bool need_x, bool need_y) {
  PointwiseCall call = check<Functor>(kOp, x, y, &grad);
  Tensor results[2] = {need_x ? call.empty_gradient(x) : Tensor(),
                       need_y ? call.empty_gradient(y) : Tensor()};
  if (call.numel == 0) {
    for (Tensor& result : results) {
      if (result.defined()) torch::stable::zero_(result);
    }
  } else if (need_x || need_y) {
    const bool x_leads = need_x && !call.is_broadcast(x), y_leads = need_y && !call.is_broadcast(y);
    call.follow(x_leads                 ? results[0]
                : y_leads               ? results[1]
                : !call.is_broadcast(x) ? x
                : !call.is_broadcast(y) ? y
                                        : grad);
    dispatch<kPointwiseFamilies<Functor>>(x.scalar_type(), [&](auto type) {
      using S = typename decltype(type)::type;
      using T = Wide<S>;
      run_backward<T>(call, grad, x, y, results,
                      !need_y   ? gradient_loop<Functor<S>, true, false, T>
                      : !need_x ? gradient_loop<Functor<S>, false, true, T>
                                : gradient_loop<Functor<S>, true, true, T>);
    });
  }
  return {results[0], results[1]};
}

template <class T, T (*kFormula)(T, T, T)>
struct Term {
  static TFGRAD_HD T dx(T a, T x, T y) { return kFormula(a, x, y); }
};

template <class T>
GradientLoop<T> term_loop(const std::string& formula) {
#define TFGRAD_FIND(name) \
  if (formula == #name) return gradient_loop<Term<T, functors::terms::name<T>>, true, false, T>;
  TFGRAD_TERMS(TFGRAD_FIND)
  fail<ValueError>("term", "formula is '", formula, "', which is unknown");
}

// It runs as a backward pass does, which can sum its result to the shape of an operand.
Tensor term(std::string formula, Tensor a, Tensor x, Tensor y, bool summed) {
  PointwiseCall call = check_term(a, x, y);
  Tensor results[2] = {call.empty_gradient(summed ? y : x), Tensor()};
  if (call.numel == 0) return torch::stable::zero_(results[0]);
  call.follow(call.is_broadcast(results[0]) ? x : results[0]);
  dispatch<kPrecise>(x.scalar_type(), [&]<class T>(Type<T>) {
    run_backward<T>(call, a, x, y, results, term_loop<T>(formula));
  });
  return results[0];
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) {
#define TFGRAD_REGISTER(name, Functor)                   \
  {                                                      \
    static constexpr char kOp[] = #name;                 \
    m.impl(kOp, boxed<forward<kOp, functors::Functor>>); \
  }
#define TFGRAD_REGISTER_BACKWARD(name, Functor)           \
  {                                                       \
    static constexpr char kOp[] = #name "_backward";      \
    m.impl(kOp, boxed<backward<kOp, functors::Functor>>); \
  }
  TFGRAD_POINTWISE_OPS(TFGRAD_REGISTER)
  TFGRAD_POINTWISE_OPS(TFGRAD_REGISTER_BACKWARD)
  TFGRAD_POINTWISE_GRADIENTS(TFGRAD_REGISTER_BACKWARD)
  m.impl("term", boxed<term>);
}

}  // namespace tfgrad::cpu
