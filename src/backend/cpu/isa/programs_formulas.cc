// The instructions that apply the elementwise formulas.
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <functional>
#include <utility>

#include "backend/cpu/programs/loops.h"
#include "core/error.h"
#include "engine/program.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/programs_instruction.h"
#include "ops/elementwise/list.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

// How many slots before `end` have an operand in a place.
template <class Op>
constexpr int OperandsBefore(size_t end, size_t held) {
  int count = 0;
  for (size_t slot = 0; slot < end; ++slot) count += kStreamsOf<Op>[slot].reads && slot != held;
  return count;
}

template <class Op>
constexpr int ResultsBefore(size_t end) {
  return std::count_if(&kStreamsOf<Op>[0], &kStreamsOf<Op>[0] + end, std::mem_fn(&Param::writes));
}

template <class Op, size_t kHeld, DType kFirstDType,
          class Slots = std::make_index_sequence<kStreamsOf<Op>.size()>>
struct ApplyFormula;

// Slot kHeld is the accumulator.
template <class Op, size_t kHeld, DType kFirstDType, size_t... kSlot>
struct ApplyFormula<Op, kHeld, kFirstDType, std::index_sequence<kSlot...>> {
  static constexpr bool kReads[] = {kStreamsOf<Op>[kSlot].reads...};
  static constexpr bool kWrites[] = {kStreamsOf<Op>[kSlot].writes...};
  static constexpr size_t kFirstResult = std::ranges::find(kWrites, true) - kWrites;
  static constexpr int kOperands = OperandsBefore<Op>(sizeof...(kSlot), kHeld);
  static constexpr int kPlaces = kOperands + ResultsBefore<Op>(sizeof...(kSlot)) - 1;

  // What a slot has in memory.
  template <size_t k>
  struct Memory {
    static constexpr int kFrom = OperandsBefore<Op>(k, kHeld);
    static constexpr bool kLoads = kReads[k] && k != kHeld,
                          kStores = kWrites[k] && k != kFirstResult;
    static constexpr int kTo = kOperands + ResultsBefore<Op>(k) - 1;
    Cursor<kFrom == 0 ? kFirstDType : kFloat32> from;
    Cursor<kFloat32> to;
  };

  static HWY_INLINE void Run(const Instruction& instruction, const Place* places, int64_t block,
                             auto&... x) {
    ApplyToEach(
        ContextOf(instruction, std::make_index_sequence<kCoefficientCount<Op>>()),
        Memory<kSlot>{{Memory<kSlot>::kLoads ? places[Memory<kSlot>::kFrom] : Place{}, block},
                      {Memory<kSlot>::kStores ? places[Memory<kSlot>::kTo] : Place{}, block}}...,
        x...);
  }

  // The compiler undoes the way through double.
  template <size_t... k>
  static HWY_INLINE auto ContextOf(const Instruction& instruction, std::index_sequence<k...>) {
    const double coefficients[] = {instruction.coefficients[k]...};
    return MakeContext<Op, F32>(coefficients, instruction.on);
  }

  static HWY_INLINE void ApplyToEach(const auto& context, Memory<kSlot>... memory, auto&... x) {
    ((x = Apply(context, x, memory...)), ...);
  }

  static HWY_INLINE F32 Apply(const auto& context, F32 held, Memory<kSlot>&... memory) {
    F32 x[] = {Memory<kSlot>::kLoads ? memory.from.Read() : kReads[kSlot] ? held : F32(0)...};
    Op::Apply(context, x[kSlot]...);
    ((Memory<kSlot>::kStores ? StoreVec(x[kSlot], memory.to.Next()) : void()), ...);
    return x[kFirstResult];
  }
};

template <class Op>
constexpr bool HasInstruction(size_t held, DType first) {
  const auto& slots = kStreamsOf<Op>;
  const auto reads = std::ranges::count_if(slots, &Param::reads);
  if (reads == 0 ? held > 0 : held >= slots.size() || !slots[held].reads) return false;
  if (first == kFloat32 || reads < 2) return first == kFloat32;
  size_t slot = 0;
  while (slot == held || !slots[slot].reads) ++slot;
  if (!slots[slot].dtypes.empty()) return slots[slot].dtypes.contains(first);
  // Arithmetic that integers also have is cheap enough for an instruction before it to show.
  return reads == 2 && IsHalf(first) && Op::kDefinition.dtypes.contains(kInt32) &&
         Op::kDefinition.promotion != Promotion::kToBool;
}

template <class Op, size_t kHeld, DType kFirstDType>
InstructionCode CodeIfAny() {
  if constexpr (HasInstruction<Op>(kHeld, kFirstDType)) {
    return CodeOf<ApplyFormula<Op, kHeld, kFirstDType>>();
  }
  return nullptr;
}

template <class Op, size_t kHeld>
InstructionsByDType CodesOf() {
  return {CodeIfAny<Op, kHeld, kProgramDTypes[0]>(), CodeIfAny<Op, kHeld, kProgramDTypes[1]>(),
          CodeIfAny<Op, kHeld, kProgramDTypes[2]>(), CodeIfAny<Op, kHeld, kProgramDTypes[3]>()};
}

template <class Op>
bool FindIn(uint64_t formula_key, FormulaInstructions& found) {
  if constexpr (HasSteps(Op::kDefinition, Op::kParams)) {
    if (formula_key != kFormulaKey<Op>) return false;
    found = {CodesOf<Op, 0>(), CodesOf<Op, 1>(), CodesOf<Op, 2>()};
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
