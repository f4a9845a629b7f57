#include "cpu/isa.h"

#include <cstdlib>
#include <string_view>

namespace tfgrad::cpu {
namespace {

Isa detect() {
#ifdef __x86_64__
  const char* variable = std::getenv("ATEN_CPU_CAPABILITY");
  const std::string_view cap = variable != nullptr ? variable : "";
  __builtin_cpu_init();
  if (cap == "default" || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) {
    return Isa::kDefault;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return has_avx512 && cap != "avx2" ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kDefault;
#endif
}

}  // namespace

const Isa kIsa = detect();

}  // namespace tfgrad::cpu

// For show_config().
extern "C" __attribute__((visibility("default"))) const char* tfgrad_cpu_isa() {
  const char* names[] = {"default", "AVX2", "AVX-512"};
  return names[static_cast<int>(tfgrad::cpu::kIsa)];
}
