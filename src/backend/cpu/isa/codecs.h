// How a block of each Codec gets between memory and vectors. Include inside the target region only.
//
// A Coder lives for one block. Load and Store take an element's place in the block, and Store takes
// random bits, of which the highest count. Nothing is sure to be in memory before Finish.
#pragma once

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {

// The random bits of one block, which no thread or earlier call has a say in. The block is taken as
// rows of 16. Each column starts at one hash and rises by another, so any two elements get
// independent bits for the price of an addition. An element's operands share theirs: each of them
// is still rounded right on average.
class Noise {
 public:
  // How the vectors of a row hold its elements. The second is for rows of two vectors.
  enum class Order { kAsInMemory, kEvenThenOdd };

  HWY_INLINE Noise(NoiseSource source, int64_t start, Order order = Order::kAsInMemory) {
    const auto first = static_cast<uint32_t>((source.first + start) / 8);
    for (int k = 0; k < kColumns / U32::kLanes; ++k) {
      const U32 lanes = hn::Iota(U32::Tag(), 0);
      const U32 places = order == Order::kAsInMemory ? lanes + U32(first + k * U32::kLanes)
                                                     : lanes + lanes + U32(first + k);
      bits_[k] = Hash(places, source.key);
      rises_[k] = Hash(places + U32(kColumns), source.key);
    }
  }

  // Call it for each vector in turn.
  HWY_INLINE U32 Next(int i) {
    const int k = i % kColumns / U32::kLanes;
    return bits_[k] = bits_[k] + rises_[k];
  }

 private:
  static constexpr int kColumns = 16;
  static_assert(2 * kColumns == kStateBlock / 8);

  static HWY_INLINE U32 Hash(U32 x, uint64_t key) {
    x = (x + U32(static_cast<uint32_t>(key))) * U32(0x9e3779b1);
    const U32 salt(static_cast<uint32_t>(key >> 32));
    x = U32(hn::Xor(hn::Xor(x.raw, ShiftRight<16>(x).raw), salt.raw)) * U32(0x7feb352d);
    x = U32(hn::Xor(x.raw, ShiftRight<15>(x).raw)) * U32(0x846ca68b);
    return hn::Xor(x.raw, ShiftRight<16>(x).raw);
  }

  U32 bits_[kColumns / U32::kLanes], rises_[kColumns / U32::kLanes];
};

// Cutting off the lowest kBits of the result rounds away from zero with a chance of the share of a
// step that they were. A NaN must be quiet, or have its payload above them.
template <int kBits>
HWY_INLINE F32 Dithered(F32 x, U32 noise) {
  const U32 bits = BitCast<U32>(x), added = ShiftRight<32 - kBits>(noise);
#if HWY_TARGET == HWY_AVX3
  const __mmask16 numbers = _mm512_cmp_ps_mask(x.raw.raw, x.raw.raw, _CMP_ORD_Q);
  return BitCast<F32>(
      U32(U32::Raw{_mm512_mask_add_epi32(bits.raw.raw, numbers, bits.raw.raw, added.raw.raw)}));
#else
  return Select(IsNan(x), x, BitCast<F32>(bits + added));
#endif
}

// A 16-bit dtype, with its lanes in the order of memory. Store takes what the roundings return.
template <DType kDType>
struct Half;

// Store keeps the upper half of each lane.
template <>
struct Half<kBfloat16> {
#if HWY_TARGET == HWY_AVX3
  static HWY_INLINE F32 Load(const std::byte* from) {
    const __m512i halves =
        _mm512_castsi256_si512(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
    const U32 places = ShiftLeft<16>(U32(hn::Iota(U32::Tag(), 0)));
    return BitCast<F32>(
        U32(U32::Raw{_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, places.raw.raw, halves)}));
  }
  static HWY_INLINE void Store(F32 x, std::byte* to) {
    const U32 odd_places = U32(hn::Iota(U32::Tag(), 0)) * U32(0x40004) + U32(0x30001);
    const __m512i halves = _mm512_permutexvar_epi16(odd_places.raw.raw, BitCast<U32>(x).raw.raw);
    __builtin_memcpy(to, &halves, sizeof halves / 2);
  }
  // Adding half a unit is right except on a tie above an even number, which has none of these bits.
  static HWY_INLINE F32 Nearest(F32 x) {
    const __m512i bits = BitCast<U32>(x).raw.raw;
    __mmask16 rises = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x17fff));
    rises = _mm512_mask_cmp_ps_mask(rises, x.raw.raw, x.raw.raw, _CMP_ORD_Q);
    const U32 raised =
        U32::Raw{_mm512_mask_add_epi32(bits, rises, bits, _mm512_set1_epi32(0x8000))};
    return BitCast<F32>(raised & U32(0xffff0000));
  }
