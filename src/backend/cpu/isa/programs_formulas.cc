// The instructions that apply the elementwise formulas.
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <utility>

#include "backend/cpu/programs/loops.h"
#include "core/error.h"
#include "engine/program.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/programs_instruction.h"
#include "ops/elementwise/list.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <class Op, size_t kHeld, class Slots = std::make_index_sequence<kStreamsOf<Op>.size()>>
struct ApplyFormula;

// Slot kHeld is the accumulator.
template <class Op, size_t kHeld, size_t... kSlot>
struct ApplyFormula<Op, kHeld, std::index_sequence<kSlot...>> {
  static constexpr bool kReads[] = {kStreamsOf<Op>[kSlot].reads...};
  static constexpr bool kWrites[] = {kStreamsOf<Op>[kSlot].writes...};
  static constexpr size_t kFirstResult = std::ranges::find(kWrites, true) - kWrites;

  static HWY_INLINE void Run(const Instruction& instruction, const Place* places, int64_t block,
                             Accumulator& x) {
    // The compiler undoes the way through double.
    double coefficients[kCoefficientCount<Op>];
    for (size_t k = 0; k < kCoefficientCount<Op>; ++k)
      coefficients[k] = instruction.coefficients[k];
    const auto context = MakeContext<Op, F32>(coefficients, instruction.on);
    const BlockOf<kFloat32> from[] = {{places[instruction.from[kSlot]], block}...};
    const BlockOf<kFloat32> to[] = {{places[instruction.to[kSlot]], block}...};
#pragma GCC unroll 8
    for (int k = 0; k < kAccumulators; ++k) {
      F32 slots[] = {!kReads[kSlot]   ? F32(0)
                     : kSlot == kHeld ? x[k]
                                      : LoadVec<float>(from[kSlot][k])...};
      Op::Apply(context, slots[kSlot]...);
      x[k] = slots[kFirstResult];
      ((kWrites[kSlot] && kSlot != kFirstResult ? StoreVec(slots[kSlot], to[kSlot][k]) : void()),
       ...);
    }
  }
};

template <class Op, size_t kHeld>
InstructionCode CodeIfRead() {
  constexpr auto& kStreams = kStreamsOf<Op>;
  constexpr bool kFills = std::ranges::none_of(kStreams, &Param::reads);
  if constexpr (kFills ? kHeld == 0 : kHeld < kStreams.size() && kStreams[kHeld].reads) {
    return CodeOf<ApplyFormula<Op, kHeld>>();
  }
  return nullptr;
}

template <class Op>
bool FindIn(uint64_t formula_key, FormulaInstructions& found) {
  if constexpr (HasSteps(Op::kDefinition, Op::kParams)) {
    if (formula_key != kFormulaKey<Op>) return false;
    found = {CodeIfRead<Op, 0>(), CodeIfRead<Op, 1>(), CodeIfRead<Op, 2>()};
    return true;
  }
  return false;
}

template <class... Ops>
FormulaInstructions FindAmong(uint64_t formula_key, OperatorList<Ops...> /*formulas*/) {
  FormulaInstructions found{};
  static_cast<void>((FindIn<Ops>(formula_key, found) || ...));
  return found;
}

FormulaInstructions Find(uint64_t formula_key) {
  return FindAmong(formula_key, ops::elementwise::Formulas());
}

}  // namespace

constinit const InstructionFinder kFormulaInstructions = &Find;

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
