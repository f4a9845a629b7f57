// The kernels of the pointwise ops: one for each functor's value, and one for its gradients.
#include "cuda/pointwise_loop.cuh"
#include "functors/terms.h"

namespace tfgrad::cuda {
namespace {

// Functors that inherit their value share this kernel.
template <class S, Wide<S> (*kValue)(Wide<S>, Wide<S>)>
struct Values : PointwiseLoop {
  TFGRAD_DEVICE void operator()() const {
    if (grid_thread() >= threads) return;
    const Place place = locate<kForwardRoles>(grid_thread());
    const int lanes = lanes_at<S>(place);
    const Word16 x_word = operands[kX].load<S>(place.offsets[kX], lanes);
    const Word16 y_word = operands[kY].load<S>(place.offsets[kY], lanes);
    const auto x = Pack<S>::of(x_word), y = Pack<S>::of(y_word);
    Pack<S> out;
    TFGRAD_UNROLL
    for (int k = 0; k < kLanes<S>; ++k) {
      out.lanes[k] = narrow<S>(kValue(widen(x.lanes[k]), widen(y.lanes[k])));
    }
    operands[kOut].store(place.offsets[kOut], lanes, out);
  }
};

template <class S, class Functor>
struct Gradients : PointwiseLoop {
  using T = Wide<S>;
  // The compiler would rather spill a complex logarithm's registers than give up a block.
  static constexpr int kResidentBlocks = kIsComplex<S> ? 2 : 0;

  TFGRAD_DEVICE void operator()() const {
    if (grid_thread() >= threads) return;
    Place place = locate<kRoles>(grid_thread());
    const int first_lanes = lanes_at<S>(place);
    T sums[kLanes<S>] = {};
    do {
      const int lanes = lanes_at<S>(place);
      const Word16 g_word = operands[kGrad].load<S>(place.offsets[kGrad], lanes);
      const Word16 x_word = operands[kX].load<S>(place.offsets[kX], lanes);
      const Word16 y_word = operands[kY].load<S>(place.offsets[kY], lanes);
      const auto g = Pack<S>::of(g_word), x = Pack<S>::of(x_word), y = Pack<S>::of(y_word);
      TFGRAD_UNROLL
      for (int role = kDx; role <= kDy; ++role) {
        if (operands[role].data == nullptr) continue;
        T values[kLanes<S>];
        TFGRAD_UNROLL
        for (int k = 0; k < kLanes<S>; ++k) {
          const T gk = widen(g.lanes[k]), xk = conj(widen(x.lanes[k])),
                  yk = conj(widen(y.lanes[k]));
          values[k] = role == kDx ? Functor::dx(gk, xk, yk) : Functor::dy(gk, xk, yk);
        }
        if (role == summed) {
          TFGRAD_UNROLL
          for (int k = 0; k < kLanes<S>; ++k) {
            if (k < lanes) sums[k] = sums[k] + values[k];
          }
        } else {
          operands[role].store(place.offsets[role], lanes, Pack<S>::narrowed(values));
        }
      }
    } while (advance(place));
    if (summed != kNoRole) {
      store_sums(summed == kDx ? place.offsets[kDx] : place.offsets[kDy], first_lanes, sums);
    }
  }