#else
  static HWY_INLINE F32 Load(const std::byte* from) { return LoadInOrder<kBfloat16>(from); }
  static HWY_INLINE void Store(F32 x, std::byte* to) {
    StoreHalves(ShiftRight<16>(BitCast<U32>(x)), to);
  }
  static HWY_INLINE F32 Nearest(F32 x) {
    return BitCast<F32>(RoundToBfloat16(x) & U32(0xffff0000));
  }
#endif
  static HWY_INLINE F32 AtRandom(F32 x, U32 noise) { return Dithered<16>(x, noise); }
};

template <>
struct Half<kFloat16> {
  static HWY_INLINE F32 Load(const std::byte* from) { return LoadInOrder<kFloat16>(from); }
  static HWY_INLINE void Store(F32 x, std::byte* to) { Storage<kFloat16>::Store(&x, to); }
  static HWY_INLINE F32 Nearest(F32 x) {
    std::byte halves[2 * F32::kLanes];
    Store(x, halves);
    return Load(halves);
  }
  // Subnormals are spaced like the least normal numbers, and are lifted among those to be rounded.
  static HWY_INLINE F32 AtRandom(F32 x, U32 noise) {
    const F32 least_normal(0x1p-14F), magnitude = Abs(x);
    const F32 lift = Select(magnitude < least_normal, least_normal, F32(0));
    const U32 cut = BitCast<U32>(Dithered<13>(magnitude + lift, noise)) & U32(~0U << 13);
    return hn::CopySign((BitCast<F32>(cut) - lift).raw, x.raw);
  }
};

// What a Coder takes between two calls of Prefetch.
inline constexpr int kPrefetchStep = 32;

// Elements of kSize bytes.
template <int kSize>
class Elements {
 public:
  HWY_INLINE Elements(std::byte* data, int64_t start) : data_(data + start * kSize) {}
  HWY_INLINE std::byte* operator[](int i) const { return data_ + i * kSize; }

  HWY_INLINE void Prefetch(int i) const {
    constexpr int kAhead = kSize == 1 ? 1024 : 2048;
    for (int line = 0; line < kPrefetchStep * kSize; line += kCacheLine) {
      __builtin_prefetch((*this)[i] + kAhead + line);
    }
  }

 private:
  std::byte* data_;
};

// Room for a block of 8-bit state, as bfloat16.
struct alignas(kCacheLine) HeldBlock {
  std::byte halves[2 * kStateBlock];
};

template <int kSize>
class LoneCoder {
 public:
  HWY_INLINE LoneCoder(StepOperand operand, int64_t start, HeldBlock& /*held*/)
      : at_(operand.data, start) {}
  HWY_INLINE void Prefetch(int i) const { at_.Prefetch(i); }
  HWY_INLINE void Finish() const {}

 protected:
  Elements<kSize> at_;
};

template <class T>
class PlainCoder : public LoneCoder<sizeof(T)> {
 public:
  HWY_INLINE PlainCoder(StepOperand operand, int64_t start, HeldBlock& held)
      : LoneCoder<sizeof(T)>(operand, start, held) {}
  HWY_INLINE Vec<T> Load(int i) const { return LoadVec<T>(this->at_[i]); }
  HWY_INLINE void Store(int i, Vec<T> x, U32 /*noise*/) const { StoreVec(x, this->at_[i]); }
};

template <DType kDType, bool kAtRandom>
class HalfCoder : public LoneCoder<2> {
 public:
  HWY_INLINE HalfCoder(StepOperand operand, int64_t start, HeldBlock& held)
      : LoneCoder<2>(operand, start, held) {}
  HWY_INLINE F32 Load(int i) const { return Half<kDType>::Load(at_[i]); }
  HWY_INLINE void Store(int i, F32 x, U32 noise) const {
    Half<kDType>::Store(kAtRandom ? Half<kDType>::AtRandom(x, noise) : Half<kDType>::Nearest(x),
                        at_[i]);
  }
};

