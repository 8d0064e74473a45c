// Reads matrices as vectors of the words that gemm_loops.h describes, and multiplies those. Include
// inside the target region only, with <cstring> before it.
#pragma once

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {

inline constexpr int kWordLanes = F32::kLanes;
inline constexpr int64_t kVectorBytes = kWordLanes * kWordBytes;

#if HWY_TARGET == HWY_AVX3 || defined(__aarch64__)
inline constexpr int kVectorRegisters = 32;
#else
inline constexpr int kVectorRegisters = 16;
#endif

// Unlike std::min, this cannot end up as wide code under a shared name.
HWY_INLINE int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }

// A prefetch may point anywhere, which a pointer may not.
HWY_INLINE void Prefetch(const std::byte* base, int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + bytes));
}

HWY_INLINE F32 BroadcastWord(const std::byte* from) {
  float word;
  std::memcpy(&word, from, sizeof word);
  return F32(word);
}

struct Fp32Product {
  static constexpr int kDepthPerWord = 1;
  static HWY_INLINE F32 Add(F32 a, F32 b, F32 sum) { return MulAdd(a, b, sum); }
};

// The sum stays in its register. Left to choose among x86's three forms of the instruction, GCC
// moves the sums of an unrolled loop about, and spills some.
struct PinnedFp32Product : Fp32Product {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  static HWY_INLINE F32 Add(F32 a, F32 b, F32 sum) {
    auto sums = sum.raw.raw;
    asm("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(a.raw.raw), "v"(b.raw.raw));
    return F32::Raw{sums};
  }
#endif
};

#if HWY_TARGET == HWY_AVX3
struct Bf16Product {
  static constexpr int kDepthPerWord = 2;
  // The intrinsic would need a target attribute on every loop that it is inlined into, and so a
  // second copy of each.
  static HWY_INLINE F32 Add(F32 a, F32 b, F32 sum) {
    __m512 sums = sum.raw.raw;
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a.raw.raw), "v"(b.raw.raw));
    return F32::Raw{sums};
  }

  // Pairs of bfloat16, rounded to nearest even. Like the product, it takes subnormals for zero.
  static HWY_INLINE F32 Narrow(F32 low, F32 high) {
    __m512 halves;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(low.raw.raw), "v"(high.raw.raw));
    return F32::Raw{halves};
  }
};
#endif

// Lane i is the sum of the lanes of vector i, in an order that does not depend on i.
template <int kCount = kWordLanes>
HWY_INLINE F32 SumsAcrossLanes(const F32* vectors) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kCount > 1) {
    const F32 low = SumsAcrossLanes<kCount / 2>(vectors);
    const F32 high = SumsAcrossLanes<kCount / 2>(vectors + kCount / 2);
    return hn::Add(hn::ConcatEven(F32::Tag(), high.raw, low.raw),
                   hn::ConcatOdd(F32::Tag(), high.raw, low.raw));
  }
#endif
  return *vectors;
}

// Up to a vector of bytes, on their way between a vector and a tail or a strided run.
struct Staged {
  // The rest become zeros.
  template <int kSize>
  HWY_INLINE const std::byte* Gather(const std::byte* from, int64_t stride, int64_t count) {
#if HWY_TARGET == HWY_AVX3
    if (stride == 1) {
      _mm512_store_si512(bytes, _mm512_maskz_loadu_epi8(_bzhi_u64(~0ULL, count * kSize), from));
      return bytes;
    }
#endif
    StoreVec(F32(0), bytes);
    CopyEach<kSize>(from, stride, bytes, 1, count);
    return bytes;
  }

  template <int kSize>
  HWY_INLINE void Scatter(std::byte* to, int64_t stride, int64_t count) const {
#if HWY_TARGET == HWY_AVX3
    if (stride == 1) {
      return _mm512_mask_storeu_epi8(to, _bzhi_u64(~0ULL, count * kSize), _mm512_load_si512(bytes));
    }
#endif
    CopyEach<kSize>(bytes, 1, to, stride, count);
  }

