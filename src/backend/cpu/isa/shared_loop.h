// Formulas that are compiled once, as a loop over fp32, which the 16-bit dtypes and programs call
// on small tiles. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/formula_overloads.h"
#include "engine/formula.h"

namespace opsnn::cpu {
struct Instruction;
struct Place;
}  // namespace opsnn::cpu

namespace opsnn::cpu::OPSNN_ISA {

// Beside a formula that says so, a call and a few more loads and stores do not show.
template <class Op>
inline constexpr bool kIsLong = requires {
  requires Op::kIsLong;
};

inline constexpr int kMostSharedSlots = 8;

template <class Op>
consteval bool SharesLoop() {
  bool can = Op::kDefinition.promotion != Promotion::kNone &&
             kStreamsOf<Op>.size() <= kMostSharedSlots && ParamSorts(Op::kParams).alarms == 0;
  for (const Param& slot : kStreamsOf<Op>) can &= !slot.optional && slot.written_if.index < 0;
#ifdef OPSNN_NO_FUSED_MULTIPLY_ADD
  return can;  // Few processors run the baseline, and its emulated vectors are slow to compile.
#else
  return can && kIsLong<Op>;
#endif
}

struct SharedLoop {
  Loop loop;
  int slots;
  uint32_t reads, writes;  // A bit for each slot.
  int coefficients;
};

template <class Op>
consteval SharedLoop SharedLoopOf(Loop loop) {
  SharedLoop shared{loop, 0, 0, 0, kCoefficientCount<Op>};
  for (const Param& slot : kStreamsOf<Op>) {
    shared.reads |= uint32_t{slot.reads} << shared.slots;
    shared.writes |= uint32_t{slot.writes} << shared.slots++;
  }
  return shared;
}

// Does what a loop of that 16-bit dtype would.
void RunWidened(const SharedLoop& shared, DType dtype, const LoopArguments& arguments);

// Does what an instruction would, whose accumulator stands for slot `held`.
void RunOnBlock(const SharedLoop& shared, int held, F32* accumulator,
                const Instruction& instruction, const Place* places, int64_t block);

// The loop of a long formula. Its arithmetic hides the memory, so it neither prefetches nor
// streams.
template <class Op, class T, class Slots = std::make_index_sequence<kStreamsOf<Op>.size()>>
class LongLoop;

template <class Op, class T, size_t... kSlot>
class LongLoop<Op, T, std::index_sequence<kSlot...>> {
 public:
  [[gnu::flatten]] static void Run(const LoopArguments& arguments) {
    const auto context = MakeContext<Op, V>(arguments.coefficients, arguments.on);
    std::byte* data[] = {arguments.data[kSlot]...};
    const int64_t last = arguments.count * int64_t{sizeof(T)} - kPartBytes;
    const int64_t moves[] = {(arguments.repeated >> kSlot & 1U) != 0 ? 0 : -1 ...};
    for (int64_t rows = arguments.rows;;) {
      for (int64_t next = 0; next < last + kPartBytes; next += sizeof(V)) {
        // At the end of a row the parts move back, and may be one and the same.
        const int64_t first = HWY_MIN(next, last), second = HWY_MIN(next + kPartBytes, last);
        V x[] = {kReads[kSlot] ? Load(data[kSlot] + (first & moves[kSlot]),
                                      data[kSlot] + (second & moves[kSlot]))
                               : V(0)...};
        Op::Apply(context, x[kSlot]...);
        ((kWrites[kSlot] ? Store(x[kSlot], data[kSlot] + first, data[kSlot] + second) : void()),
         ...);
      }
      if (--rows == 0) break;
      ((data[kSlot] += arguments.pitches[kSlot]), ...);
    }
  }

 private:
  // With AVX2 a step has two parts, each a cache line. No other set has been measured.
  static constexpr bool kInterleaves = HWY_TARGET == HWY_AVX2;
  using V = std::conditional_t<kInterleaves, Two<Two<Vec<T>>>, Vec<T>>;
  static constexpr int64_t kPartBytes = kInterleaves ? sizeof(V) / 2 : sizeof(V);
  static constexpr bool kReads[] = {kStreamsOf<Op>[kSlot].reads...};
  static constexpr bool kWrites[] = {kStreamsOf<Op>[kSlot].writes...};

  static HWY_INLINE V Load(const std::byte* first, [[maybe_unused]] const std::byte* second) {
    if constexpr (kInterleaves) {
      return {{LoadVec<T>(first), LoadVec<T>(first + sizeof(Vec<T>))},
              {LoadVec<T>(second), LoadVec<T>(second + sizeof(Vec<T>))}};
    } else {
      return LoadVec<T>(first);
    }
  }

  static HWY_INLINE void Store(V x, std::byte* first, [[maybe_unused]] std::byte* second) {
    if constexpr (kInterleaves) {
      StoreVec(x.first.first, first);
      StoreVec(x.first.second, first + sizeof(Vec<T>));
      StoreVec(x.second.first, second);
      StoreVec(x.second.second, second + sizeof(Vec<T>));
    } else {
      StoreVec(x, first);
    }
  }
};

}  // namespace opsnn::cpu::OPSNN_ISA