// A weight that the sum does not round to has been written by someone else, and wins.
template <DType kDType>
HWY_INLINE F32 Compensated(F32 weight, F32 compensation) {
  // A compensation can be exactly half a spacing. This takes such a tie one float32 ulp in.
  const F32 sum =
      MulAdd(compensation, F32(kDType == kBfloat16 ? 1 - 0x1p-15F : 1 - 0x1p-12F), weight);
  const F32 nearest = kDType == kBfloat16
                          ? BitCast<F32>((BitCast<U32>(sum) + U32(0x8000)) & U32(0xffff0000))
                          : Half<kFloat16>::Nearest(sum);
  return Select(nearest == weight, sum, weight);
}

// An infinite weight loses nothing, or it would turn into NaN.
HWY_INLINE F32 LostInRounding(F32 exact, F32 weight) {
  return Select(Abs(weight) < F32(__builtin_inff()), exact - weight, F32(0));
}

// A 16-bit weight with a master in float32, or with the error of its last rounding in bfloat16.
template <DType kDType, bool kMaster>
class PairCoder {
 public:
  HWY_INLINE PairCoder(StepOperand operand, int64_t start, HeldBlock& /*held*/)
      : weights_(operand.data, start), sides_(operand.side, start) {}

  HWY_INLINE void Prefetch(int i) const {
    weights_.Prefetch(i);
    sides_.Prefetch(i);
  }

  HWY_INLINE F32 Load(int i) const {
    const F32 weight = Half<kDType>::Load(weights_[i]);
    if constexpr (kMaster) {
      // A weight that is not its master, rounded, has been written by someone else, and wins.
      const F32 master = LoadVec<float>(sides_[i]);
      return Select(Half<kDType>::Nearest(master) == weight, master, weight);
    } else {
      return Compensated<kDType>(weight, Half<kBfloat16>::Load(sides_[i]));
    }
  }

  HWY_INLINE void Store(int i, F32 x, [[maybe_unused]] U32 noise) const {
    const F32 weight = Half<kDType>::Nearest(x);
    Half<kDType>::Store(weight, weights_[i]);
    if constexpr (kMaster) {
      StoreVec(x, sides_[i]);
    } else {
      const F32 error = LostInRounding(x, weight);
      Half<kBfloat16>::Store(BitCast<F32>(BitCast<U32>(error) + ShiftRight<16>(noise)), sides_[i]);
    }
  }

  HWY_INLINE void Finish() const {}

 private:
  Elements<2> weights_;
  Elements<kMaster ? 4 : 2> sides_;
};

// The rank of a magnitude is bits 20 to 30 of its float32: the exponent and three more. A code is a
// rank less the block's offset, which puts the block's largest finite rank just below the top code.
// Code 0 is zero, and the top code is infinity. Ranks do not depend on the offset, so a value that
// stays the same is never rounded again.
//
// The block is held as bfloat16 while it is worked on, so that the coding has twice the lanes.
template <bool kSigned>
class BlockCoder {
 public:
  HWY_INLINE BlockCoder(StepOperand operand, int64_t start, HeldBlock& held)
      : codes_(operand.data, start),
        held_(held.halves, 0),
        offset_(operand.side + start / kStateBlock * sizeof(int16_t)) {
    int16_t offset;
    __builtin_memcpy(&offset, offset_, sizeof offset);
    for (int i = 0; i < kStateBlock; i += I16::kLanes) {
      const I16 byte = hn::PromoteTo(
          I16::Tag(), hn::LoadU(Bytes(), reinterpret_cast<const uint8_t*>(codes_[i])));
      const I16 code = kSigned ? byte & I16(kTop) : byte;
      const I16 rank = Select(code == I16(kTop), I16(kInfinite), code + I16(offset));
      const U16 magnitude = ShiftLeft<4>(BitCast<U16>(Select(code == I16(0), I16(0), rank)));
      const U16 sign = ShiftLeft<8>(BitCast<U16>(byte)) & U16(0x8000);
      StoreVec(kSigned ? magnitude | sign : magnitude, held_[i]);
    }
  }

  HWY_INLINE void Prefetch(int i) const { codes_.Prefetch(i); }
  HWY_INLINE F32 Load(int i) const { return Half<kBfloat16>::Load(held_[i]); }
  HWY_INLINE void Store(int i, F32 x, U32 noise) const {
    Half<kBfloat16>::Store(Dithered<20>(x, noise), held_[i]);
  }

