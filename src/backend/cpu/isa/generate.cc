// Ramps, random values and dropout.
#include <hwy/highway.h>

#include <cmath>
#include <cstring>
#include <type_traits>

#include "backend/cpu/movement/generate_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/storage.h"
#include "math/philox.h"

namespace opsnn::cpu::OPSNN_ISA {

HWY_INLINE U32 operator^(U32 a, U32 b) { return hn::Xor(a.raw, b.raw); }

HWY_INLINE void MultiplyWide(U32 a, uint32_t factor, U32& high, U32& low) {
#if HWY_TARGET == HWY_SCALAR
  const uint64_t product = uint64_t{hn::GetLane(a.raw)} * factor;
  high = U32(static_cast<uint32_t>(product >> 32));
  low = U32(static_cast<uint32_t>(product));
#else
  using U64 = Vec<uint64_t>;
  const U64 even = hn::MulEven(a.raw, U32(factor).raw);
  const U64 odd = hn::MulEven(BitCast<U32>(ShiftRight<32>(BitCast<U64>(a))).raw, U32(factor).raw);
  high = hn::OddEven(BitCast<U32>(odd).raw, BitCast<U32>(ShiftRight<32>(even)).raw);
  low = hn::OddEven(BitCast<U32>(ShiftLeft<32>(odd)).raw, BitCast<U32>(even).raw);
#endif
}

namespace {

constexpr int kLanes = U32::kLanes;

template <class T>
HWY_INLINE void RampAs(double start, double step, double first, int count, std::byte* to) {
  for (int k = 0; k < count; ++k) {
    const auto value = static_cast<T>(start + (first + k) * step);
    std::memcpy(to + k * sizeof value, &value, sizeof value);
  }
}

void Ramp(double start, double step, int64_t first, int count, DType dtype, std::byte* to) {
  dtype == kFloat32 ? RampAs<float>(start, step, static_cast<double>(first), count, to)
                    : RampAs<double>(start, step, static_cast<double>(first), count, to);
}

void Words(RandomStream stream, int64_t first, int64_t count, std::byte* to) {
  const U32 lane = hn::Iota(U32::Tag(), 0);
  for (int64_t group = 0; group < count; group += kWordsPerGroup) {
    for (int k = 0; k < kCountersPerGroup; k += kLanes) {
      const uint64_t counter = (first + group) / 4 + k;
      U32 words[4] = {U32(static_cast<uint32_t>(counter)) + lane,
                      U32(static_cast<uint32_t>(counter >> 32)),
                      U32(static_cast<uint32_t>(stream.offset)),
                      U32(static_cast<uint32_t>(stream.offset >> 32))};
      Philox(words, stream.seed);
      for (int w = 0; w < 4; ++w) StoreVec(words[w], to + 4 * (group + w * kCountersPerGroup + k));
    }
  }
}

// The top bits of each word, as a fraction of 1.
template <int kBits>
HWY_INLINE F32 Fraction(const std::byte* words) {
  const auto whole = BitCast<Vec<int32_t>>(ShiftRight<32 - kBits>(LoadVec<uint32_t>(words)));
  return F32(hn::ConvertTo(F32::Tag(), whole.raw)) * F32(1.0F / (1U << kBits));
}

// Not fused, so that every instruction set gives the same bits.
void Uniform(float from, float width, float least, float most, int64_t count, std::byte* data) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const F32 value = F32(from) + F32(width) * Fraction<24>(data + 4 * i);
    StoreVec(AtMost(AtLeast(value, F32(least)), F32(most)), data + 4 * i);
  }
}

void Gaussian(float mean, float deviation, int64_t count, std::byte* data) {
  for (int64_t pair = 0; pair < count; pair += 2 * kCountersPerGroup) {
    for (int k = 0; k < kCountersPerGroup; k += kLanes) {
      std::byte* const first = data + 4 * (pair + k);
      std::byte* const second = first + 4 * kCountersPerGroup;
      F32 a = Fraction<31>(first) + F32(0x1p-32F), b = Fraction<24>(second);
      ToNormalPair(a, b);
      StoreVec(MulAdd(a, F32(deviation), F32(mean)), first);
      StoreVec(MulAdd(b, F32(deviation), F32(mean)), second);
    }
  }
}

// A fraction that rounded to 1 would give 0, which samplers divide by.
void Exponential(float mean, float least, int64_t count, std::byte* data) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const F32 share = AtMost(Fraction<31>(data + 4 * i) + F32(0x1p-32F), F32(1 - 0x1p-24F));
    StoreVec(AtLeast(F32(-mean) * LogOfNormal(share, F32(kShiftBias)), F32(least)), data + 4 * i);
  }
}

void MaskLine(const std::byte* words, uint32_t threshold, std::byte* to) {
  for (int k = 0; k < kCountersPerGroup; k += kLanes) {
    U32 bits(0);
    for (int bit = 0; bit < 32; ++bit) {
      const U32 word = LoadVec<uint32_t>(words + 4 * (bit * kCountersPerGroup + k));
      bits = bits | Select(word < U32(threshold), U32(0), U32(1U << bit));
    }
    StoreVec(bits, to + 4 * k);
  }
}

void Above(const std::byte* bytes, uint8_t threshold, int64_t count, std::byte* to) {
  using U8 = Vec<uint8_t>;
  for (int64_t i = 0; i < count; i += U8::kLanes) {
    const auto excess = hn::SaturatedSub(LoadVec<uint8_t>(bytes + i).raw, U8(threshold).raw);
    StoreVec(U8(hn::Min(excess, U8(uint8_t{1}).raw)), to + i);
  }
}

template <DType kDType>
void DropoutAs(const std::byte* x, const std::byte* mask, float scale, int64_t count,
               std::byte* out) {
  using Memory = Storage<kDType>;
  constexpr int kVectors = Memory::kVectors, kSize = SizeOf(kDType);
  // A pair of vectors holds the even and the odd elements.
  uint32_t bit_of_lane[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) bit_of_lane[lane] = 1U << (lane * kVectors);
  const U32 own_bit = hn::LoadU(U32::Tag(), bit_of_lane);

  for (int64_t i = 0; i < count; i += 32) {
    uint32_t bits = 0;
    std::memcpy(&bits, mask + i / 8, sizeof bits);
#pragma GCC unroll 4
    for (int k = 0; k < 32; k += kLanes * kVectors) {
      F32 v[kVectors];
      Memory::Load(x + (i + k) * kSize, v);
      for (int j = 0; j < kVectors; ++j) {
        const auto kept =
            hn::RebindMask(F32::Tag(), hn::TestBit(U32(bits >> (k + j)).raw, own_bit.raw));
        v[j] = v[j] * Select(kept, F32(scale), F32(0));
      }
      Memory::Store(v, out + (i + k) * kSize);
    }
  }
}

void Dropout(DType dtype, const std::byte* x, const std::byte* mask, float scale, int64_t count,
             std::byte* out) {
  if (dtype == kFloat32) return DropoutAs<kFloat32>(x, mask, scale, count, out);
  (dtype == kFloat16 ? DropoutAs<kFloat16> : DropoutAs<kBfloat16>)(x, mask, scale, count, out);
}

}  // namespace

constinit const GenerateLoops kGenerateLoops = {&Ramp,        &Words,    &Uniform, &Gaussian,
                                                &Exponential, &MaskLine, &Above,   &Dropout};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
