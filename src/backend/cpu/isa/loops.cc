// Conversions of whole runs between fp32 and the 16-bit dtypes or bytes, and broadcasts.
#include "backend/cpu/loops.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

void Widen(DType dtype, const std::byte* from, std::byte* to, int64_t count) {
  for (int64_t i = 0; i < count; i += F32::kLanes) {
    const F32 x = dtype == kFloat16 ? LoadInOrder<kFloat16>(from + 2 * i)
                                    : LoadInOrder<kBfloat16>(from + 2 * i);
    StoreVec(x, to + 4 * i);
  }
}

// Two vectors share the shuffles that one would need.
HWY_INLINE void StoreTwoAsBfloat16(F32 first, F32 second, std::byte* to) {
#if HWY_TARGET == HWY_SCALAR
  StoreInOrder<kBfloat16>(first, to);
  StoreInOrder<kBfloat16>(second, to + 2);
#else
  using Halves = Vec<uint16_t>;
  const Halves low = BitCast<Halves>(RoundToBfloat16(first));
  const Halves high = BitCast<Halves>(RoundToBfloat16(second));
  StoreVec(Halves(hn::ConcatOdd(Halves::Tag(), high.raw, low.raw)), to);
#endif
}

// Its low byte is that of x, cut toward zero and saturated to 64 bits. From 2^31 on that is 0,
// until the largest int64 is reached.
HWY_INLINE U32 WithLowByteOf(F32 x) {
  const auto saturates = F32(0x1.fffffep62F) < x;
#if HWY_TARGET == HWY_AVX2
  const U32 whole = U32::Raw{_mm256_cvttps_epi32(x.raw.raw)};  // Out of range, it gives 2^31.
#else
  const F32 held = Select(Abs(x) < F32(0x1p31F), x, F32(0));
  const U32 whole = hn::BitCast(U32::Tag(), hn::ConvertTo(Vec<int32_t>::Tag(), held.raw));
#endif
  return whole | BitCast<U32>(F32(hn::VecFromMask(F32::Tag(), saturates)));
}

void NarrowToBytes(const std::byte* from, std::byte* to, int64_t count) {
#if HWY_TARGET == HWY_AVX2
  // Four vectors share the shuffles that one would need.
  for (int64_t i = 0; i < count; i += kLoopStep) {
    __m256i x[4];
    for (int k = 0; k < 4; ++k)
      x[k] = (WithLowByteOf(LoadVec<float>(from + 4 * i + k * sizeof(F32))) & U32(0xff)).raw.raw;
    const __m256i quads =
        _mm256_packus_epi16(_mm256_packus_epi32(x[0], x[1]), _mm256_packus_epi32(x[2], x[3]));
    StoreVec(U32(U32::Raw{
                 _mm256_permutevar8x32_epi32(quads, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))}),
             to + i);
  }
#else
  const hn::Rebind<uint8_t, U32::Tag> bytes;
  for (int64_t i = 0; i < count; i += F32::kLanes) {
    hn::StoreU(hn::TruncateTo(bytes, WithLowByteOf(LoadVec<float>(from + 4 * i)).raw), bytes,
               reinterpret_cast<uint8_t*>(to + i));
  }
#endif
}

void Narrow(DType dtype, const std::byte* from, std::byte* to, int64_t count) {
  if (dtype == kInt8 || dtype == kUint8) return NarrowToBytes(from, to, count);
  if (dtype == kFloat16) {
    for (int64_t i = 0; i < count; i += F32::kLanes) {
      StoreInOrder<kFloat16>(LoadVec<float>(from + 4 * i), to + 2 * i);
    }
    return;
  }
  for (int64_t i = 0; i < count; i += int64_t{2} * F32::kLanes) {
    StoreTwoAsBfloat16(LoadVec<float>(from + 4 * i), LoadVec<float>(from + 4 * i + sizeof(F32)),
                       to + 2 * i);
  }
}

template <class T>
void SpreadAs(const std::byte* from, int64_t pitch, std::byte* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    T element;
    __builtin_memcpy(&element, from + i * pitch, sizeof element);
    for (int at = 0; at < kCacheLine; at += sizeof(Vec<T>)) {
      StoreVec(Vec<T>(element), to + i * kCacheLine + at);
    }
  }
}

void Spread(const std::byte* from, int64_t pitch, int size, std::byte* to, int64_t count) {
  if (size == 1) return SpreadAs<uint8_t>(from, pitch, to, count);
  if (size == 2) return SpreadAs<uint16_t>(from, pitch, to, count);
  if (size == 4) return SpreadAs<uint32_t>(from, pitch, to, count);
  SpreadAs<uint64_t>(from, pitch, to, count);
}

}  // namespace

constinit const Loops kLoops = {&Widen, &Narrow, &Spread};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
