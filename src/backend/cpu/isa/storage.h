// How each dtype gets between memory and vectors. Include inside the target region only.
//
// A Storage loads and stores kVectors vectors at a time. The lanes may be in any order, since all
// operands of a formula get the same one.
#pragma once

#include "backend/cpu/isa/vec.h"
#include "math/half.h"

namespace opsnn::cpu::OPSNN_ISA {

using F32 = Vec<float>;
using U32 = Vec<uint32_t>;
using F64 = Vec<double>;

// The lanes of an F32, in float64.
struct Widened {
  static constexpr int kParts = F32::kLanes / F64::kLanes;
  using Narrow = hn::Rebind<float, F64::Tag>;

  HWY_INLINE explicit Widened(F32 x) {
#if HWY_TARGET == HWY_SCALAR
    parts[0] = hn::PromoteTo(F64::Tag(), x.raw);
#else
    parts[0] = hn::PromoteTo(F64::Tag(), hn::LowerHalf(Narrow(), x.raw));
    parts[1] = hn::PromoteTo(F64::Tag(), hn::UpperHalf(Narrow(), x.raw));
#endif
  }

  F64 parts[kParts];
};

HWY_INLINE U32 LoadHalves(const std::byte* from) {
  const hn::Rebind<uint16_t, U32::Tag> halves;
  return hn::PromoteTo(U32::Tag(), hn::LoadU(halves, reinterpret_cast<const uint16_t*>(from)));
}

HWY_INLINE void StoreHalves(U32 lanes, std::byte* to) {
  const hn::Rebind<uint16_t, U32::Tag> halves;
  hn::StoreU(hn::DemoteTo(halves, BitCast<Vec<int32_t>>(lanes).raw), halves,
             reinterpret_cast<uint16_t*>(to));
}

template <class T>
struct PlainStorage {
  using V = Vec<T>;
  static constexpr int kVectors = 1;
  static HWY_INLINE void Load(const std::byte* from, V* v) { *v = LoadVec<T>(from); }
  static HWY_INLINE void Store(const V* v, std::byte* to) { StoreVec(*v, to); }
};

template <DType kDType>
struct Storage;

template <>
struct Storage<kFloat32> : PlainStorage<float> {};

template <>
struct Storage<kFloat64> : PlainStorage<double> {};

template <>
struct Storage<kFloat16> {
  using V = F32;
  static constexpr int kVectors = 1;

#if OPSNN_NATIVE_FLOAT16
  using Halves = hn::Rebind<hwy::float16_t, V::Tag>;
  static HWY_INLINE void Load(const std::byte* from, V* v) {
    *v =
        hn::PromoteTo(V::Tag(), hn::LoadU(Halves(), reinterpret_cast<const hwy::float16_t*>(from)));
  }
  static HWY_INLINE void Store(const V* v, std::byte* to) {
    hn::StoreU(hn::DemoteTo(Halves(), v->raw), Halves(), reinterpret_cast<hwy::float16_t*>(to));
  }
#else
  // Highway's own emulation does not round correctly.
  static HWY_INLINE void Load(const std::byte* from, V* v) {
    *v = WidenFloat16<V>(LoadHalves(from));
  }
  static HWY_INLINE void Store(const V* v, std::byte* to) { StoreHalves(NarrowToFloat16(*v), to); }
#endif
};

// A 32-bit word holds two elements, each the upper half of its fp32. Taking the even and the odd
// ones as two vectors needs no shuffle.
template <>
struct Storage<kBfloat16> {
  using V = F32;
  static constexpr int kVectors = 2;

  static HWY_INLINE void Load(const std::byte* from, V* v) {
    const U32 pairs = LoadVec<uint32_t>(from);
    v[0] = BitCast<V>(ShiftLeft<16>(pairs));
    v[1] = BitCast<V>(pairs & U32(0xffff0000));
  }

  // A NaN whose lower half is not zero could round to a number. Where none can arise, leave kAnyNan
  // off: arithmetic on bfloat16 operands only passes on their NaNs or makes the default one.
#if HWY_TARGET == HWY_AVX3
  template <bool kAnyNan = true>
  static HWY_INLINE void Store(const V* v, std::byte* to) {
    const __m512i upper_halves = _mm512_set4_epi32(0x0f0e, 0x0b0a, 0x0706, 0x0302);
    _mm512_storeu_si512(to, _mm512_mask_shuffle_epi8(Round<kAnyNan>(v[1]), 0x3333333333333333,
                                                     Round<kAnyNan>(v[0]), upper_halves));
  }

 private:
  // Adding half a unit is right except on a tie above an even number, which has none of these bits.
  template <bool kAnyNan>
  static HWY_INLINE __m512i Round(V x) {
    const __m512i bits = BitCast<U32>(x).raw.raw;
    __mmask16 rises = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x17fff));
    if constexpr (kAnyNan) rises = _mm512_mask_cmp_ps_mask(rises, x.raw.raw, x.raw.raw, _CMP_ORD_Q);
    return _mm512_mask_add_epi32(bits, rises, bits, _mm512_set1_epi32(0x8000));
  }
#else
  template <bool kAnyNan = true>
  static HWY_INLINE void Store(const V* v, std::byte* to) {
    StoreVec(ShiftRight<16>(Round<kAnyNan>(v[0])) | (Round<kAnyNan>(v[1]) & U32(0xffff0000)), to);
  }

 private:
  template <bool kAnyNan>
  static HWY_INLINE U32 Round(V x) {
    return kAnyNan ? RoundToBfloat16(x) : RoundUpperHalf(BitCast<U32>(x));
  }
#endif
};

inline constexpr bool kCanStream = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;

// What a store leaves here can be sent on around the cache, and never leaves the registers.
template <int kBytes>
class Outgoing {
 public:
  HWY_INLINE std::byte* bytes() { return reinterpret_cast<std::byte*>(words_); }

  // The address is aligned to the size.
  HWY_INLINE void StreamTo(std::byte* to) const {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    const hn::FixedTag<uint32_t, kBytes / 4> tag;
    hn::Stream(hn::Load(tag, words_), tag, reinterpret_cast<uint32_t*>(to));
#else
    __builtin_memcpy(to, words_, kBytes);
#endif
  }

 private:
  HWY_ALIGN uint32_t words_[(kBytes + 3) / 4];
};

// One vector's worth of neighbouring elements, in their order in memory.
template <DType kDType>
HWY_INLINE F32 LoadInOrder(const std::byte* from) {
  if constexpr (kDType == kBfloat16) {
    return BitCast<F32>(ShiftLeft<16>(LoadHalves(from)));
  } else {
    F32 x;
    Storage<kDType>::Load(from, &x);
    return x;
  }
}

template <DType kDType>
HWY_INLINE void StoreInOrder(F32 x, std::byte* to) {
  if constexpr (kDType == kBfloat16) {
    StoreHalves(ShiftRight<16>(RoundToBfloat16(x)), to);
  } else {
    Storage<kDType>::Store(&x, to);
  }
}

}  // namespace opsnn::cpu::OPSNN_ISA
