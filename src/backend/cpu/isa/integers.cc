// The streaming loops of the common formulas over bool, int32 and int64, and the casts around them.
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <concepts>
#include <utility>

#include "backend/cpu/stream/integer_loops.h"
#include "core/error.h"

// The baseline keeps to the portable loops, and AVX-512 borrows those of AVX2 if they are built.
#if defined(OPSNN_NO_FUSED_MULTIPLY_ADD) || (HWY_TARGET == HWY_AVX3 && !defined(OPSNN_ONLY_ISA))

namespace opsnn::cpu::OPSNN_ISA {

constinit const IntegerLoops kIntegerLoops = {[](uint64_t, DType) { return Loop(); },
                                              [](DType, DType) { return CastLoop(); }};

}  // namespace opsnn::cpu::OPSNN_ISA

#else

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/integer_lanes.h"
#include "backend/cpu/isa/stream_loop.h"
#include "ops/elementwise/foreach_binary.h"
#include "ops/elementwise/logic.h"
#include "ops/elementwise/quotients.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

using namespace ops::elementwise;

using OnFlags = ops::Compiled<decltype(ArithmeticFormulas() + SelectionFormulas() +
                                       ComparisonFormulas() + LogicFormulas())>;
using OnNumbersOnly =
    ops::Compiled<decltype(QuotientFormulas() + ForeachBinaryFormulas() + ForeachFormulas() +
                           OperatorList<PowTensorScalar, PowScalarTensor, PowTensorTensor>())>;

// A form that holds its number in a tensor has a key of its own, and needs no loops of its own.
template <class Op>
struct Original {
  using Type = Op;
};

template <class Op>
requires requires { typename Op::Restated; }
struct Original<Op> : Original<typename Op::Restated> {};

template <class Op>
inline constexpr bool kKeepsIntegers =
    Op::kDefinition.promotion != Promotion::kToFloat || std::derived_from<Op, DivMod>;

template <class Op, DType kDType>
constexpr Loop IntegerLoopIfTaken() {
  if constexpr (kKeepsIntegers<Op> && Op::kDefinition.dtypes.contains(kDType)) {
    return &StreamLoop<typename Original<Op>::Type, kDType>::Run;
  }
  return nullptr;
}

template <DType kDType, class... Ops>
Loop FindAmong(OperatorList<Ops...> /*list*/, uint64_t formula_key) {
  static constexpr struct {
    uint64_t key;
    Loop loop;
  } kRows[] = {{kFormulaKey<Ops>, IntegerLoopIfTaken<Ops, kDType>()}...};
  for (const auto& row : kRows) {
    if (row.key == formula_key) return row.loop;
  }
  return nullptr;
}

Loop Find(uint64_t formula_key, DType lanes) {
  if (lanes == kBool) return FindAmong<kBool>(OnFlags(), formula_key);
  constexpr auto kAll = OnFlags() + OnNumbersOnly();
  return lanes == kInt32 ? FindAmong<kInt32>(kAll, formula_key)
                         : FindAmong<kInt64>(kAll, formula_key);
}

// Plain enough to leave to the compiler. With kTruth, anything but 0 becomes 1.
template <class From, class To, bool kTruth = false>
void CastAs(const std::byte* __restrict from, std::byte* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    From given;
    __builtin_memcpy(&given, from + i * sizeof given, sizeof given);
    const To cast =
        kTruth ? static_cast<To>(static_cast<int32_t>(given != 0)) : static_cast<To>(given);
    __builtin_memcpy(to + i * sizeof cast, &cast, sizeof cast);
  }
}

CastLoop FindCast(DType from, DType to) {
  static constexpr struct {
    DType from, to;
    CastLoop loop;
  } kRows[] = {
      {kFloat32, kBool, &CastAs<float, uint8_t, true>},
      {kBool, kFloat32, &CastAs<uint8_t, float, true>},
      {kInt64, kBool, &CastAs<int64_t, uint8_t, true>},
      {kBool, kInt64, &CastAs<uint8_t, int64_t, true>},
      {kInt32, kBool, &CastAs<int32_t, uint8_t, true>},
      {kBool, kInt32, &CastAs<uint8_t, int32_t, true>},
      {kFloat64, kBool, &CastAs<double, uint8_t, true>},
      {kInt32, kInt64, &CastAs<int32_t, int64_t>},
      {kInt64, kInt32, &CastAs<int64_t, int32_t>},
      {kInt16, kInt32, &CastAs<int16_t, int32_t>},
      {kInt32, kInt16, &CastAs<int32_t, int16_t>},
      {kInt8, kInt32, &CastAs<int8_t, int32_t>},
      {kUint8, kInt32, &CastAs<uint8_t, int32_t>},
      {kInt32, kInt8, &CastAs<int32_t, uint8_t>},
      {kInt32, kUint8, &CastAs<int32_t, uint8_t>},
  };
  for (const auto& row : kRows) {
    if (row.from == from && row.to == to) return row.loop;
  }
  return nullptr;
}

}  // namespace

constinit const IntegerLoops kIntegerLoops = {&Find, &FindCast};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();

#endif
