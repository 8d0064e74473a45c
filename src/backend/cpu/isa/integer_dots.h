// The ways to multiply integer codes exactly. Include inside the target region only.
//
// Each lane works on one column. A Dot turns a word of its codes into kParts operands, and adds the
// product of an operand with a word of a row's codes to a sum. The words of a row come as `Code`s:
// in order for one part, and for two the even depths of a group and then the odd ones. An operand
// stands for (code + kOffset) * kFactor, and Begin or End takes the offset's share back out.
// A Dot has Add if one instruction does that, and otherwise Multiply and Sum.
#pragma once

#include "backend/cpu/isa/gemm_words.h"

namespace opsnn::cpu::OPSNN_ISA {

using I32 = Vec<int32_t>;

HWY_INLINE I32 EachByte(uint32_t byte) { return I32(static_cast<int32_t>(byte * 0x01010101U)); }
HWY_INLINE I32 Flipped(I32 word, uint32_t bits) { return hn::Xor(word.raw, EachByte(bits).raw); }

// With an Instruction that adds the products of four pairs of signed bytes to each lane.
template <int kCodeBits, class Instruction>
struct SignedDot : Instruction {
  using Code = int8_t;
  static constexpr int kBits = kCodeBits, kParts = 8 / kBits, kOffset = 0;
  static constexpr int kFactor = kBits == 4 ? 16 : 1;

  static HWY_INLINE I32 Operand(I32 word, int part) {
    if constexpr (kBits == 8) return word;
    return (part == 0 ? ShiftLeft<4>(word) : word) & EachByte(0xf0);
  }
  static HWY_INLINE I32 Begin(I32 /*correction*/) { return I32(0); }
  static HWY_INLINE I32 End(I32 sum, I32 /*correction*/) { return sum; }
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

// x86 multiplies unsigned bytes by signed ones.
template <int kCodeBits>
struct UnsignedCodes {
  using Code = int8_t;
  static constexpr int kBits = kCodeBits, kParts = 8 / kBits, kOffset = 1 << (kBits - 1);
  static constexpr int kFactor = 1;

  static HWY_INLINE I32 Operand(I32 word, int part) {
    if constexpr (kBits == 8) return Flipped(word, 0x80);
    word = Flipped(word, 0x88);
    return (part == 0 ? word : ShiftRight<4>(word)) & EachByte(0x0f);
  }
};

// Assembly, because the intrinsic would need a target attribute on every loop around it.
template <int kBits>
struct VnniDot : UnsignedCodes<kBits> {
  static constexpr const char* kName = "vpdpbusd";

  static HWY_INLINE I32 Begin(I32 correction) { return correction; }
  static HWY_INLINE I32 Add(I32 sum, I32 operand, I32 row) {
    auto lanes = sum.raw.raw;
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(lanes) : "v"(operand.raw.raw), "v"(row.raw.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(lanes) : "x"(operand.raw.raw), "x"(row.raw.raw));
#endif
    return I32::Raw{lanes};
  }
  static HWY_INLINE I32 End(I32 sum, I32 /*correction*/) { return sum; }
};

#if HWY_TARGET == HWY_AVX3
#define OPSNN_WIDEST(name) _mm512_##name
#else
#define OPSNN_WIDEST(name) _mm256_##name
#endif

// The empty assembly fixes the order. A compiler would regroup the additions and spill their terms;
// and with two multiplications side by side, fewer additions are sent to the ports that multiply.
template <class Dot>
HWY_INLINE void MultiplyAndAdd(I32* sums, const I32* operands, I32 row, int vectors) {
  auto first = Dot::Multiply(operands[0], row), second = Dot::Multiply(operands[vectors - 1], row);
  if (vectors == 2) asm("" : "+v"(first), "+v"(second));
#pragma GCC unroll 2
  for (int v = 0; v < vectors; ++v) {
    auto lanes = Dot::Sum(sums[v].raw.raw, v == 0 ? first : second);
    asm("" : "+v"(lanes));
    sums[v] = I32::Raw{lanes};
  }
}

using Lanes = decltype(I32::Raw::raw);

// Each half of a lane sums 16 products of a group, at most 16 * 15 * 127, and so never saturates.
struct NibbleDot : UnsignedCodes<4> {
  static constexpr const char* kName = "vpmaddubsw";

