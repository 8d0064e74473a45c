// Built once per instruction set, with OPSNN_ISA as its namespace and without -march. Only what
// lies in the target region may use wide instructions, so headers that portable code shares must
// come before it, and headers that are templates over vectors inside it.
#include "backend/cpu/loops.h"

#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <utility>

HWY_BEFORE_NAMESPACE();

#include "engine/formula.h"
#include "ops/list.h"

#include "backend/cpu/isa/stream_loop.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <class Op, DType kDType>
constexpr Loop LoopIfTaken() {
  if constexpr (Op::kDefinition.dtypes.contains(kDType)) return &StreamLoop<Op, kDType>::Run;
  return nullptr;
}

template <DType kDType, class... Ops>
Loop FindIn(OperatorList<Ops...>, int operator_index) {
  static constexpr Loop kTable[] = {LoopIfTaken<Ops, kDType>()...};
  return kTable[operator_index];
}

Loop Find(int operator_index, DType dtype) {
  switch (dtype) {
    case kFloat32:
      return FindIn<kFloat32>(ops::All(), operator_index);
    case kFloat16:
      return FindIn<kFloat16>(ops::All(), operator_index);
    case kBfloat16:
      return FindIn<kBfloat16>(ops::All(), operator_index);
    case kFloat64:
      return FindIn<kFloat64>(ops::All(), operator_index);
    default:
      return nullptr;
  }
}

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

constinit const Loops kLoops = {&Find, &Widen, &Narrow};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
