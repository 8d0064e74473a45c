// The instructions that apply a formula. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/interleaved.h"
#include "backend/cpu/isa/programs_instruction.h"
#include "backend/cpu/isa/stream_loop.h"  // Its overloads must serve here too, for the same bits.

namespace opsnn::cpu::OPSNN_ISA {

// What a formula is applied to at a time. Only AVX2 has been measured, and AVX-512 has overloads of
// some functions that Two would have to pass on.
using Unit = std::conditional_t<HWY_TARGET == HWY_AVX2, Two<Two<F32>>, F32>;

template <class V>
HWY_INLINE V ReadFrom(auto& cursor) {
  if constexpr (std::is_same_v<V, F32>) {
    return cursor.Read();
  } else {
    return {ReadFrom<decltype(V::first)>(cursor), ReadFrom<decltype(V::first)>(cursor)};
  }
}

HWY_INLINE void WriteTo(Cursor<kFloat32>& cursor, F32 x) { StoreVec(x, cursor.Next()); }

template <class V>
HWY_INLINE void WriteTo(Cursor<kFloat32>& cursor, Two<V> x) {
  WriteTo(cursor, x.first);
  WriteTo(cursor, x.second);
}

// How many slots before `end` have an operand in a place.
template <class Op>
constexpr int OperandsBefore(size_t end, size_t held) {
  int count = 0;
  for (size_t slot = 0; slot < end; ++slot)
    count += kStreamsOf<Op>[slot].reads && slot != held ? 1 : 0;
  return count;
}

template <class Op>
constexpr int ResultsBefore(size_t end) {
  return std::ranges::count_if(std::span(kStreamsOf<Op>).first(end), &Param::writes);
}

template <class Op, size_t kHeld, DType kFirstDType,
          class Slots = std::make_index_sequence<kStreamsOf<Op>.size()>>
struct ApplyFormula;

// Slot kHeld is the accumulator.
template <class Op, size_t kHeld, DType kFirstDType, size_t... kSlot>
struct ApplyFormula<Op, kHeld, kFirstDType, std::index_sequence<kSlot...>> {
  static constexpr std::array kReads = {kStreamsOf<Op>[kSlot].reads...};
  static constexpr std::array kWrites = {kStreamsOf<Op>[kSlot].writes...};
  static constexpr size_t kFirstResult = std::ranges::find(kWrites, true) - kWrites.begin();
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
                             F32& a, F32& b, F32& c, F32& d, F32& e, F32& f, F32& g, F32& h) {
    const auto [low, high] =
        ApplyWith(ContextOf(instruction, std::make_index_sequence<kCoefficientCount<Op>>()),
                  {{{a, b}, {c, d}}, {{e, f}, {g, h}}},
                  {{Memory<kSlot>::kLoads ? places[Memory<kSlot>::kFrom] : Place{}, block},
                   {Memory<kSlot>::kStores ? places[Memory<kSlot>::kTo] : Place{}, block}}...);
    a = low.first.first, b = low.first.second, c = low.second.first, d = low.second.second;
    e = high.first.first, f = high.first.second, g = high.second.first, h = high.second.second;
  }

  // The compiler undoes the way through double.
  template <size_t... k>
  static HWY_INLINE auto ContextOf(const Instruction& instruction, std::index_sequence<k...>) {
    const double coefficients[] = {instruction.coefficients[k]...};
    return MakeContext<Op, Unit>(coefficients, instruction.on);
  }

  using Block = Two<Two<Two<F32>>>;
  static HWY_INLINE Block ApplyWith(const auto& context, const Block& held,
                                    Memory<kSlot>... memory) {
    return Apply(context, held, memory...);
  }

  template <class V>
  static HWY_INLINE V Apply(const auto& context, const V& held, Memory<kSlot>&... memory) {
    if constexpr (!std::is_same_v<V, Unit>) {
      return {Apply(context, held.first, memory...), Apply(context, held.second, memory...)};
    } else {
      V x[] = {Memory<kSlot>::kLoads ? ReadFrom<V>(memory.from) : kReads[kSlot] ? held : V(0)...};
      ApplyOnce(context, x[kSlot]...);
      ((Memory<kSlot>::kStores ? WriteTo(memory.to, x[kSlot]) : void()), ...);
      return x[kFirstResult];
    }
  }

  // GCC does not flatten through functions that are always inlined.
  [[gnu::flatten]] static void ApplyOnce(const auto& context, auto&... x) {
    Op::Apply(context, x...);
  }
};

// The same by way of the formula's shared loop.
template <class Op, size_t kHeld>
struct CallSharedLoop {
  static constexpr int kPlaces = OperandsBefore<Op>(kStreamsOf<Op>.size(), kHeld) +
                                 ResultsBefore<Op>(kStreamsOf<Op>.size()) - 1;

  static HWY_INLINE void Run(const Instruction& instruction, const Place* places, int64_t block,
                             auto&... x) {
    F32 accumulator[] = {x...};
    RunOnBlock(kSharedLoop<Op>, kHeld, accumulator, instruction, places, block);
    const F32* next = accumulator;
    ((x = *next++), ...);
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
  if constexpr (!HasInstruction<Op>(kHeld, kFirstDType)) {
    return nullptr;
  } else if constexpr (!SharesLoop<Op>()) {
    return CodeOf<ApplyFormula<Op, kHeld, kFirstDType>>();
  } else if constexpr (kFirstDType == kFloat32) {
    return CodeOf<CallSharedLoop<Op, kHeld>>();
  } else {
    return nullptr;
  }
}

template <class Op, size_t kHeld>
InstructionsByDType CodesOf() {
  return {CodeIfAny<Op, kHeld, kProgramDTypes[0]>(), CodeIfAny<Op, kHeld, kProgramDTypes[1]>(),
          CodeIfAny<Op, kHeld, kProgramDTypes[2]>(), CodeIfAny<Op, kHeld, kProgramDTypes[3]>()};
}

template <class Op>
bool FindIn(uint64_t formula_key, FormulaInstructions& found) {
  if constexpr (HasSteps(Op::kDefinition, Op::kParams) &&
                Op::kDefinition.dtypes.contains(kFloat32)) {
    static_assert(HasInstruction<Op>(0, kFloat32) || HasInstruction<Op>(1, kFloat32) ||
                      HasInstruction<Op>(2, kFloat32),
                  "list an input among the first tensors");
    if (formula_key != kFormulaKey<Op>) return false;
    found = {CodesOf<Op, 0>(), CodesOf<Op, 1>(), CodesOf<Op, 2>()};
    return true;
  }
  return false;
}

// Returns whether the list has the formula.
template <class... Ops>
bool FindInstructions(uint64_t formula_key, OperatorList<Ops...> /*list*/,
                      FormulaInstructions& found) {
  return (FindIn<Ops>(formula_key, found) || ...);
}

}  // namespace opsnn::cpu::OPSNN_ISA