  alignas(kVectorBytes) std::byte bytes[kVectorBytes];

 private:
  template <int kSize>
  static HWY_NOINLINE void CopyEach(const std::byte* from, int64_t from_stride, std::byte* to,
                                    int64_t to_stride, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to + i * to_stride * kSize, from + i * from_stride * kSize, kSize);
    }
  }
};

// A reader sees a matrix as lines of words along its rows. It gives the vector that starts at a
// word: quickly with Whole before whole_words(), and filled up with zeros with Some from there on.
// A word holds kAlong elements of one row, or one from each of kAcross rows.
template <DType kDType, int kAlong = 1, int kAcross = 1>
class WordReader {
 public:
  static constexpr int kSize = SizeOf(kDType);
  static constexpr int kBytesPerWord = kSize * kAlong;  // Along a row.
  static constexpr int kRowsPerLine = kAcross;

  HWY_INLINE WordReader(const Matrix& matrix, int64_t rows, int64_t columns)
      : data_(matrix.data),
        row_bytes_(rows > 1 ? matrix.row_stride * kSize : 0),
        stride_(columns > 1 ? matrix.column_stride : 1),
        rows_(rows),
        columns_(columns) {}

  HWY_INLINE int64_t lines() const { return (rows_ + kAcross - 1) / kAcross; }
  HWY_INLINE int64_t words() const { return (columns_ + kAlong - 1) / kAlong; }
  HWY_INLINE int64_t whole_lines() const { return rows_ / kAcross; }
  HWY_INLINE int64_t whole_words() const {
    return stride_ == 1 ? columns_ / kAlong & -int64_t{kWordLanes} : 0;
  }

  HWY_INLINE F32 Whole(int64_t line, int64_t word) const {
    const std::byte* from = data_ + BytesTo(line, word);
    return Join(from, kAcross == 2 ? from + row_bytes_ : from);
  }

  HWY_INLINE F32 Some(int64_t line, int64_t word) const {
    const std::byte* from = data_ + line * kAcross * row_bytes_ + word * kBytesPerWord * stride_;
    const int64_t count = Least(columns_ - word * kAlong, int64_t{kWordLanes} * kAlong);
    Staged first, second;
    first.Gather<kSize>(from, stride_, count);
    if constexpr (kAcross == 2) {
      const bool paired = line < whole_lines();
      second.Gather<kSize>(paired ? from + row_bytes_ : from, stride_, paired ? count : 0);
    }
    return Join(first.bytes, second.bytes);
  }

  HWY_INLINE int64_t BytesTo(int64_t line, int64_t word) const {
    return line * kAcross * row_bytes_ + word * kBytesPerWord;
  }

  // Asks for the memory `distance` bytes on from a word. Neither need exist.
  HWY_INLINE void Expect(int64_t line, int64_t word, int64_t distance = 0) const {
    const int64_t bytes = BytesTo(line, word) + distance;
    Prefetch(data_, bytes);
    if constexpr (kAcross == 2) Prefetch(data_, bytes + row_bytes_);
  }

 private:
  static HWY_INLINE F32 Join(const std::byte* first, const std::byte* second) {
    if constexpr (kAcross == 2) {
      return BitCast<F32>(LoadHalves(first) | ShiftLeft<16>(LoadHalves(second)));
    } else if constexpr (kAlong == 2) {
      return LoadVec<float>(first);
    } else {
      return LoadInOrder<kDType>(first);
    }
  }

  const std::byte* data_;
  int64_t row_bytes_, stride_, rows_, columns_;
};

using PairsAlong = WordReader<kBfloat16, 2, 1>;
using PairsAcross = WordReader<kBfloat16, 1, 2>;

}  // namespace opsnn::cpu::OPSNN_ISA
