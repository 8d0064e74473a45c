// What the instructions of programs/loops.h share. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {

// As many as x86-64 and AArch64 pass in registers.
inline constexpr int kAccumulators = 8;
using Accumulator = F32[kAccumulators];

inline constexpr int kBlockElements = kAccumulators * F32::kLanes;
inline constexpr int kStripElements = HWY_MIN(kCacheLine / 4, kBlockElements);
inline constexpr int kStripVectors = kStripElements / F32::kLanes;

using InstructionFunction = void (*)(const Instruction*, const Place*, int64_t block, F32, F32, F32,
                                     F32, F32, F32, F32, F32);

// One block of a place. A copy, which the compiler knows that no store can change.
template <DType kDType>
class BlockOf {
 public:
  HWY_INLINE BlockOf(const Place& place, int64_t block)
      : data_(place.data + block * place.block_step), strip_step_(place.strip_step) {}

  HWY_INLINE std::byte* operator[](int vector) const {
    return data_ + vector / kStripVectors * strip_step_ +
           vector % kStripVectors * F32::kLanes * SizeOf(kDType);
  }

 private:
  std::byte* data_;
  int64_t strip_step_;
};

// An optimising compiler makes this a jump. Without one the calls nest, but only to the end of the
// program, which returns to the sweep after every block.
HWY_INLINE void RunNext(const Instruction* done, const Place* places, int64_t block,
                        const Accumulator& x) {
  reinterpret_cast<InstructionFunction>(done[1].code)(done + 1, places, block, x[0], x[1], x[2],
                                                      x[3], x[4], x[5], x[6], x[7]);
}

template <class Action, bool kLast, class... Registers>
[[gnu::flatten]] void Execute(const Instruction* instruction, const Place* places, int64_t block,
                              Registers... registers) {
  Accumulator x = {registers...};
  Action::Run(*instruction, places, block, x);
  if constexpr (!kLast) RunNext(instruction, places, block, x);
}

template <class Action, bool kLast = false>
InstructionCode CodeOf() {
  const InstructionFunction function = &Execute<Action, kLast>;
  return reinterpret_cast<InstructionCode>(function);
}

}  // namespace opsnn::cpu::OPSNN_ISA
