// From a run-time dtype to the type that stores it.
#pragma once

#include <stdexcept>

#include "core/numbers.h"
#include "core/tensor.h"

namespace tfgrad {

template <class T>
struct Type {
  using type = T;
};

// Families of dtypes, as bits.
enum Family : unsigned {
  kFloats = 1,
  kComplex = 2,
  kIntegers = 4,
  kBool = 8,
  kIndices = 16,
  kPrecise = 32
};
inline constexpr unsigned kAnyDType = kFloats | kComplex | kIntegers | kBool;

// Every dtype, as X(ScalarType, stored type, name, families).
#define TFGRAD_DTYPES(X)                                    \
  X(Half, Half, "float16", kFloats)                         \
  X(BFloat16, BFloat16, "bfloat16", kFloats)                \
  X(Float, float, "float32", kFloats | kPrecise)            \
  X(Double, double, "float64", kFloats | kPrecise)          \
  X(ComplexFloat, Complex<float>, "complex64", kComplex)    \
  X(ComplexDouble, Complex<double>, "complex128", kComplex) \
  X(Char, int8_t, "int8", kIntegers)                        \
  X(Short, int16_t, "int16", kIntegers)                     \
  X(Int, int32_t, "int32", kIntegers | kIndices)            \
  X(Long, int64_t, "int64", kIntegers | kIndices)           \
  X(Byte, uint8_t, "uint8", kIntegers)                      \
  X(UInt16, uint16_t, "uint16", kIntegers)                  \
  X(UInt32, uint32_t, "uint32", kIntegers)                  \
  X(UInt64, uint64_t, "uint64", kIntegers)                  \
  X(Bool, bool, "bool", kBool)

// Calls visit(Type<S>()) for a dtype that `check_dtype` has found to be in kFamilies.
template <unsigned kFamilies, class Visit>
void dispatch(ScalarType dtype, Visit&& visit) {
#define TFGRAD_CASE(scalar_type, stored, name, families)                \
  if constexpr ((kFamilies & (families)) != 0) {                        \
    if (dtype == ScalarType::scalar_type) return visit(Type<stored>()); \
  }
  TFGRAD_DTYPES(TFGRAD_CASE)
#undef TFGRAD_CASE
  throw std::logic_error("tfgrad_torch: a dtype reached a kernel unchecked");
}

// The families that a pointwise functor or a reduction takes.
template <template <class...> class Functor>
inline constexpr unsigned kPointwiseFamilies =
    kFloats | (Functor<float>::kTakesComplex ? kComplex : 0u);
template <class Policy>
inline constexpr unsigned kGradientFamilies = kFloats | (Policy::kTakesComplex ? kComplex : 0u);
template <class Policy>
inline constexpr unsigned kReductionFamilies =
    kGradientFamilies<Policy> | (Policy::kTakesIntegers ? kIntegers : 0u);

}  // namespace tfgrad