  TFGRAD_DEVICE void store_sums(int64_t offset, int lanes, const T (&sums)[kLanes<S>]) const {
    T* const to = static_cast<T*>(operands[summed].data) + offset;
    const int64_t lane_stride = operands[summed].lane_stride;
    T total = sums[0];
    TFGRAD_UNROLL
    for (int k = 1; k < kLanes<S>; ++k) {
      if (lane_stride == 0) {
        total = total + sums[k];
      } else if (k < lanes) {
        to[k * lane_stride] = sums[k];
      }
    }
    *to = total;
  }
};

template <class Kernel>
void launch_loop(const Stream& stream, const PointwiseLoop& loop) {
  stream.launch_threads(loop.threads, Kernel{loop});
}

template <template <class...> class Functor>
PointwiseCall checked(const char* op, const Tensor& x, const Tensor& y, const Tensor* grad) {
  using Names = Functor<float>;
  return PointwiseCall(op, Names::kXName, x, Names::kYName, y, grad, kPointwiseFamilies<Functor>);
}

template <const char* kOp, template <class...> class Functor>
Tensor pointwise_forward(Tensor x, Tensor y) {
  const PointwiseCall call = checked<Functor>(kOp, x, y, nullptr);
  PointwiseLaunch launch = nullptr;
  dispatch<kPointwiseFamilies<Functor>>(x.scalar_type(), [&](auto type) {
    using S = typename decltype(type)::type;
    launch = launch_loop<Values<S, Functor<S>::value>>;
  });
  return run_forward(kOp, call, x, y, launch);
}

template <const char* kOp, template <class...> class Functor>
std::tuple<Tensor, Tensor> pointwise_backward(Tensor grad, Tensor x, Tensor y, bool need_x,
                                              bool need_y) {
  const PointwiseCall call = checked<Functor>(kOp, x, y, &grad);
  PointwiseLaunch launch = nullptr;
  dispatch<kPointwiseFamilies<Functor>>(x.scalar_type(), [&](auto type) {
    using S = typename decltype(type)::type;
    launch = launch_loop<Gradients<S, Functor<S>>>;
  });
  return run_backward(kOp, call, grad, x, y, need_x, need_y, launch);
}

template <class T, T (*kFormula)(T, T, T)>
struct Term {
  static TFGRAD_DEVICE T dx(T a, T x, T y) { return kFormula(a, x, y); }
  static TFGRAD_DEVICE T dy(T a, T x, T y) { return kFormula(a, x, y); }
};

template <class T, T (*kFormula)(T, T, T)>
struct Terms : Gradients<T, Term<T, kFormula>> {
  // Left to itself, the compiler spills the registers of a double's exponential.
  static constexpr int kResidentBlocks = sizeof(T) == 8 ? 3 : 4;
};

template <class T>
PointwiseLaunch term_launch(const std::string& formula) {
#define TFGRAD_FIND(name) \
  if (formula == #name) return launch_loop<Terms<T, functors::terms::name<T>>>;
  TFGRAD_TERMS(TFGRAD_FIND)
  fail<ValueError>("term", "formula is '", formula, "', which is unknown");
}

// It runs as a backward pass does, which can sum its result to the shape of an operand.
Tensor term(std::string formula, Tensor a, Tensor x, Tensor y, bool summed) {
  const PointwiseCall call = check_term(a, x, y);
  const PointwiseLaunch launch = x.scalar_type() == ScalarType::Float
                                     ? term_launch<float>(formula)
                                     : term_launch<double>(formula);
  const auto [each, sums] = run_backward("term", call, a, x, y, !summed, summed, launch);
  return summed ? sums : each;
}

}  // namespace

TFGRAD_CUDA_LIBRARY(m) {
#define TFGRAD_ADD_VALUE(name, Functor)                            \
  {                                                                \
    static constexpr char kOp[] = #name;                           \
    m.impl(kOp, boxed<pointwise_forward<kOp, functors::Functor>>); \
  }
#define TFGRAD_ADD_GRADIENTS(name, Functor)                         \
  {                                                                 \
    static constexpr char kOp[] = #name "_backward";                \
    m.impl(kOp, boxed<pointwise_backward<kOp, functors::Functor>>); \
  }
  TFGRAD_POINTWISE_OPS(TFGRAD_ADD_VALUE)
  TFGRAD_POINTWISE_OPS(TFGRAD_ADD_GRADIENTS)
  TFGRAD_POINTWISE_GRADIENTS(TFGRAD_ADD_GRADIENTS)
  m.impl("term", boxed<term>);
}

}  // namespace tfgrad::cuda
