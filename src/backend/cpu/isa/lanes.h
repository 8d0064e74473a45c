// Loads and stores one vector, or its first lanes, with the elements in the order of memory, so
// that operands of different dtypes line up. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {

template <DType kDType>
using VecOf = typename Storage<kDType>::V;

#if HWY_TARGET == HWY_AVX3
// One shuffle each way.
HWY_INLINE F32 WidenBfloat16(__m256i halves) {
  const __m512i sources = _mm512_slli_epi32(hn::Iota(U32::Tag(), 0).raw, 16);
  const __m512i wide =
      _mm512_maskz_permutexvar_epi16(0xaaaaaaaa, sources, _mm512_castsi256_si512(halves));
  return F32::Raw{_mm512_castsi512_ps(wide)};
}

// Adding half a unit is right except for NaN, and on a tie above an even number.
HWY_INLINE __m256i NarrowToBfloat16(F32 x) {
  const __m512i bits = BitCast<U32>(x).raw.raw;
  const __mmask16 rises = _mm512_mask_cmp_ps_mask(
      _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x17fff)), x.raw.raw, x.raw.raw, _CMP_ORD_Q);
  const __m512i rounded = _mm512_mask_add_epi32(bits, rises, bits, _mm512_set1_epi32(0x8000));
  const __m256i upper_halves =
      _mm256_setr_epi16(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
  return _mm512_castsi512_si256(
      _mm512_permutexvar_epi16(_mm512_castsi256_si512(upper_halves), rounded));
}
#elif HWY_TARGET == HWY_AVX2
// Likewise.
HWY_INLINE __m128i NarrowToBfloat16(F32 x) {
  const __m256i bits = BitCast<U32>(x).raw.raw;
  const __m256i ordered = _mm256_castps_si256(_mm256_cmp_ps(x.raw.raw, x.raw.raw, _CMP_ORD_Q));
  // The sign instruction keeps half a unit only where some of these bits are set.
  const __m256i half =
      _mm256_sign_epi32(_mm256_set1_epi32(0x8000), bits & _mm256_set1_epi32(0x17fff));
  const __m256i upper_halves = _mm256_shuffle_epi8(_mm256_add_epi32(bits, half & ordered),
                                                   _mm256_set1_epi64x(0x0f0e0b0a07060302));
  return _mm256_castsi256_si128(_mm256_permute4x64_epi64(upper_halves, 0b1000));
}
#endif

struct AllLanes {
  template <DType kDType>
  HWY_INLINE VecOf<kDType> Load(const std::byte* from) const {
    if constexpr (kDType == kBfloat16) {
#if HWY_TARGET == HWY_AVX3
      return WidenBfloat16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#else
      return LoadInOrder<kBfloat16>(from);
#endif
    } else {
      VecOf<kDType> lanes;
      Storage<kDType>::Load(from, &lanes);
      return lanes;
    }
  }

  template <DType kDType>
  HWY_INLINE void Store(VecOf<kDType> lanes, std::byte* to) const {
    if constexpr (kDType == kBfloat16) {
#if HWY_TARGET == HWY_AVX3
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), NarrowToBfloat16(lanes));
#elif HWY_TARGET == HWY_AVX2
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to), NarrowToBfloat16(lanes));
#else
      StoreInOrder<kBfloat16>(lanes, to);
#endif
    } else {
      Storage<kDType>::Store(&lanes, to);
    }
  }

  // Around the cache, to an address that is aligned to the vector.
  template <DType kDType>
  HWY_INLINE void Stream(VecOf<kDType> lanes, std::byte* to) const {
    Outgoing<VecOf<kDType>::kLanes * SizeOf(kDType)> outgoing;
    Store<kDType>(lanes, outgoing.bytes());
    outgoing.StreamTo(to);
  }

  template <class V>
  HWY_INLINE V Choose(V inside, V /*outside*/) const {
    return inside;
  }

  bool streams = false;  // Of the outputs.
};

// Touches no memory beyond its lanes. Those left out are loaded as 0.
class FirstLanes {
 public:
#if HWY_TARGET == HWY_AVX3
  HWY_INLINE explicit FirstLanes(int count) : mask_(_bzhi_u32(0xffff, count)) {}

  template <DType kDType>
  HWY_INLINE VecOf<kDType> Load(const std::byte* from) const {
    if constexpr (kDType == kBfloat16) {
      return WidenBfloat16(_mm256_maskz_loadu_epi16(mask_, from));
    } else if constexpr (kDType == kFloat16) {
      return F32::Raw{_mm512_maskz_cvtph_ps(mask_, _mm256_maskz_loadu_epi16(mask_, from))};
    } else if constexpr (kDType == kFloat32) {
      return F32::Raw{_mm512_maskz_loadu_ps(mask_, from)};
    } else {
      return Vec<double>::Raw{_mm512_maskz_loadu_pd(mask_, from)};
    }
  }

