// What the instructions of programs/loops.h share. Include inside the target region only.
//
// The accumulator is a pack of arguments, since GCC would keep an array of them on the stack.
#pragma once

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {

// As many vectors as x86-64 and AArch64 pass in registers.
using InstructionFunction = void (*)(const Instruction*, const Place*, int64_t block, F32, F32, F32,
                                     F32, F32, F32, F32, F32);

inline constexpr int kBlockElements = 8 * F32::kLanes;
inline constexpr int kStripElements = HWY_MIN(kCacheLine / 4, kBlockElements);
inline constexpr int kStripVectors = kStripElements / F32::kLanes;

// Gives the address of each vector of a block in turn.
template <DType kDType>
class Cursor {
 public:
  HWY_INLINE Cursor(const Place& place, int64_t block)
      : strip_(place.data + block * place.block_step), step_(place.strip_step) {}

  HWY_INLINE std::byte* Next() {
    if (vector_ == kStripVectors) {
      strip_ += step_;
      vector_ = 0;
    }
    // Or else the sums are regrouped to need more registers than a leaf function has.
    if (vector_ == 0) asm("" : "+r"(strip_));
    return strip_ + vector_++ * F32::kLanes * SizeOf(kDType);
  }

 private:
  std::byte* strip_;
  int64_t step_;
  int vector_ = 0;
};

// Runs an action and the rest of the program. An optimising compiler makes the call a jump. Without
// one the calls nest, but only to the end of the program, which returns after every block.
template <class Action, bool kLast, class... Vectors>
[[gnu::flatten]] void Execute(const Instruction* instruction, const Place* places, int64_t block,
                              Vectors... x) {
  Action::Run(*instruction, places, block, x...);
  if constexpr (!kLast) {
    ++instruction;
    reinterpret_cast<InstructionFunction>(instruction->code)(instruction, places, block, x...);
  }
}

template <class Action, bool kLast = false>
InstructionCode CodeOf() {
  const InstructionFunction function = &Execute<Action, kLast>;
  return reinterpret_cast<InstructionCode>(function);
}

}  // namespace opsnn::cpu::OPSNN_ISA