  static HWY_INLINE I32 Begin(I32 /*correction*/) { return I32(0); }
  static HWY_INLINE Lanes Multiply(I32 operand, I32 row) {
    return OPSNN_WIDEST(maddubs_epi16)(operand.raw.raw, row.raw.raw);
  }
  static HWY_INLINE Lanes Sum(Lanes a, Lanes b) { return OPSNN_WIDEST(add_epi16)(a, b); }
  static HWY_INLINE I32 End(I32 sum, I32 correction) {
    const I32 whole = I32::Raw{OPSNN_WIDEST(madd_epi16)(sum.raw.raw, I32(0x10001).raw.raw)};
    return whole + correction;
  }
};

// vpmaddubsw would saturate on 8-bit codes. Moving their signs to the row avoids that, but takes as
// many instructions as 16-bit products do, and more of them on the ports that multiply.
struct HalfwordDot {
  using Code = int16_t;
  static constexpr const char* kName = "vpmaddwd";
  static constexpr int kBits = 8, kParts = 2, kOffset = 0, kFactor = 256;

  static HWY_INLINE I32 Operand(I32 word, int part) {
    if (part == 0) return I32::Raw{OPSNN_WIDEST(slli_epi16)(word.raw.raw, 8)};
    return word & I32(~0x00ff00ff);
  }
  static HWY_INLINE I32 Begin(I32 /*correction*/) { return I32(0); }
  static HWY_INLINE Lanes Multiply(I32 operand, I32 row) {
    return OPSNN_WIDEST(madd_epi16)(operand.raw.raw, row.raw.raw);
  }
  static HWY_INLINE Lanes Sum(Lanes a, Lanes b) { return OPSNN_WIDEST(add_epi32)(a, b); }
  static HWY_INLINE I32 End(I32 sum, I32 /*correction*/) { return sum; }
};

#undef OPSNN_WIDEST

using PlainInt8 = HalfwordDot;
using PlainInt4 = NibbleDot;
using DotInt8 = VnniDot<8>;
using DotInt4 = VnniDot<4>;

#elif defined(__aarch64__) && HWY_TARGET != HWY_SCALAR

struct WideningMultiply {
  static constexpr const char* kName = "smull";

  static HWY_INLINE I32 Add(I32 sum, I32 operand, I32 row) {
    const int8x16_t a = vreinterpretq_s8_s32(operand.raw.raw),
                    b = vreinterpretq_s8_s32(row.raw.raw);
    // A row has no code of -128, so two products fit 16 bits.
    const int16x8_t pairs =
        vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    return I32::Raw(vpadalq_s16(sum.raw.raw, pairs));
  }
};

// Assembly, because the intrinsic would need a target attribute on every loop around it.
struct DotInstruction {
  static constexpr const char* kName = "sdot";

  static HWY_INLINE I32 Add(I32 sum, I32 operand, I32 row) {
    int32x4_t lanes = sum.raw.raw;
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(lanes)
        : "w"(operand.raw.raw), "w"(row.raw.raw));
    return I32::Raw(lanes);
  }
};

using PlainInt8 = SignedDot<8, WideningMultiply>;
using PlainInt4 = SignedDot<4, WideningMultiply>;
using DotInt8 = SignedDot<8, DotInstruction>;
using DotInt4 = SignedDot<4, DotInstruction>;

#else

struct ByteByByte {
  static constexpr const char* kName = "a portable loop";

  static HWY_NOINLINE I32 Add(I32 sum, I32 operand, I32 row) {
    int8_t a[kVectorBytes], b[kVectorBytes];
    int32_t lanes[kWordLanes];
    StoreVec(operand, reinterpret_cast<std::byte*>(a));
    StoreVec(row, reinterpret_cast<std::byte*>(b));
    hn::StoreU(sum.raw, I32::Tag(), lanes);
    for (int k = 0; k < kVectorBytes; ++k) lanes[k / kWordBytes] += a[k] * b[k];
    return hn::LoadU(I32::Tag(), lanes);
  }
};

using PlainInt8 = SignedDot<8, ByteByByte>;
using PlainInt4 = SignedDot<4, ByteByByte>;
using DotInt8 = PlainInt8;
using DotInt4 = PlainInt4;

#endif

// Adds a word of a row's products with up to a panel of operands.
template <class Dot, int kVectors>
HWY_INLINE void AddProducts(I32 (&sums)[kVectors], const I32 (&operands)[kVectors], I32 row) {
  if constexpr (requires { &Dot::Add; }) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[v] = Dot::Add(sums[v], operands[v], row);
  } else {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    MultiplyAndAdd<Dot>(sums, operands, row, kVectors);
#endif
  }
}

}  // namespace opsnn::cpu::OPSNN_ISA
