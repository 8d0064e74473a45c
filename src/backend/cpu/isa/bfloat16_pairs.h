// Stores neighbouring vectors as bfloat16. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {

// Two vectors share the shuffles that one would need.
HWY_INLINE void StoreTwoAsBfloat16(F32 first, F32 second, std::byte* to) {
#if HWY_TARGET == HWY_SCALAR
  StoreInOrder<kBfloat16>(first, to);
  StoreInOrder<kBfloat16>(second, to + 2);
#else
  using Halves = Vec<uint16_t>;
  const Halves low = BitCast<Halves>(RoundToBfloat16(first));
  const Halves high = BitCast<Halves>(RoundToBfloat16(second));
  StoreVec(Halves(hn::ConcatOdd(Halves::Tag(), high.raw, low.raw)), to);
#endif
}

}  // namespace opsnn::cpu::OPSNN_ISA
