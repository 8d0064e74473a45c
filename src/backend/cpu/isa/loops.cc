// Conversions of whole runs between fp32 and the 16-bit dtypes.
#include "backend/cpu/loops.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

void Widen(DType dtype, const std::byte* from, std::byte* to, int64_t count) {
  for (int64_t i = 0; i < count; i += F32::kLanes) {
    F32 x;
    if (dtype == kFloat16) {
      Storage<kFloat16>::Load(from + 2 * i, &x);
    } else {
      x = BitCast<F32>(ShiftLeft<16>(LoadHalves(from + 2 * i)));
    }
    StoreVec(x, to + 4 * i);
  }
}

void Narrow(DType dtype, const std::byte* from, std::byte* to, int64_t count) {
  for (int64_t i = 0; i < count; i += F32::kLanes) {
    const F32 x = LoadVec<float>(from + 4 * i);
    if (dtype == kFloat16) {
      Storage<kFloat16>::Store(&x, to + 2 * i);
    } else {
      StoreHalves(ShiftRight<16>(RoundToBfloat16(x)), to + 2 * i);
    }
  }
}

}  // namespace

constinit const Loops kLoops = {&Widen, &Narrow};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
