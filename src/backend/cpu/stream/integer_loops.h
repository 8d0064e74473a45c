// The vector loops of formulas over integers and booleans, and the casts that feed them.
#pragma once

#include "backend/cpu/loops.h"

namespace opsnn::cpu {

// Any count of neighbours. The two runs must not meet.
using CastLoop = void (*)(const std::byte* from, std::byte* to, int64_t count);

// Both give null for what has no vector loop.
struct IntegerLoops {
  LoopFinder find;  // For lanes of bool, int32 or int64.
  CastLoop (*cast)(DType from, DType to);
};
OPSNN_PER_ISA(IntegerLoops, kIntegerLoops, IntegerLoopsFor)

// Memory bounds these loops, so those of AVX2 serve AVX-512 too.
inline const IntegerLoops& IntegerLoopsOn(Isa isa) {
  return IntegerLoopsFor(isa == Isa::kAvx512 ? Isa::kAvx2 : isa);
}

}  // namespace opsnn::cpu
