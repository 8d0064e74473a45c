#include "core/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace opsnn {
namespace {

#if defined(__x86_64__)

// Clang 14's __builtin_cpu_supports does not know this feature.
bool HasF16c() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}

// Each list covers what Highway's target of that width lets the compiler use.
bool ProcessorHas(Isa isa) {
  __builtin_cpu_init();
  switch (isa) {
    case Isa::kAvx512:
      return ProcessorHas(Isa::kAvx2) && __builtin_cpu_supports("avx512f") &&
             __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
    case Isa::kAvx2:
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
             __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") && HasF16c();
    default:
      return isa == Isa::kBaseline;
  }
}

#elif defined(__aarch64__)

bool ProcessorHas(Isa isa) { return isa == Isa::kNeon || isa == Isa::kBaseline; }

#else

bool ProcessorHas(Isa isa) { return isa == Isa::kBaseline; }

#endif

}  // namespace

#define OPSNN_QUOTE(word) #word
#define OPSNN_NAME_OF(isa) OPSNN_QUOTE(isa)

bool IsUsable(Isa isa) {
#ifdef OPSNN_ONLY_ISA
  if (NameOf(isa) != OPSNN_NAME_OF(OPSNN_ONLY_ISA)) return false;
#endif
  return ProcessorHas(isa);
}

}  // namespace opsnn