  template <DType kDType>
  HWY_INLINE void Store(VecOf<kDType> lanes, std::byte* to) const {
    static_assert(kDType != kFloat16);
    if constexpr (kDType == kBfloat16) {
      _mm256_mask_storeu_epi16(to, mask_, NarrowToBfloat16(lanes));
    } else if constexpr (kDType == kFloat32) {
      _mm512_mask_storeu_ps(to, mask_, lanes.raw.raw);
    } else {
      _mm512_mask_storeu_pd(to, mask_, lanes.raw.raw);
    }
  }

  template <class T>
  HWY_INLINE Vec<T> Choose(Vec<T> inside, Vec<T> outside) const {
    return Select(Mask<T>{static_cast<decltype(Mask<T>::raw)>(mask_)}, inside, outside);
  }

 private:
  __mmask16 mask_;
#else
  HWY_INLINE explicit FirstLanes(int count) : count_(count) {}

  template <class T>
  HWY_INLINE Vec<T> Choose(Vec<T> inside, Vec<T> outside) const {
    return Select(hn::FirstN(typename Vec<T>::Tag(), count_), inside, outside);
  }

#if HWY_TARGET == HWY_AVX2
  template <DType kDType>
  HWY_INLINE VecOf<kDType> Load(const std::byte* from) const {
    if constexpr (SizeOf(kDType) == 2) {
      // Masks come no finer than a pair, so the last element is read by itself.
      const __m128i pairs = _mm_maskload_epi32(reinterpret_cast<const int*>(from), WholePairs());
      int16_t last = 0;
      __builtin_memcpy(&last, from + 2 * Last(), sizeof last);
      const __m128i is_last = _mm_cmpeq_epi16(_mm_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7),
                                              _mm_set1_epi16(static_cast<int16_t>(Last())));
      const __m128i halves = pairs | (is_last & _mm_set1_epi16(last));
      return LoadInOrder<kDType>(reinterpret_cast<const std::byte*>(&halves));
    } else {
      const U32 words =
          U32::Raw{_mm256_maskload_epi32(reinterpret_cast<const int*>(from), Words<kDType>())};
      return BitCast<VecOf<kDType> >(words);
    }
  }

  template <DType kDType>
  HWY_INLINE void Store(VecOf<kDType> lanes, std::byte* to) const {
    if constexpr (SizeOf(kDType) == 2) {
      alignas(16) std::byte halves[16];
      AllLanes().Store<kDType>(lanes, halves);
      _mm_maskstore_epi32(reinterpret_cast<int*>(to), WholePairs(),
                          _mm_load_si128(reinterpret_cast<const __m128i*>(halves)));
      __builtin_memcpy(to + 2 * Last(), halves + 2 * Last(), 2);
    } else {
      _mm256_maskstore_epi32(reinterpret_cast<int*>(to), Words<kDType>(),
                             BitCast<U32>(lanes).raw.raw);
    }
  }

 private:
  static HWY_INLINE __m256i FirstWords(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
  template <DType kDType>
  HWY_INLINE __m256i Words() const {
    return FirstWords(count_ * SizeOf(kDType) / 4);
  }
  HWY_INLINE __m128i WholePairs() const { return _mm256_castsi256_si128(FirstWords(count_ >> 1)); }
  HWY_INLINE int64_t Last() const { return count_ - 1; }
#else
  template <DType kDType>
  HWY_INLINE VecOf<kDType> Load(const std::byte* from) const {
    return count_ == VecOf<kDType>::kLanes ? AllLanes().Load<kDType>(from)
                                           : LoadPadded<kDType>(from, count_);
  }

  template <DType kDType>
  HWY_INLINE void Store(VecOf<kDType> lanes, std::byte* to) const {
    if (count_ == VecOf<kDType>::kLanes) return AllLanes().Store<kDType>(lanes, to);
    StorePadded<kDType>(lanes, to, count_);
  }

 private:
  // An even number of bytes, below 32.
  static HWY_INLINE void CopyFew(std::byte* to, const std::byte* from, int bytes) {
#pragma GCC unroll 4
    for (int size = 16; size >= 2; size /= 2) {
      const int at = bytes & -(2 * size);
      if ((bytes & size) != 0) __builtin_memcpy(to + at, from + at, size);
    }
  }

  template <DType kDType>
  static HWY_NOINLINE VecOf<kDType> LoadPadded(const std::byte* from, int count) {
    std::byte padded[32] = {};
    CopyFew(padded, from, count * SizeOf(kDType));
    return AllLanes().Load<kDType>(padded);
  }

  template <DType kDType>
  static HWY_NOINLINE void StorePadded(VecOf<kDType> lanes, std::byte* to, int count) {
    std::byte padded[32] = {};
    AllLanes().Store<kDType>(lanes, padded);
    CopyFew(to, padded, count * SizeOf(kDType));
  }
#endif

  int count_;
#endif
};

}  // namespace opsnn::cpu::OPSNN_ISA