  HWY_INLINE void Finish() const {
    I16 finite(0);
    for (int i = 0; i < kStateBlock; i += I16::kLanes) {
      // Infinity and NaN overflow to negative numbers.
      const U16 raised = (LoadVec<uint16_t>(held_[i]) & U16(0x7fff)) + U16(0x80);
      finite = hn::Max(finite.raw, BitCast<I16>(raised).raw);
    }
    const int largest = (hn::GetLane(hn::MaxOfLanes(I16::Tag(), finite.raw)) - 0x80) >> 4;
    const auto offset = static_cast<int16_t>(largest < kTop ? 0 : largest - (kTop - 1));
    __builtin_memcpy(offset_, &offset, sizeof offset);

    for (int i = 0; i < kStateBlock; i += I16::kLanes) {
      const I16 half = LoadVec<int16_t>(held_[i]);
      const I16 rank = ShiftRight<4>(half & I16(0x7fff));
      // Too small a magnitude is rounded up, for it may be a divisor. Other values become zero.
      const I16 least = kSigned ? I16(0) : I16(hn::Min(rank.raw, I16(1).raw));
      I16 byte = hn::Max((rank - I16(offset)).raw, least.raw);
      if constexpr (kSigned) {
        byte = I16(hn::Min(byte.raw, I16(kTop).raw)) | (ShiftRight<8>(half) & I16(0x80));
      }
      // This saturates at 255.
      hn::StoreU(hn::DemoteTo(Bytes(), byte.raw), Bytes(), reinterpret_cast<uint8_t*>(codes_[i]));
    }
  }

 private:
  using I16 = Vec<int16_t>;
  using U16 = Vec<uint16_t>;
  using Bytes = hn::Rebind<uint8_t, I16::Tag>;
  static constexpr int16_t kTop = kSigned ? 127 : 255;
  static constexpr int16_t kInfinite = 0x7f8;

  Elements<1> codes_;
  Elements<2> held_;
  std::byte* offset_;
};

// For state that is not in use.
template <class V>
struct NoCoder {
  HWY_INLINE NoCoder(StepOperand /*operand*/, int64_t /*start*/, HeldBlock& /*held*/) {}
  HWY_INLINE void Prefetch(int /*i*/) const {}
  HWY_INLINE V Load(int /*i*/) const { return V(0); }
  HWY_INLINE void Store(int /*i*/, V /*x*/, U32 /*noise*/) const {}
  HWY_INLINE void Finish() const {}
};

template <Codec kCodec, class V>
constexpr auto PickCoder() {
  using std::type_identity;
  // clang-format off
  if constexpr (kCodec == Codec::kFloat32) return type_identity<PlainCoder<float>>();
  else if constexpr (kCodec == Codec::kFloat64) return type_identity<PlainCoder<double>>();
  else if constexpr (kCodec == Codec::kFloat16) return type_identity<HalfCoder<kFloat16, false>>();
  else if constexpr (kCodec == Codec::kBfloat16) return type_identity<HalfCoder<kBfloat16, false>>();
  else if constexpr (kCodec == Codec::kStochasticFloat16) return type_identity<HalfCoder<kFloat16, true>>();
  else if constexpr (kCodec == Codec::kStochasticBfloat16) return type_identity<HalfCoder<kBfloat16, true>>();
  else if constexpr (kCodec == Codec::kMasterFloat16) return type_identity<PairCoder<kFloat16, true>>();
  else if constexpr (kCodec == Codec::kMasterBfloat16) return type_identity<PairCoder<kBfloat16, true>>();
  else if constexpr (kCodec == Codec::kKahanFloat16) return type_identity<PairCoder<kFloat16, false>>();
  else if constexpr (kCodec == Codec::kKahanBfloat16) return type_identity<PairCoder<kBfloat16, false>>();
  else if constexpr (kCodec == Codec::kSigned8) return type_identity<BlockCoder<true>>();
  else if constexpr (kCodec == Codec::kUnsigned8) return type_identity<BlockCoder<false>>();
  else return type_identity<NoCoder<V>>();
  // clang-format on
}

template <Codec kCodec, class V = F32>
using Coder = typename decltype(PickCoder<kCodec, V>())::type;

}  // namespace opsnn::cpu::OPSNN_ISA
