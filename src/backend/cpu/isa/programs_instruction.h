// What the instructions of programs/loops.h share. Include inside the target region only.
//
// The accumulator is a pack of arguments, since GCC would keep an array of them on the stack.
#pragma once

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {

// As many vectors as x86-64 and AArch64 pass in registers. Clang 14 puts wide ones on the stack
// all the same, which is slower.
using InstructionFunction = void (*)(const Instruction*, const Place*, int64_t block, F32, F32, F32,
                                     F32, F32, F32, F32, F32);

inline constexpr int kBlockElements = 8 * F32::kLanes;
inline constexpr int kStripElements = HWY_MIN(kCacheLine / 4, kBlockElements);
inline constexpr int kStripVectors = kStripElements / F32::kLanes;

using I32 = Vec<int32_t>;
using Bytes = hn::Rebind<uint8_t, I32::Tag>;

template <DType kDType>
HWY_INLINE F32 LoadVector(const std::byte* from) {
  if constexpr (kDType == kBool) {
    const I32 flags =
        hn::PromoteTo(I32::Tag(), hn::LoadU(Bytes(), reinterpret_cast<const uint8_t*>(from)));
    return hn::IfThenZeroElse(hn::RebindMask(F32::Tag(), flags == I32(0)), F32(1).raw);
  }
#if HWY_TARGET == HWY_AVX2
  if constexpr (kDType == kBfloat16) {
    // One shuffle, as the load itself can fill both halves of a register.
    alignas(32) static constexpr uint32_t kUpperHalves[] = {0x01008080, 0x03028080, 0x05048080,
                                                            0x07068080, 0x09088080, 0x0b0a8080,
                                                            0x0d0c8080, 0x0f0e8080};
    const U32 twice = hn::LoadDup128(U32::Tag(), reinterpret_cast<const uint32_t*>(from));
    return BitCast<F32>(
        U32(hn::TableLookupBytesOr0(twice.raw, hn::Load(U32::Tag(), kUpperHalves))));
  }
#endif
  if constexpr (kDType != kBool) return LoadInOrder<kDType>(from);
}

// Goes through the vectors of a block.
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

  HWY_INLINE F32 Read() { return LoadVector<kDType>(Next()); }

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
    const auto next = reinterpret_cast<InstructionFunction>((++instruction)->code);
    next(instruction, places + Action::kPlaces, block, x...);
  }
}

template <class Action, bool kLast = false>
InstructionCode CodeOf() {
  const InstructionFunction function = &Execute<Action, kLast>;
  return reinterpret_cast<InstructionCode>(function);
}

}  // namespace opsnn::cpu::OPSNN_ISA
